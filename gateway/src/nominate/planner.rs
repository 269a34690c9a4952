//! Decides, round by round, which pods to nominate, release or withdraw.

use std::{
    cmp::Reverse,
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Applicant, Ledger, Purpose, Stage},
    objects::{Pod, Text},
};
use foldhash::HashMap;

use super::{
    idle_clock::IdleClock,
    write::{Batch, Change, is_held, our_nomination},
};
use crate::{cluster::ClusterError, dispatch::Roster, gateway::Gateway};

/// The longest that a new pod is kept from Volcano while its PodGroup and the rest of its gang arrive.
const HOLD_LIMIT: Duration = Duration::from_secs(2);
const RECHECK: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(20);
/// An unused nomination blocks preemption, so it goes once Volcano has been idle for this long, and
/// after `LONGEST` in any case.
const UNUSED_AFTER: Duration = Duration::from_secs(8);
const LONGEST: Duration = Duration::from_secs(300);
/// A plan is renewed for as long as its nomination stands.
pub const PLAN_LIFETIME: Duration = Duration::from_secs(30);
/// The wait before a pod is nominated again doubles each time, from this.
const BACK_OFF: Duration = Duration::from_secs(15);
const PLANS_PER_ROUND: usize = 256;
/// After this a round takes up no more pods, so that new ones do not wait behind costly ones.
const ROUND_TIME: Duration = Duration::from_millis(20);
/// A gang that takes longer to plan is left to Volcano.
const GANG_TIME: Duration = Duration::from_secs(2);
/// A pod rests for this many times as long as its last look took.
const REST_FACTOR: u32 = 200;

#[derive(Default)]
pub struct Planner {
    pods: HashMap<Arc<str>, Tracked>,
    /// Until when each gang that could not be planned is left alone.
    resting_gangs: HashMap<Text, Instant>,
    clock: IdleClock,
}

struct Tracked {
    first_seen: Instant,
    /// None while a write is under way.
    next_look: Option<Instant>,
    /// By the wall clock and by the idle clock.
    nominated_at: Option<(Instant, Duration)>,
    withdrawn_at: Option<Instant>,
    withdrawals: u32,
}

struct Round<'a> {
    gateway: &'a Gateway,
    roster: Arc<Roster>,
    now: Instant,
    idle: Duration,
}

impl Tracked {
    fn new(now: Instant) -> Self {
        Self { first_seen: now, next_look: Some(now), nominated_at: None, withdrawn_at: None, withdrawals: 0 }
    }

    fn withdraw(&mut self, now: Instant) {
        (self.nominated_at, self.withdrawn_at, self.withdrawals) = (None, Some(now), self.withdrawals + 1);
    }
}

impl Planner {
    /// The writes to make, and whether pods are still due.
    pub fn round(&mut self, gateway: &Gateway) -> (Vec<Batch>, bool) {
        let now = Instant::now();
        let round =
            Round { gateway, roster: gateway.roster(), now, idle: self.clock.tick(now, gateway.volcano_calls()) };
        self.resting_gangs.retain(|_, until| *until > now);
        let mut batches = Vec::new();
        let due = self.due(&round);
        let (begun, is_full) = (Instant::now(), due.len() == PLANS_PER_ROUND);
        for pod in due {
            if begun.elapsed() > ROUND_TIME {
                return (batches, true);
            }
            let uid: Arc<str> = pod.metadata.uid.as_str().into();
            if self.pods.get(&uid).is_none_or(|tracked| tracked.next_look.is_none_or(|at| at > round.now)) {
                continue;
            }
            let looked_at = Instant::now();
            let batch = match our_nomination(&pod) {
                Some(node) if self.is_worth_keeping(&round, &pod, node) => None,
                Some(_) => Some(vec![(uid.clone(), Change::Withdraw)]),
                None => self.plan(&round, &pod),
            };
            let awaits_gang = batch.as_ref().is_some_and(Vec::is_empty);
            self.look_again(&uid, Some(if awaits_gang { round.now + RETRY } else { rest_after(looked_at) }));
            let batch = batch.unwrap_or_else(|| Vec::from_iter(is_held(&pod).then_some((uid, Change::Release))));
            batch.iter().for_each(|(uid, change)| self.begin(&round, uid, change));
            batches.extend((!batch.is_empty()).then_some(batch));
        }
        (batches, is_full)
    }

    pub fn written(&mut self, gateway: &Gateway, uid: &str, outcome: Result<(), ClusterError>) {
        let pause = match &outcome {
            Err(error) if error.is_stale() => RETRY,
            _ => RECHECK,
        };
        self.look_again(uid, Some(Instant::now() + pause));
        if let Err(error) = outcome {
            gateway.ledger.write().drop_soft_at(uid, Stage::Planned);
            if !error.is_stale() {
                tracing::warn!(%error, "could not write a nomination");
                // The pod goes to Volcano unplanned, instead of waiting on a write that may never work.
                self.pods.get_mut(uid).into_iter().for_each(|tracked| tracked.withdraw(Instant::now()));
            }
        }
    }

    /// Held pods first, then in the order that Volcano will take them.
    fn due(&mut self, round: &Round) -> Vec<Arc<Pod>> {
        let (ledger, now) = (round.gateway.ledger.read(), round.now);
        self.pods.retain(|uid, _| ledger.pending_pod(uid).is_some());
        let mut due = Vec::new();
        for pod in ledger.pending_pods() {
            let uid = pod.metadata.uid.as_str();
            if !self.pods.contains_key(uid) {
                self.pods.insert(uid.into(), Tracked::new(now));
            }
            due.extend(self.pods[uid].next_look.filter(|at| *at <= now).map(|at| (at, pod.clone())));
        }
        due.sort_by_key(|(at, pod)| (!is_held(pod), *at));
        let mut due: Vec<Arc<Pod>> = due.into_iter().take(PLANS_PER_ROUND).map(|(_, pod)| pod).collect();
        due.sort_by_key(|pod| {
            (Reverse(pod.spec.priority), pod.metadata.creation_timestamp.clone(), pod.metadata.version())
        });
        due
    }

    /// Also renews the plan behind the nomination, which a new leader does not have yet.
    fn is_worth_keeping(&mut self, round: &Round, pod: &Arc<Pod>, node: &str) -> bool {
        let Some(tracked) = self.pods.get_mut(pod.metadata.uid.as_str()) else { return false };
        let (at, idle_at) = *tracked.nominated_at.get_or_insert((round.now, round.idle));
        if is_placed(&round.gateway.ledger.read(), pod) {
            return true;
        }
        let Some(applicant) = super::applicant(round.gateway, &round.roster, pod) else { return false };
        let mut ledger = round.gateway.ledger.write();
        round.idle - idle_at < UNUSED_AFTER
            && round.now - at < LONGEST
            && ledger.may_nominate(&applicant, node)
            && ledger.plan_on(&applicant, node, round.now + PLAN_LIFETIME).is_ok()
    }

    /// None leaves the pod to Volcano's full path; an empty batch keeps it held.
    fn plan(&mut self, round: &Round, pod: &Arc<Pod>) -> Option<Batch> {
        let waited = round.now - self.pods.get(pod.metadata.uid.as_str())?.first_seen;
        let applicant = self.candidate(round, pod)?;

        let ledger = round.gateway.ledger.read();
        let group = ledger.group_of(&applicant.facts);
        let is_incomplete = group.is_some_and(|group| group.members.len() < group.min_member);
        if waited < HOLD_LIMIT && (is_incomplete || group.is_some_and(|group| group.min_member == 0)) {
            return Some(Vec::new());
        }
        if is_incomplete || group.is_some_and(|group| group.has_topology) {
            return None;
        }
        let Some((gang, name)) = group.filter(|group| group.min_member > 1).zip(applicant.facts.group.clone()) else {
            drop(ledger);
            return plan_together(round, &[applicant]);
        };
        if self.resting_gangs.contains_key(&name) {
            return None;
        }
        let is_unplanned = |member: &&Arc<Pod>| {
            let tracked = self.pods.get(member.metadata.uid.as_str());
            tracked.is_none_or(|tracked| tracked.next_look.is_some())
                && our_nomination(member).is_none()
                && !is_placed(&ledger, member)
        };
        let members = gang.members.iter().filter_map(|member| ledger.pending_pod(&member.uid));
        let mut members: Vec<Arc<Pod>> = members.filter(is_unplanned).cloned().collect();
        drop(ledger);

        let begun = Instant::now();
        members.retain(|member| round.roster.is_gated(member));
        members.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        let applicants: Option<Vec<Applicant>> = members.iter().map(|member| self.candidate(round, member)).collect();
        let batch = applicants.and_then(|applicants| plan_together(round, &applicants));
        self.resting_gangs.extend(batch.is_none().then(|| (name, rest_after(begun))));
        batch
    }

    fn candidate(&self, round: &Round, pod: &Arc<Pod>) -> Option<Applicant> {
        let uid = pod.metadata.uid.as_str();
        // A pod that waits for its queue, not for a node, is never asked about, and so is tried only once.
        let is_rested = |tracked: &Tracked| {
            tracked.withdrawn_at.is_none_or(|at| {
                round.now > at + BACK_OFF * (1 << (tracked.withdrawals - 1).min(6))
                    && round.gateway.notes.last_asked(uid).is_some_and(|asked| asked > at)
            })
        };
        let is_free = pod.status.nominated_node_name.is_empty()
            && pod.metadata.deletion_timestamp.is_none()
            && pod.spec.scheduling_gates.len() == usize::from(is_held(pod))
            && !is_placed(&round.gateway.ledger.read(), pod)
            && self.pods.get(uid).is_none_or(is_rested);
        is_free.then(|| super::applicant(round.gateway, &round.roster, pod)).flatten()
    }

    fn begin(&mut self, round: &Round, uid: &str, change: &Change) {
        let tracked = self.pods.entry(uid.into()).or_insert_with(|| Tracked::new(round.now));
        tracked.next_look = None;
        match change {
            Change::Nominate(_) => tracked.nominated_at = Some((round.now, round.idle)),
            Change::Withdraw => tracked.withdraw(round.now),
            Change::Release => {}
        }
    }

    fn look_again(&mut self, uid: &str, at: Option<Instant>) {
        if let Some(tracked) = self.pods.get_mut(uid) {
            tracked.next_look = at;
        }
    }
}

/// Plans all of the pods or none. The ledger is free between one pod and the next.
fn plan_together(round: &Round, applicants: &[Applicant]) -> Option<Batch> {
    let (ledger, begun) = (&round.gateway.ledger, Instant::now());
    let plan = |applicant: &Applicant| loop {
        let snapshot = ledger.read().snapshot();
        let node = snapshot.best_node(applicant, Purpose::Nomination).filter(|_| begun.elapsed() < GANG_TIME)?.name;
        let mut ledger = ledger.write();
        if ledger.plan_on(applicant, &node, round.now + PLAN_LIFETIME).is_ok() {
            return Some((applicant.facts.uid.clone(), Change::Nominate(node)));
        }
        // Only a change between the two locks is worth another look.
        ledger.snapshot().best_node(applicant, Purpose::Nomination).filter(|best| best.name != node)?;
    };
    let batch: Batch = applicants.iter().map_while(plan).collect();
    if batch.len() < applicants.len() {
        batch.iter().for_each(|(uid, _)| ledger.write().drop_soft_at(uid, Stage::Planned));
        return None;
    }
    Some(batch)
}

/// Soon enough to renew a plan, however long the look took.
fn rest_after(begun: Instant) -> Instant {
    Instant::now() + (begun.elapsed() * REST_FACTOR).clamp(RECHECK, PLAN_LIFETIME / 2)
}

fn is_placed(ledger: &Ledger, pod: &Pod) -> bool {
    ledger.claim_of(&pod.metadata.uid).is_some_and(|(_, stage, _)| stage > Stage::Planned)
}
