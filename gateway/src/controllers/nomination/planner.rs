//! Decides which pods to nominate, release or withdraw. A pod is looked at when it changes, when its timer is due, or
//! when room opens that it may fit.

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
    claiming::plan_together,
    eligibility::{awaits_nomination, nominee},
    state::{Pass, Planner, RECHECK, Unit, rest_after},
    write::{Batch, Step},
};
use crate::{
    cluster::ClusterError,
    controllers::{
        triggers::{Round, changed_pods},
        waiting::LazySnapshot,
    },
    scheduling::our_nomination,
};

/// The longest that a new pod is kept from Volcano while its PodGroup and the rest of its gang arrive.
const GATE_LIMIT: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(20);
const CLOCK_TICK: Duration = Duration::from_millis(100);
const PODS_PER_ROUND: usize = 256;
/// After this a round takes up no more pods, so that new ones do not wait behind costly ones.
const ROUND_TIME: Duration = Duration::from_millis(20);

enum Decision {
    /// Keep its gate and its nomination, if it has them, and look again then.
    Keep(Instant),
    /// Volcano's full path may have it, for now.
    Leave,
    Write(Batch),
}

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
}
