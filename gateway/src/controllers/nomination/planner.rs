//! Decides which pods and gangs to look at. That is when one changes, when its timer is due, when Volcano's choice for
//! it is refused, or when room opens that it may fit.

use std::{
    cmp::Reverse,
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Change, Snapshot},
    objects::{Pod, Text},
};

use super::{
    consulting::Answers,
    pods::Prompt,
    state::{Pass, Planner, RECHECK, RETRY, Unit, Work, is_held},
    tracked::Tracked,
    write::Outcomes,
};
use crate::controllers::{
    triggers::{Round, changed_pods},
    waiting::LazySnapshot,
};

const CLOCK_TICK: Duration = Duration::from_millis(100);
const PODS_PER_ROUND: usize = 256;
/// After this a round takes up no more pods, so that new ones do not wait behind costly ones.
const ROUND_TIME: Duration = Duration::from_millis(20);

impl Planner {
    pub(super) fn timers(&self) -> [Option<Instant>; 2] {
        let now = Instant::now();
        [self.next_work(), (now < self.clock_needed_until).then_some(now + CLOCK_TICK)]
    }

    pub(super) fn has_work(&self) -> bool {
        self.next_work().is_some_and(|at| at <= Instant::now())
    }

    fn next_work(&self) -> Option<Instant> {
        [self.gated.next_time(), self.ungated.next_time(), self.gangs.next_time(), self.waiting.next_time()]
            .into_iter()
            .flatten()
            .min()
    }

    pub(super) fn note(&mut self, round: &Round) {
        let now = Instant::now();
        self.idle = self.clock.tick(now, self.scheduling.volcano.count());
        let mut uids = changed_pods(&round.changes, &self.scheduling.ledger);
        if round.is_about_everything() {
            self.waiting.clear();
            self.stuck_gangs.clear();
            uids.extend(self.pods.keys().cloned());
        }
        for change in &round.changes {
            if let Change::Refused(uid) = change {
                let uid = Text::from(&**uid);
                // The next session is a second away, so only a costly pod is made to rest.
                let is_cheap = |tracked: &&mut Tracked| tracked.not_before <= now + RECHECK;
                self.pods.get_mut(&uid).filter(is_cheap).into_iter().for_each(|tracked| tracked.not_before = now);
                uids.push(uid);
            }
            let Change::Group(key) = change else { continue };
            let ledger = self.scheduling.ledger.read();
            match ledger.group(key).filter(|group| !group.is_incomplete()) {
                Some(group) if !group.is_gang() => uids.extend(group.members.iter().map(|it| Text::from(&*it.uid))),
                _ => self.gangs.add(key.clone(), self.stuck_gangs.get(key).map_or(now, |it| it.rests_until)),
            }
        }
        uids.into_iter().for_each(|uid| self.look_at(uid, now));
    }

    pub(super) fn round(&mut self) -> Work {
        let (ledger, now) = (self.scheduling.ledger.clone(), Instant::now());
        let (extenders, snapshot) = (self.scheduling.settings.current(), LazySnapshot::of(&ledger));
        let (mut pass, until) = (Pass { extenders, snapshot, now, work: Work::default() }, now + ROUND_TIME);

        let due = self.gated.due(now).chain(self.ungated.due(now)).take(PODS_PER_ROUND);
        let mut due: Vec<Arc<Pod>> = due.filter_map(|uid| ledger.read().pending_pod(&uid).cloned()).collect();
        // Gated pods first, then in the order that Volcano will take them.
        due.sort_by_key(|pod| {
            (!is_held(pod), Reverse(pod.spec.priority), pod.metadata.creation_timestamp.clone(), pod.metadata.version())
        });
        for pod in due {
            if Instant::now() < until {
                self.look(&mut pass, &pod, Prompt::None);
            } else {
                self.look_at(pod.metadata.uid.clone(), now);
            }
        }
        // The gangs and the waitlist get time of their own, which a stream of new pods cannot take.
        let until = Instant::now() + ROUND_TIME / 2;
        while let Some(key) = (Instant::now() < until).then(|| self.gangs.due(now).next()).flatten() {
            self.plan_gang(&mut pass, &key);
        }
        self.sweep(&mut pass, until);
        pass.work
    }

    pub(super) fn note_written(&mut self, outcomes: Outcomes) {
        let now = Instant::now();
        for (uid, outcome) in outcomes {
            if outcome.is_err() {
                self.scheduling.claims.drop_plan(&uid);
            }
            let Some(tracked) = self.pods.get_mut(&uid) else { continue };
            let is_final = outcome.as_ref().is_err_and(|error| !error.is_stale());
            (tracked.is_busy, tracked.not_before) = (false, now + if is_final { RECHECK } else { RETRY });
            match outcome {
                Ok(()) => tracked.failed_nomination = None,
                Err(error) if is_final => {
                    tracing::warn!(%error, "could not write a nomination");
                    // The pod goes to Volcano unplanned, instead of waiting on a write that may never work.
                    tracked.note_unused(now);
                    tracked.note_failure(now);
                }
                Err(_) => {}
            }
            self.look_at(uid, now);
        }
    }

    pub(super) fn note_answers(&mut self, answers: Answers) {
        let now = Instant::now();
        for (uid, answer) in answers {
            let Some(tracked) = self.pods.get_mut(&uid) else { continue };
            (tracked.is_busy, tracked.answer) = (false, Some(answer));
            self.look_at(uid, now);
        }
    }

    fn sweep(&mut self, pass: &mut Pass, until: Instant) {
        self.waiting.begin(&mut pass.snapshot, false);
        loop {
            let may_fit = |unit: &Unit, snapshot: &Snapshot| match unit {
                Unit::Pod(_) => true,
                Unit::Gang(key) => self
                    .stuck_gangs
                    .get(key)
                    .and_then(|it| it.needs.as_ref())
                    .is_some_and(|it| snapshot.may_have_room_for(it)),
            };
            match self.waiting.next(&mut pass.snapshot, until, may_fit) {
                Some(Unit::Pod(uid)) => {
                    let pod = self.scheduling.ledger.read().pending_pod(&uid).cloned();
                    pod.into_iter().for_each(|pod| self.look(pass, &pod, Prompt::Room));
                }
                Some(Unit::Gang(key)) => self.retry_stuck_gang(&key),
                None => return,
            }
        }
    }
}
