//! Plans enough of a gang to reach its minimum, or none of it.

use std::{
    cmp::Reverse,
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Applicant, Gang, GangNeeds, Nominee, Obstacle, Rule},
    objects::{Pod, Text},
};

use super::{
    claiming::claim_all,
    pods::Prompt,
    state::{Candidate, Pass, Planner, RECHECK, RETRY, StuckGang, Unit, Unready, is_held, rest_after},
};
use crate::scheduling::{Occasion, Stuck, our_nomination};

/// A gang that takes longer to plan is left to Volcano.
const GANG_TIME: Duration = Duration::from_secs(2);
/// Time for Volcano to try a gang's other members, and to discard the trial.
const TRIAL_ENDS: Duration = Duration::from_millis(100);

/// A gang's pending device pods.
struct Members {
    unplaced: Vec<Arc<Pod>>,
    /// How many more the minimum needs than the gang's other pods.
    short_of_minimum: usize,
}

impl Planner {
    pub(super) fn plan_gang_of(&mut self, pass: &mut Pass, key: &Text, member: &Applicant, prompt: Prompt) {
        let soon = if prompt == Prompt::Refusal { pass.now + TRIAL_ENDS } else { pass.now };
        let Some(stuck) = self.stuck_gangs.get(key) else {
            if is_held(&member.pod) {
                // The gang may lose a member before it is planned, and this one must still be released.
                self.look_at(member.pod.metadata.uid.clone(), pass.now + RECHECK);
            }
            return self.gangs.add(key.clone(), soon);
        };
        if !self.waiting.list.has_shape(&Unit::Gang(key.clone()), member) {
            // Unless it waits for room, only Volcano's next try shows that something has changed.
            let has_changed = stuck.needs.is_some() || stuck.why.is_none() || prompt == Prompt::Refusal;
            if has_changed || self.pods.get(&member.pod.metadata.uid).is_some_and(|it| it.gang.is_none()) {
                self.gangs.add(key.clone(), soon.max(stuck.rests_until));
            }
        }
        self.leave(pass, &member.pod, stuck.why.clone());
    }

    pub(super) fn plan_gang(&mut self, pass: &mut Pass, key: &Text) {
        let begun = Instant::now();
        let Members { unplaced, short_of_minimum } = self.members(pass, key);
        if unplaced.iter().any(|pod| self.tracked(&pod.metadata.uid).is_busy) {
            return self.gangs.add(key.clone(), begun + RETRY);
        }
        self.stuck_gangs.remove(key);
        let (mut nominees, mut barred) = (Vec::new(), None);
        for pod in &unplaced {
            self.tracked(&pod.metadata.uid).gang = Some(key.clone());
            match self.candidate(pass, pod) {
                Ok(Candidate { applicant, occasion }) => nominees.push((self.nominee(applicant), occasion)),
                Err(Unready::Barred(stuck)) => barred = Some(stuck),
                Err(Unready::NotFree) => {}
            }
        }
        let nominated = unplaced.iter().filter(|pod| !pod.status.nominated_node_name.is_empty()).count();
        // A member that has finished counts for Volcano, and is unknown to us.
        let needed = short_of_minimum.saturating_sub(nominated).min(nominees.len());
        let (needs, why) = match barred {
            Some(stuck) => (None, stuck),
            None if nominees.is_empty() => return self.stop_waiting(key),
            None => match self.plan_members(pass, key, nominees, needed) {
                Ok(()) => return self.stop_waiting(key),
                Err((needs, why)) => (needs, Some(why)),
            },
        };

        // The others' nominations would hold room in vain, hide them from an autoscaler, and may be what is in the way.
        let (ours, rest): (Vec<_>, Vec<_>) = unplaced.iter().partition(|pod| our_nomination(pod).is_some());
        if needed > 0 && why.is_some() && !ours.is_empty() {
            ours.iter().for_each(|pod| self.withdraw(pass, pod));
            return self.gangs.add(key.clone(), begun + RETRY);
        }
        match &needs {
            Some(needs) => {
                self.waiting.list.insert(Unit::Gang(key.clone()), needs.samples(), pass.snapshot.get().openings())
            }
            None => self.stop_waiting(key),
        }
        rest.iter().for_each(|pod| self.leave(pass, pod, why.clone()));
        self.stuck_gangs.insert(key.clone(), StuckGang { rests_until: rest_after(begun, TRIAL_ENDS), needs, why });
    }

    fn stop_waiting(&mut self, key: &Text) {
        self.waiting.list.remove(&Unit::Gang(key.clone()));
    }

    /// The error has what the gang needs, if it is to wait for room.
    fn plan_members(
        &mut self,
        pass: &mut Pass,
        key: &Text,
        mut nominees: Vec<(Nominee, Occasion)>,
        needed: usize,
    ) -> Result<(), (Option<GangNeeds>, Stuck)> {
        let (begun, needs) = (Instant::now(), GangNeeds::of(nominees.iter().map(|(it, _)| &it.applicant), needed));
        if !pass.snapshot.get().may_have_room_for(&needs) {
            return Err((Some(needs), Stuck::WithGang(Obstacle::NoRoom, None)));
        }
        if nominees.iter().any(|nominee| self.needs_advice(pass, nominee)) {
            nominees.retain(|nominee| self.needs_advice(pass, nominee));
            self.consult(pass, nominees);
            return Ok(());
        }
        let denial = nominees.iter_mut().filter_map(|(nominee, _)| self.take_answer(nominee)).last();
        let topology = self.scheduling.ledger.read().network_topology(key);
        let gang = Gang { members: nominees.into_iter().map(|(nominee, _)| nominee).collect(), needed, topology };
        let snapshot = pass.snapshot.get();
        let batch = snapshot.plan_gang(&gang, &|| begun.elapsed() < GANG_TIME).and_then(|plan| {
            let chosen = plan.into_iter().map(|(at, node)| (&gang.members[at], Some(node)));
            claim_all(&self.scheduling.claims, snapshot, chosen)
        });
        match batch {
            Ok(batch) => {
                if batch.len() < gang.members.len() {
                    self.gangs.add(key.clone(), begun + RETRY);
                }
                self.begin_write(pass, batch);
                Ok(())
            }
            Err(obstacle) => {
                for member in gang.members.iter().filter(|_| obstacle == Obstacle::RuledOut(Rule::Remote)) {
                    self.tracked(&member.applicant.pod.metadata.uid).note_failure(begun);
                }
                Err(((obstacle == Obstacle::NoRoom).then_some(needs), Stuck::WithGang(obstacle, denial)))
            }
        }
    }

    /// In the order that Volcano takes them. There are none while Volcano must have the first try.
    fn members(&self, pass: &Pass, key: &str) -> Members {
        let ledger = self.scheduling.ledger.read();
        let group = ledger.group(key).filter(|group| {
            let was_refused =
                || group.members.first().and_then(|it| self.scheduling.feedback.last_refused(it)).is_some();
            group.is_gang() && !group.is_incomplete() && !group.has_topology || was_refused()
        });
        let members = group.iter().flat_map(|group| &group.members).filter(|member| !ledger.is_placed(&member.uid));
        let mut unplaced: Vec<Arc<Pod>> =
            members.filter_map(|member| ledger.pending_pod(&member.uid)).cloned().collect();
        let (size, minimum) = group.map_or((0, 0), |group| (group.members.len(), group.min_member));
        drop(ledger);
        unplaced.retain(|pod| pass.extenders.config.is_managed(pod));
        // Shorter names first puts `worker-2` before `worker-10`.
        unplaced
            .sort_by_cached_key(|pod| (Reverse(pod.spec.priority), pod.metadata.name.len(), pod.metadata.name.clone()));
        Members { short_of_minimum: minimum.saturating_sub(size - unplaced.len()), unplaced }
    }
}
