//! The planner's memory and agendas, and the steps that pods and gangs share.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Applicant, GangNeeds, Purpose},
    objects::{Pod, Text},
};
use foldhash::HashMap;

use super::{
    eligibility::{awaits_nomination, nominee},
    idle_clock::IdleClock,
    tracked::Tracked,
    write::{Batch, Step},
};
use crate::{
    cluster::SharedLedger,
    controllers::{
        agenda::Agenda,
        waiting::{LazySnapshot, Waiting},
    },
    scheduling::{CallHistory, Claims, Extenders, PLAN_LIFETIME, Settings, VolcanoCalls},
};

pub(super) const RECHECK: Duration = Duration::from_secs(1);

/// A pod or gang rests for this many times as long as its last look took.
pub(super) const REST_FACTOR: u32 = 200;

/// What the planner reads, and the claims that it makes.
pub struct PlannerInputs {
    pub ledger: SharedLedger,
    pub settings: Settings,
    pub claims: Arc<Claims>,
    pub history: Arc<CallHistory>,
    pub volcano: Arc<VolcanoCalls>,
}

pub struct Planner {
    pub(super) inputs: PlannerInputs,
    pub(super) pods: HashMap<Text, Tracked>,
    /// The pods that our gate keeps from Volcano, which come before all others.
    pub(super) gated: Agenda<Text>,
    pub(super) ungated: Agenda<Text>,
    pub(super) gangs: Agenda<Text>,
    pub(super) stuck_gangs: HashMap<Text, StuckGang>,
    pub(super) waiting: Waiting<Unit>,
    pub(super) clock: IdleClock,
    /// The clock matters only while a nomination stands.
    pub(super) clock_needed_until: Instant,
    pub(super) idle: Duration,
}

/// What is planned as one: a pod by its UID, or a gang by its key.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) enum Unit {
    Pod(Text),
    Gang(Text),
}

pub(super) struct StuckGang {
    pub(super) rests_until: Instant,
    /// None when some member may not be nominated.
    pub(super) needs: Option<GangNeeds>,
}

/// What one round works with.
pub(super) struct Pass<'a> {
    pub(super) extenders: Arc<Extenders>,
    pub(super) snapshot: LazySnapshot<'a>,
    pub(super) now: Instant,
    pub(super) batches: Vec<Batch>,
}

impl Planner {
    pub fn new(inputs: PlannerInputs) -> Self {
        let (pods, gated, ungated, gangs, stuck_gangs, clock, idle) = Default::default();
        let waiting = Waiting::new(inputs.ledger.clone(), Purpose::Nomination);
        Self {
            inputs,
            pods,
            gated,
            ungated,
            gangs,
            stuck_gangs,
            waiting,
            clock,
            clock_needed_until: Instant::now(),
            idle,
        }
    }

    /// Puts the pod on the agenda, or forgets it if it is no longer pending.
    pub(super) fn look_at(&mut self, uid: Text, at: Instant) {
        let is_gated = self.inputs.ledger.read().pending_pod(&uid).map(|pod| awaits_nomination(pod));
        let Some(is_gated) = is_gated else {
            self.gated.remove(&uid);
            self.ungated.remove(&uid);
            if let Some(key) = self.pods.remove(&uid).and_then(|tracked| tracked.gang) {
                self.retry_stuck_gang(&key);
            }
            self.waiting.list.remove(&Unit::Pod(uid));
            return;
        };
        let tracked = self.pods.entry(uid.clone()).or_insert_with(|| Tracked::new(Instant::now()));
        if !tracked.is_being_written {
            if is_gated { &mut self.gated } else { &mut self.ungated }.add(uid, at.max(tracked.not_before));
        }
    }

    pub(super) fn retry_stuck_gang(&mut self, key: &Text) {
        if let Some(gang) = self.stuck_gangs.get(key) {
            self.gangs.add(key.clone(), gang.rests_until);
        }
    }

    /// The pod as an applicant, if it may be nominated now. If only time stands in the way, it goes on the agenda.
    pub(super) fn candidate(&mut self, pass: &Pass, pod: &Arc<Pod>) -> Option<Applicant> {
        let uid = &pod.metadata.uid;
        if let Some(until) = self.pods.get(uid)?.rests_until(pass.now, || self.inputs.history.last_asked(uid)) {
            self.ungated.add(uid.clone(), until);
            return None;
        }
        let is_free = pod.status.nominated_node_name.is_empty()
            && pod.metadata.deletion_timestamp.is_none()
            && pod.spec.scheduling_gates.len() == usize::from(awaits_nomination(pod))
            && !self.inputs.ledger.read().is_placed(uid);
        is_free.then(|| nominee(&pass.extenders, &self.inputs.volcano, pod)).flatten()
    }

    pub(super) fn release(&mut self, pass: &mut Pass, pod: &Pod) {
        let uid = &pod.metadata.uid;
        if awaits_nomination(pod) && self.pods.get(uid).is_some_and(|tracked| !tracked.is_being_written) {
            self.begin_write(pass, vec![(uid.clone(), Step::Release)]);
        }
    }

    pub(super) fn begin_write(&mut self, pass: &mut Pass, batch: Batch) {
        for (uid, step) in &batch {
            let tracked = self.pods.entry(uid.clone()).or_insert_with(|| Tracked::new(pass.now));
            tracked.is_being_written = true;
            match step {
                Step::Nominate(_) => {
                    tracked.nominate(pass.now, self.idle);
                    self.clock_needed_until = self.clock_needed_until.max(pass.now + RECHECK * 2);
                }
                Step::Withdraw => tracked.withdraw(pass.now),
                Step::Release => {}
            }
            self.gated.remove(uid);
            self.ungated.remove(uid);
        }
        pass.batches.push(batch);
    }
}

/// Soon enough to renew a plan, however long the look took.
pub(super) fn rest_after(begun: Instant, least: Duration) -> Instant {
    Instant::now() + (begun.elapsed() * REST_FACTOR).clamp(least, PLAN_LIFETIME / 2)
}
