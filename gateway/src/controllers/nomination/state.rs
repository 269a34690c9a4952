//! The planner's memory and agendas, and the steps that pods and gangs share.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Applicant, GangNeeds, Nominee, Purpose},
    objects::{Pod, PodFacts, Text},
};
use foldhash::HashMap;

use super::{
    consulting::Consultation,
    idle_clock::IdleClock,
    tracked::{Rest, Tracked},
    write::{Batch, Step},
};
use crate::{
    controllers::{
        agenda::Agenda,
        waiting::{LazySnapshot, Waiting},
    },
    scheduling::{Extenders, Occasion, PLAN_LIFETIME, Scheduling, Stuck, Verdict, advisers, nominable},
    support::keys::NOMINATION_GATE,
};

pub(super) const RECHECK: Duration = Duration::from_secs(1);
pub(super) const RETRY: Duration = Duration::from_millis(20);

/// A pod or gang rests for this many times as long as its last look took.
const REST_FACTOR: u32 = 200;

pub struct Planner {
    pub(super) scheduling: Arc<Scheduling>,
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
    /// None unless it waits for room.
    pub(super) needs: Option<GangNeeds>,
    pub(super) why: Option<Stuck>,
}

/// What one round works with.
pub(super) struct Pass<'a> {
    pub(super) extenders: Arc<Extenders>,
    pub(super) snapshot: LazySnapshot<'a>,
    pub(super) now: Instant,
    pub(super) work: Work,
}

/// What a round leaves to be done beside the planner.
#[derive(Default)]
pub(super) struct Work {
    pub(super) batches: Vec<Batch>,
    pub(super) consultations: Vec<Consultation>,
}

/// A pod that may be nominated now.
pub(super) struct Candidate {
    pub(super) applicant: Applicant,
    pub(super) occasion: Occasion,
}

/// Why a pod is no candidate.
pub(super) enum Unready {
    /// It has a node or a nomination, is being deleted, or has another's scheduling gate.
    NotFree,
    /// With what Volcano's sessions should know of it.
    Barred(Option<Stuck>),
}

impl Planner {
    pub fn new(scheduling: Arc<Scheduling>) -> Self {
        let (pods, gated, ungated, gangs, stuck_gangs, clock, idle) = Default::default();
        let (waiting, clock_needed_until) =
            (Waiting::new(scheduling.ledger.clone(), Purpose::Nomination), Instant::now());
        Self { scheduling, pods, gated, ungated, gangs, stuck_gangs, waiting, clock, clock_needed_until, idle }
    }

    /// Puts the pod on the agenda, or forgets it if it is no longer pending.
    pub(super) fn look_at(&mut self, uid: Text, at: Instant) {
        let is_gated = self.scheduling.ledger.read().pending_pod(&uid).map(|pod| is_held(pod));
        let Some(is_gated) = is_gated else {
            self.gated.remove(&uid);
            self.ungated.remove(&uid);
            if let Some(key) = self.pods.remove(&uid).and_then(|tracked| tracked.gang) {
                self.retry_stuck_gang(&key);
            }
            self.waiting.list.remove(&Unit::Pod(uid));
            return;
        };
        let tracked = self.tracked(&uid);
        if !tracked.is_busy {
            let at = at.max(tracked.not_before);
            if is_gated { &mut self.gated } else { &mut self.ungated }.add(uid, at);
        }
    }

    pub(super) fn tracked(&mut self, uid: &Text) -> &mut Tracked {
        self.pods.entry(uid.clone()).or_insert_with(|| Tracked::new(Instant::now()))
    }

    pub(super) fn retry_stuck_gang(&mut self, key: &Text) {
        if let Some(gang) = self.stuck_gangs.get(key) {
            self.gangs.add(key.clone(), gang.rests_until);
        }
    }

    pub(super) fn last_refused(&self, pod: &Pod) -> Option<Instant> {
        let facts: Arc<PodFacts> = self.scheduling.ledger.read().facts(&pod.metadata.uid)?.clone();
        self.scheduling.feedback.last_refused(&facts)
    }

    /// If only time stands in the way, the pod goes on the agenda.
    pub(super) fn candidate(&mut self, pass: &Pass, pod: &Arc<Pod>) -> Result<Candidate, Unready> {
        let (uid, scheduling) = (&pod.metadata.uid, self.scheduling.clone());
        let is_free = pod.status.nominated_node_name.is_empty()
            && pod.metadata.deletion_timestamp.is_none()
            && pod.spec.scheduling_gates.len() == usize::from(is_held(pod))
            && !scheduling.ledger.read().is_placed(uid);
        if !is_free {
            return Err(Unready::NotFree);
        }
        let last_refused = self.last_refused(pod);
        let (until, stuck) = match self.tracked(uid).rest(pass.now, last_refused, || scheduling.history.last_asked(uid))
        {
            Some(Rest::Unused(until)) => (until, None),
            Some(Rest::Failing(until)) => (until, scheduling.feedback.stuck(uid).or(Some(Stuck::PassedOver))),
            None => {
                let occasion = occasion(last_refused);
                let applicant = nominable(&pass.extenders, &scheduling.volcano, pod, occasion);
                // One that Volcano must try first is not stuck yet.
                let barred = || Unready::Barred(last_refused.map(|_| Stuck::NotNominable));
                return applicant.map(|applicant| Candidate { applicant, occasion }).ok_or_else(barred);
            }
        };
        self.ungated.add(uid.clone(), until);
        Err(Unready::Barred(stuck))
    }

    pub(super) fn nominee(&self, applicant: Applicant) -> Nominee {
        let lessons = self.scheduling.feedback.lessons(&applicant.facts.uid);
        self.scheduling.ledger.read().nominee(applicant, lessons)
    }

    pub(super) fn needs_advice(&self, pass: &Pass, (nominee, occasion): &(Nominee, Occasion)) -> bool {
        let pod = &nominee.applicant.pod;
        advisers(&pass.extenders, pod, *occasion).next().is_some()
            && self.pods.get(&pod.metadata.uid).is_none_or(|tracked| tracked.answer.is_none())
    }

    pub(super) fn consult(&mut self, pass: &mut Pass, pods: Consultation) {
        pods.iter().for_each(|(nominee, _)| self.make_busy(&nominee.applicant.pod.metadata.uid));
        pass.work.consultations.push(pods);
    }

    /// Gives the nominee the remotes' advice, and returns their reason for some node that they refused.
    pub(super) fn take_answer(&mut self, nominee: &mut Nominee) -> Verdict {
        let (advice, denial) = self.tracked(&nominee.applicant.pod.metadata.uid).answer.take()?;
        nominee.advice = Some(advice);
        denial
    }

    /// Leaves the pod to Volcano's own search.
    pub(super) fn leave(&mut self, pass: &mut Pass, pod: &Pod, stuck: Option<Stuck>) {
        let uid = &pod.metadata.uid;
        self.scheduling.feedback.set_stuck(uid, stuck);
        self.tracked(uid).answer = None;
        self.release(pass, pod);
    }

    pub(super) fn release(&mut self, pass: &mut Pass, pod: &Pod) {
        let uid = &pod.metadata.uid;
        if is_held(pod) && !self.tracked(uid).is_busy {
            self.begin_write(pass, vec![(uid.clone(), Step::Release)]);
        }
    }

    pub(super) fn begin_write(&mut self, pass: &mut Pass, batch: Batch) {
        for (uid, step) in &batch {
            self.make_busy(uid);
            if let Step::Nominate(_) = step {
                let idle = self.idle;
                self.tracked(uid).note_nominated(pass.now, idle);
                self.scheduling.feedback.set_stuck(uid, None);
                self.clock_needed_until = self.clock_needed_until.max(pass.now + RECHECK * 2);
            }
        }
        pass.work.batches.push(batch);
    }

    fn make_busy(&mut self, uid: &Text) {
        self.tracked(uid).is_busy = true;
        self.gated.remove(uid);
        self.ungated.remove(uid);
    }
}

pub(super) fn occasion(last_refused: Option<Instant>) -> Occasion {
    if last_refused.is_some() { Occasion::AfterRefusal } else { Occasion::Ahead }
}

/// Whether our scheduling gate keeps the pod from Volcano.
pub(super) fn is_held(pod: &Pod) -> bool {
    pod.has_scheduling_gate(NOMINATION_GATE)
}

/// Soon enough to renew a plan, however long the look took.
pub(super) fn rest_after(begun: Instant, least: Duration) -> Instant {
    Instant::now() + (begun.elapsed() * REST_FACTOR).clamp(least, PLAN_LIFETIME / 2)
}
