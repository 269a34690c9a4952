//! Plans a gang whole or not at all.

use std::{sync::Arc, time::Instant};

use extenders::{
    ledger::{Applicant, GangNeeds},
    objects::{Pod, Text},
};
use gateway_config::Config;

use super::{
    claiming::plan_together,
    state::{Pass, Planner, RECHECK, StuckGang, Unit, rest_after},
    tracked::Tracked,
};
use crate::scheduling::our_nomination;

impl Planner {
    pub(super) fn plan_gang_of(&mut self, pass: &mut Pass, key: &Text, member: &Applicant) {
        if !self.stuck_gangs.contains_key(key) {
            self.plan_gang(pass, key);
        } else if !self.waiting.list.has_shape(&Unit::Gang(key.clone()), member) {
            self.retry_stuck_gang(key);
        }
    }

    pub(super) fn plan_gang(&mut self, pass: &mut Pass, key: &Text) {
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
}
