use std::sync::Arc;

use super::{Ledger, PodFacts, Stage};
use crate::objects::{Custom, Text};

/// A Volcano PodGroup and its unfinished pods. Either may be seen before the other.
#[derive(Default)]
pub struct Group {
    /// Zero until the PodGroup is seen.
    pub min_member: usize,
    /// `minMember` as written, which may be zero.
    floor: usize,
    /// It asks for task or network topology, which only Volcano can score.
    pub has_topology: bool,
    pub members: Vec<Arc<PodFacts>>,
}

impl Ledger {
    pub fn group_of(&self, pod: &PodFacts) -> Option<&Group> {
        self.groups.get(pod.group.as_ref()?)
    }

    /// How many more placed pods the pod's group has than its minimum.
    pub fn surplus_of_group(&self, pod: &PodFacts) -> usize {
        let Some(group) = self.group_of(pod).filter(|group| group.min_member > 0) else { return 0 };
        let is_placed = |member: &&Arc<PodFacts>| {
            let mut books = self.nodes_claimed_by(&member.uid).into_iter().flatten();
            let claim = books.next().and_then(|index| self.books[index as usize].claim(&member.uid));
            claim.is_some_and(|claim| claim.stage > Stage::Planned && !claim.is_leaving())
        };
        group.members.iter().filter(is_placed).count().saturating_sub(group.floor)
    }

    pub(super) fn apply_pod_group(&mut self, key: Text, pod_group: &Custom) {
        let Custom { metadata, spec, .. } = pod_group;
        let group = self.groups.entry(key).or_default();
        group.floor = spec["minMember"].as_u64().unwrap_or(0) as usize;
        group.min_member = group.floor.max(1);
        group.has_topology = !spec["networkTopology"].is_null()
            || !spec["subGroupPolicy"].is_null()
            || metadata.annotations.keys().any(|key| key.starts_with("volcano.sh/task-topology"));
    }

    pub(super) fn remove_pod_group(&mut self, key: &str) {
        self.edit_group(key, |group| (group.min_member, group.has_topology) = (0, false));
    }

    pub(super) fn join_group(&mut self, pod: &Arc<PodFacts>) {
        if let Some(key) = &pod.group {
            self.groups.entry(key.clone()).or_default().members.push(pod.clone());
        }
    }

    pub(super) fn leave_group(&mut self, pod: &Arc<PodFacts>) {
        if let Some(key) = &pod.group {
            self.edit_group(key, |group| group.members.retain(|member| !Arc::ptr_eq(member, pod)));
        }
    }

    fn edit_group(&mut self, key: &str, change: impl FnOnce(&mut Group)) {
        let Some(group) = self.groups.get_mut(key) else { return };
        change(group);
        if group.min_member == 0 && group.members.is_empty() {
            self.groups.remove(key);
        }
    }
}
