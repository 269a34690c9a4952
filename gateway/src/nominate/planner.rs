//! Decides, round by round, which pods to nominate, release or withdraw.

use std::{
    cmp::Reverse,
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Applicant, Ledger, Stage},
    objects::{Pod, Text},
};
use foldhash::{HashMap, HashSet};

use super::{
    idle_clock::IdleClock,
    write::{Batch, Change, is_held, our_nomination},
};
use crate::{cluster::ClusterError, dispatch::Roster, gateway::Gateway};

/// The longest that a new pod is kept from Volcano while the rest of its gang arrives.
const HOLD_LIMIT: Duration = Duration::from_secs(2);
/// How far the PodGroup watch may trail the pod watch.
const GROUP_LAG: Duration = Duration::from_millis(200);
const RECHECK: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(20);
/// An unused nomination blocks preemption, so it goes once Volcano has been idle for this long, and
/// after `LONGEST` in any case.
const UNUSED_AFTER: Duration = Duration::from_secs(8);
const LONGEST: Duration = Duration::from_secs(300);
/// A plan is renewed for as long as its nomination stands.
const PLAN_LIFETIME: Duration = Duration::from_secs(30);
/// The wait before a pod is nominated again doubles each time, from this.
const BACK_OFF: Duration = Duration::from_secs(15);
/// Bounds the time that one round takes from requests.
const PLANS_PER_ROUND: usize = 256;

#[derive(Default)]
pub struct Planner {
    pods: HashMap<Arc<str>, Tracked>,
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
    pub fn round(&mut self, gateway: &Gateway) -> Vec<Batch> {
        let now = Instant::now();
        let round =
            Round { gateway, roster: gateway.roster(), now, idle: self.clock.tick(now, gateway.volcano_calls()) };
        let mut batches = Vec::new();
        let mut gangs_seen = HashSet::default();
        for pod in self.due(&round) {
            let uid: Arc<str> = pod.metadata.uid.as_str().into();
            if self.pods.get(&uid).is_none_or(|tracked| tracked.next_look.is_none_or(|at| at > round.now)) {
                continue;
            }
            self.look_again(&uid, Some(round.now + RECHECK));
            let batch = match our_nomination(&pod) {
                Some(node) if self.is_worth_keeping(&round, &pod, node) => None,
                Some(_) => Some(vec![(uid.clone(), Change::Withdraw)]),
                None => self.plan(&round, &pod, &mut gangs_seen),
            };
            let batch = batch.unwrap_or_else(|| Vec::from_iter(is_held(&pod).then_some((uid, Change::Release))));
            batch.iter().for_each(|(uid, change)| self.begin(&round, uid, change));
            batches.extend((!batch.is_empty()).then_some(batch));
        }
        batches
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
        let mut ledger = round.gateway.ledger.write();
        if is_placed(&ledger, pod) {
            return true;
        }
        let Some(applicant) = super::applicant(round.gateway, &round.roster, pod) else { return false };
        round.idle - idle_at < UNUSED_AFTER
            && round.now - at < LONGEST
            && ledger.scheduler_objection(&applicant, node).is_none()
            && ledger.plan_on(&applicant, node, round.now + PLAN_LIFETIME).is_ok()
    }

    /// None leaves the pod to Volcano's full path; an empty batch keeps it held.
    fn plan(&mut self, round: &Round, pod: &Arc<Pod>, gangs_seen: &mut HashSet<Text>) -> Option<Batch> {
        let uid = pod.metadata.uid.as_str();
        let waited = round.now - self.pods.get(uid)?.first_seen;
        let applicant = self.candidate(round, &round.gateway.ledger.read(), pod)?;

        let mut ledger = round.gateway.ledger.write();
        let group = ledger.group_of(&applicant.facts);
        let is_incomplete = group.is_some_and(|group| group.members.len() < group.min_member);
        if (is_incomplete && waited < HOLD_LIMIT)
            || group.is_some_and(|group| group.min_member == 0 && waited < GROUP_LAG)
        {
            self.look_again(uid, Some(round.now + RETRY));
            return Some(Vec::new());
        }
        let mut applicants = match group {
            Some(group) if is_incomplete || group.has_topology => return None,
            Some(group) if group.min_member > 1 => {
                // The first member to come up this round has already tried for all.
                gangs_seen.insert(applicant.facts.group.clone()?).then_some(())?;
                let unplanned = group.members.iter().filter_map(|member| ledger.pending_pod(&member.uid));
                let unplanned = unplanned.filter(|member| {
                    round.roster.is_gated(member) && our_nomination(member).is_none() && !is_placed(&ledger, member)
                });
                let is_idle = |member: &&Arc<Pod>| {
                    self.pods.get(member.metadata.uid.as_str()).is_none_or(|tracked| tracked.next_look.is_some())
                };
                unplanned
                    .filter(is_idle)
                    .map(|member| self.candidate(round, &ledger, member))
                    .collect::<Option<Vec<_>>>()?
            }
            _ => vec![applicant],
        };
        applicants.sort_by(|a, b| a.facts.name.cmp(&b.facts.name));
        let nodes = ledger.plan_all(&applicants, round.now + PLAN_LIFETIME)?;
        Some(
            applicants
                .into_iter()
                .zip(nodes)
                .map(|(applicant, node)| (applicant.facts.uid.clone(), Change::Nominate(node)))
                .collect(),
        )
    }

    fn candidate(&self, round: &Round, ledger: &Ledger, pod: &Arc<Pod>) -> Option<Applicant> {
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
            && !is_placed(ledger, pod)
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

fn is_placed(ledger: &Ledger, pod: &Pod) -> bool {
    ledger.claim_of(&pod.metadata.uid).is_some_and(|(_, stage, _)| stage > Stage::Planned)
}
