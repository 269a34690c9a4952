//! kube-scheduler retries a pod that we refused on the next cluster event, which may come before we have seen the room
//! open, or not for five minutes. Changing the pod is such an event, so this touches a pod once it would fit.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Applicant, Change, Purpose, Snapshot},
    objects::{Pod, Text},
};
use tokio::task::block_in_place;

use super::{
    pod_writer::PodWriter,
    triggers::{Round, Triggers, changed_pods},
    waiting::{LazySnapshot, Waiting},
    writes::Writes,
};
use crate::{
    leader::Leadership,
    scheduling::{CallHistory, Settings, Unschedulable},
    support::keys::{TOUCHED, touch_value},
};

const PACE: Duration = Duration::from_millis(250);
/// One freed card must not send a whole queue back to the scheduler at once.
const WAKES_PER_ROUND: usize = 16;
const SWEEPING_PER_ROUND: Duration = Duration::from_millis(25);

struct Waker<'a> {
    pods: &'a PodWriter,
    history: &'a CallHistory,
    settings: Settings,
    waiting: Waiting<Text>,
    writes: Writes,
}

pub async fn wake_pods(pods: PodWriter, leadership: Leadership, settings: Settings, history: Arc<CallHistory>) {
    let subscription = pods.ledger.subscribe(|change| matches!(change, Change::PendingPod(_) | Change::Opening));
    let mut triggers = Triggers::new(subscription, &leadership, PACE);
    let (waiting, writes) = (Waiting::new(pods.ledger.clone(), Purpose::Retry), Writes::to("wake a waiting pod"));
    let (pods, history) = (&pods, &*history);
    let mut waker = Waker { pods, history, settings, waiting, writes };
    let touch = |uid: Text| async move {
        history.set_unschedulable(&uid, None);
        let touched = pods.annotate(&uid, TOUCHED, touch_value()).await;
        let retry = Unschedulable { openings: 0, retry_at: Some(Instant::now()) };
        touched.inspect_err(|_| history.set_unschedulable(&uid, Some(retry)))
    };
    loop {
        let round = triggers.next([waker.writes.agenda.next_time(), waker.waiting.next_time()]).await;
        let woken = block_in_place(|| waker.choose(&round));
        waker.writes.run(woken.into_iter().map(|uid| (uid.clone(), touch(uid))).collect()).await;
    }
}

impl Waker<'_> {
    fn choose(&mut self, round: &Round) -> Vec<Text> {
        if round.is_new_term {
            self.inherit();
        }
        if round.is_about_everything() {
            self.waiting.clear();
        }
        let (ledger, history) = (&self.pods.ledger, self.history);
        let mut woken = self.writes.due(changed_pods(&round.changes, ledger));
        woken.retain(|uid| self.file(uid));
        for uid in woken.split_off(woken.len().min(WAKES_PER_ROUND)) {
            self.writes.agenda.add(uid, Instant::now());
        }

        let (mut snapshot, until) = (LazySnapshot::of(ledger), Instant::now() + SWEEPING_PER_ROUND);
        let has_missed_room = |uid: &Text, snapshot: &Snapshot| {
            history.unschedulable(uid).is_none_or(|it| it.openings < snapshot.openings())
        };
        self.waiting.begin(&mut snapshot, false);
        while woken.len() < WAKES_PER_ROUND
            && let Some(uid) = self.waiting.next(&mut snapshot, until, has_missed_room)
        {
            self.waiting.list.remove(&uid);
            if history.unschedulable(&uid).is_some() && !self.writes.puts_off(&uid) {
                woken.push(uid);
            }
        }
        woken
    }

    /// Puts the pod on the waitlist and the agenda, as it needs. True if it is to be woken now instead.
    fn file(&mut self, uid: &Text) -> bool {
        let unschedulable = self.history.unschedulable(uid).and_then(|state| Some((state, self.pods.pending(uid)?)));
        let is_due =
            unschedulable.as_ref().is_some_and(|(state, _)| state.retry_at.is_some_and(|at| at <= Instant::now()));
        let Some((Unschedulable { openings, retry_at }, pod)) = unschedulable.filter(|_| !is_due) else {
            self.waiting.list.remove(uid);
            return is_due;
        };
        retry_at.into_iter().for_each(|at| self.writes.agenda.add(uid.clone(), at));
        let applicant = Applicant::new(pod, &self.settings.current().hosting).ok().filter(|it| it.request.is_some());
        if let Some(applicant) = applicant.filter(|it| !self.waiting.list.has_unchanged(uid, it)) {
            self.waiting.list.insert(uid.clone(), &[applicant], openings);
        }
        false
    }

    /// A new leader does not know which pods the last one refused, so it takes all to be waiting for room.
    fn inherit(&self) {
        let config = &self.settings.current().config;
        let pending: Vec<Arc<Pod>> = self.pods.ledger.read().pending_pods().cloned().collect();
        for pod in pending.iter().filter(|pod| !config.is_volcanos(pod) && config.is_managed(pod)) {
            self.history.assume_unschedulable(&pod.metadata.uid);
        }
    }
}
