//! Decides which pods to nominate, release or withdraw. A pod is looked at when it changes, when its timer is due, or
//! when room opens that it may fit.

use std::{
    cmp::Reverse,
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Applicant, Change, GangNeeds, Purpose, Snapshot},
    objects::{Pod, Text},
};
use foldhash::HashMap;
use gateway_config::Config;

use super::{
    claiming::plan_together,
    eligibility::{awaits_nomination, nominee},
    idle_clock::IdleClock,
    tracked::Tracked,
    write::{Batch, Step},
};
use crate::{
    cluster::{ClusterError, SharedLedger},
    controllers::{
        agenda::Agenda,
        triggers::{Round, changed_pods},
        waiting::{LazySnapshot, Waiting},
    },
    scheduling::{CallHistory, Claims, Extenders, PLAN_LIFETIME, Settings, VolcanoCalls, our_nomination},
};

/// The longest that a new pod is kept from Volcano while its PodGroup and the rest of its gang arrive.
const GATE_LIMIT: Duration = Duration::from_secs(2);
const RECHECK: Duration = Duration::from_secs(1);
const RETRY: Duration = Duration::from_millis(20);
const CLOCK_TICK: Duration = Duration::from_millis(100);
const PODS_PER_ROUND: usize = 256;
/// After this a round takes up no more pods, so that new ones do not wait behind costly ones.
const ROUND_TIME: Duration = Duration::from_millis(20);
/// A pod or gang rests for this many times as long as its last look took.
const REST_FACTOR: u32 = 200;

/// What the planner reads, and the claims that it makes.
pub struct PlannerInputs {
    pub ledger: SharedLedger,
    pub settings: Settings,
    pub claims: Arc<Claims>,
    pub history: Arc<CallHistory>,
    pub volcano: Arc<VolcanoCalls>,
}

pub struct Planner {
    inputs: PlannerInputs,
    pods: HashMap<Text, Tracked>,
    /// The pods that our gate keeps from Volcano, which come before all others.
    gated: Agenda<Text>,
    ungated: Agenda<Text>,
    gangs: Agenda<Text>,
    stuck_gangs: HashMap<Text, StuckGang>,
    waiting: Waiting<Unit>,
    clock: IdleClock,
    /// The clock matters only while a nomination stands.
    clock_needed_until: Instant,
    idle: Duration,
}

/// What is planned as one: a pod by its UID, or a gang by its key.
#[derive(Clone, PartialEq, Eq, Hash)]
enum Unit {
    Pod(Text),
    Gang(Text),
}

struct StuckGang {
    rests_until: Instant,
    /// None when some member may not be nominated.
    needs: Option<GangNeeds>,
}

/// What one round works with.
struct Pass<'a> {
    extenders: Arc<Extenders>,
    snapshot: LazySnapshot<'a>,
    now: Instant,
    batches: Vec<Batch>,
}

enum Decision {
    /// Keep its gate and its nomination, if it has them, and look again then.
    Keep(Instant),
    /// Volcano's full path may have it, for now.
    Leave,
    Write(Batch),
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
        self.idle = self.clock.tick(now, self.inputs.volcano.count());
        let mut uids = changed_pods(&round.changes, &self.inputs.ledger);
        if round.is_about_everything() {
            self.waiting.clear();
            self.stuck_gangs.clear();
            uids.extend(self.pods.keys().cloned());
        }
        for change in &round.changes {
            let Change::Group(key) = change else { continue };
            let ledger = self.inputs.ledger.read();
            match ledger.group(key).filter(|group| !group.is_incomplete()) {
                Some(group) if !group.is_gang() => uids.extend(group.members.iter().map(|it| Text::from(&*it.uid))),
                _ => self.gangs.add(key.clone(), self.stuck_gangs.get(key).map_or(now, |it| it.rests_until)),
            }
        }
        uids.into_iter().for_each(|uid| self.look_at(uid, now));
    }

    /// The writes to make.
    pub(super) fn round(&mut self) -> Vec<Batch> {
        let (ledger, now) = (self.inputs.ledger.clone(), Instant::now());
        let (extenders, snapshot) = (self.inputs.settings.current(), LazySnapshot::of(&ledger));
        let (mut pass, until) = (Pass { extenders, snapshot, now, batches: Vec::new() }, now + ROUND_TIME);

        let due = self.gated.due(now).chain(self.ungated.due(now)).take(PODS_PER_ROUND);
        let mut due: Vec<Arc<Pod>> = due.filter_map(|uid| ledger.read().pending_pod(&uid).cloned()).collect();
        // Gated pods first, then in the order that Volcano will take them.
        due.sort_by_key(|pod| {
            (
                !awaits_nomination(pod),
                Reverse(pod.spec.priority),
                pod.metadata.creation_timestamp.clone(),
                pod.metadata.version(),
            )
        });
        for pod in due {
            if Instant::now() < until {
                self.look(&mut pass, &pod, false);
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
        pass.batches
    }

    pub(super) fn written(&mut self, uid: &Text, outcome: Result<(), ClusterError>) {
        if outcome.is_err() {
            self.inputs.claims.drop_plan(uid);
        }
        let Some(tracked) = self.pods.get_mut(uid) else { return };
        let (now, is_stale) = (Instant::now(), outcome.as_ref().is_err_and(ClusterError::is_stale));
        (tracked.is_being_written, tracked.not_before) = (false, now + if is_stale { RETRY } else { RECHECK });
        if let Some(error) = outcome.err().filter(|_| !is_stale) {
            tracing::warn!(%error, "could not write a nomination");
            // The pod goes to Volcano unplanned, instead of waiting on a write that may never work.
            tracked.withdraw(now);
        }
        self.look_at(uid.clone(), now);
    }

    /// Puts the pod on the agenda, or forgets it if it is no longer pending.
    fn look_at(&mut self, uid: Text, at: Instant) {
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

    fn retry_stuck_gang(&mut self, key: &Text) {
        if let Some(gang) = self.stuck_gangs.get(key) {
            self.gangs.add(key.clone(), gang.rests_until);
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
                    let pod = self.inputs.ledger.read().pending_pod(&uid).cloned();
                    pod.into_iter().for_each(|pod| self.look(pass, &pod, true));
                }
                Some(Unit::Gang(key)) => self.retry_stuck_gang(&key),
                None => return,
            }
        }
    }

    fn look(&mut self, pass: &mut Pass, pod: &Arc<Pod>, is_offered_room: bool) {
        let (uid, begun) = (&pod.metadata.uid, Instant::now());
        if self.pods.get(uid).is_none_or(|tracked| tracked.is_being_written) {
            // Room that it is offered meanwhile must not be missed, so it starts afresh after the write.
            self.waiting.list.remove(&Unit::Pod(uid.clone()));
            return;
        }
        let decision = match our_nomination(pod) {
            Some(node) => self.review_nomination(pass, pod, node),
            None => self.plan(pass, pod, is_offered_room),
        };
        match decision {
            Decision::Keep(until) => self.look_at(uid.clone(), until),
            Decision::Leave => {
                self.pods
                    .get_mut(uid)
                    .into_iter()
                    .for_each(|tracked| tracked.not_before = rest_after(begun, Duration::ZERO));
                self.release(pass, pod);
            }
            Decision::Write(batch) => self.begin_write(pass, batch),
        }
    }

    /// Also renews the plan behind the nomination, which a new leader does not have yet.
    fn review_nomination(&mut self, pass: &Pass, pod: &Arc<Pod>, node: &str) -> Decision {
        let (uid, begun, inputs) = (&pod.metadata.uid, Instant::now(), &self.inputs);
        let Some(tracked) = self.pods.get_mut(uid) else { return Decision::Leave };
        let is_stale = tracked.is_nomination_stale(pass.now, self.idle);
        let is_placed = inputs.ledger.read().is_placed(uid);
        let is_renewed =
            || nominee(&pass.extenders, &inputs.volcano, pod).is_some_and(|it| inputs.claims.renew_plan(&it, node));
        if !is_placed && (is_stale || !is_renewed()) {
            return Decision::Write(vec![(uid.clone(), Step::Withdraw)]);
        }
        if awaits_nomination(pod) {
            return Decision::Leave;
        }
        tracked.not_before = rest_after(begun, RECHECK);
        self.clock_needed_until = self.clock_needed_until.max(tracked.not_before + RECHECK);
        Decision::Keep(tracked.not_before)
    }

    fn plan(&mut self, pass: &mut Pass, pod: &Arc<Pod>, is_offered_room: bool) -> Decision {
        let (uid, unit) = (&pod.metadata.uid, Unit::Pod(pod.metadata.uid.clone()));
        let applicant = self.candidate(pass, pod);
        let group = applicant.as_ref().and_then(|applicant| {
            let ledger = self.inputs.ledger.read();
            ledger
                .group_of(&applicant.facts)
                .map(|it| (it.min_member == 0, it.is_incomplete(), it.has_topology, it.is_gang()))
        });
        let (is_unseen, is_incomplete, has_topology, is_gang) = group.unwrap_or_default();
        let gate_ends = self.pods.get(uid).map_or(pass.now, |tracked| tracked.first_seen + GATE_LIMIT);
        let awaits_group = pass.now < gate_ends && (is_unseen || is_incomplete);
        let is_alone = !(awaits_group || is_incomplete || has_topology || is_gang);
        if !is_alone || applicant.is_none() {
            self.waiting.list.remove(&unit);
        }
        let Some(applicant) = applicant else { return Decision::Leave };
        if awaits_group {
            return Decision::Keep(gate_ends);
        }
        if !is_alone {
            if let Some(key) = applicant.facts.group.as_ref().filter(|_| !is_incomplete && !has_topology) {
                self.plan_gang_of(pass, key, &applicant);
            }
            return Decision::Leave;
        }
        if !is_offered_room && self.waiting.list.has_unchanged(&unit, &applicant) {
            return Decision::Leave;
        }
        let applicants = [applicant];
        let Some(batch) = plan_together(&self.inputs.claims, pass.snapshot.get(), &applicants) else {
            self.waiting.list.insert(unit, &applicants, pass.snapshot.get().openings());
            return Decision::Leave;
        };
        self.waiting.list.remove(&unit);
        Decision::Write(batch)
    }

    fn plan_gang_of(&mut self, pass: &mut Pass, key: &Text, member: &Applicant) {
        if !self.stuck_gangs.contains_key(key) {
            self.plan_gang(pass, key);
        } else if !self.waiting.list.has_shape(&Unit::Gang(key.clone()), member) {
            self.retry_stuck_gang(key);
        }
    }

    fn plan_gang(&mut self, pass: &mut Pass, key: &Text) {
        let (begun, unit) = (Instant::now(), Unit::Gang(key.clone()));
        self.stuck_gangs.remove(key);
        let members = self.unplanned_members(key, &pass.extenders.config);
        for member in &members {
            self.pods.entry(member.metadata.uid.clone()).or_insert_with(|| Tracked::new(begun)).gang =
                Some(key.clone());
        }
        let applicants: Option<Vec<Applicant>> = members.iter().map(|member| self.candidate(pass, member)).collect();
        if applicants.as_ref().is_none_or(Vec::is_empty) {
            self.waiting.list.remove(&unit);
        }
        if members.is_empty() {
            return;
        }
        let needs = applicants.as_deref().map(GangNeeds::of);
        let snapshot = pass.snapshot.get();
        let applicants = applicants.filter(|_| needs.as_ref().is_some_and(|needs| snapshot.may_have_room_for(needs)));
        if let Some(batch) = applicants.and_then(|applicants| plan_together(&self.inputs.claims, snapshot, &applicants))
        {
            self.waiting.list.remove(&unit);
            return self.begin_write(pass, batch);
        }
        if let Some(needs) = &needs {
            self.waiting.list.insert(unit, needs.samples(), snapshot.openings());
        }
        self.stuck_gangs.insert(key.clone(), StuckGang { rests_until: rest_after(begun, RECHECK), needs });
        members.iter().for_each(|member| self.release(pass, member));
    }

    /// By name. There are none unless the gang is complete, and ours to plan.
    fn unplanned_members(&self, key: &str, config: &Config) -> Vec<Arc<Pod>> {
        let ledger = self.inputs.ledger.read();
        let gang = ledger.group(key).filter(|group| group.is_gang() && !group.is_incomplete() && !group.has_topology);
        let members = gang.iter().flat_map(|gang| &gang.members).filter(|member| !ledger.is_placed(&member.uid));
        let mut members: Vec<Arc<Pod>> =
            members.filter_map(|member| ledger.pending_pod(&member.uid)).cloned().collect();
        drop(ledger);
        let is_being_written = |pod: &Pod| self.pods.get(&pod.metadata.uid).is_some_and(|it| it.is_being_written);
        members.retain(|pod| !is_being_written(pod) && our_nomination(pod).is_none() && config.is_managed(pod));
        members.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
        members
    }

    /// The pod as an applicant, if it may be nominated now. If only time stands in the way, it goes on the agenda.
    fn candidate(&mut self, pass: &Pass, pod: &Arc<Pod>) -> Option<Applicant> {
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

    fn release(&mut self, pass: &mut Pass, pod: &Pod) {
        let uid = &pod.metadata.uid;
        if awaits_nomination(pod) && self.pods.get(uid).is_some_and(|tracked| !tracked.is_being_written) {
            self.begin_write(pass, vec![(uid.clone(), Step::Release)]);
        }
    }

    fn begin_write(&mut self, pass: &mut Pass, batch: Batch) {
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
fn rest_after(begun: Instant, least: Duration) -> Instant {
    Instant::now() + (begun.elapsed() * REST_FACTOR).clamp(least, PLAN_LIFETIME / 2)
}
