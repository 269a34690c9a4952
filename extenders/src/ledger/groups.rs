//! Volcano's PodGroups and their unfinished pods. Either may be seen before the other.

use std::sync::Arc;

use foldhash::HashMap;

use super::rules::TopologyWish;
use crate::objects::{Custom, PodFacts, Text};

#[derive(Default)]
pub struct Group {
    /// Zero until the PodGroup is seen.
    pub min_member: usize,
    /// `minMember` as written, which may be zero.
    pub(super) floor: usize,
    /// It asks for task or network topology, which Volcano scores in ways that we do not.
    pub has_topology: bool,
    pub(super) topology: Option<TopologyWish>,
    pub(super) queue: Option<Text>,
    pub members: Vec<Arc<PodFacts>>,
}

/// By `namespace/name`. Each edit returns whether a planner must look at the group again.
#[derive(Default)]
pub(super) struct Groups(pub HashMap<Text, Group>);

impl Group {
    pub fn is_gang(&self) -> bool {
        self.min_member > 1
    }

    pub fn is_incomplete(&self) -> bool {
        self.members.len() < self.min_member
    }
}

impl Groups {
    pub fn apply(&mut self, key: Text, Custom { metadata, spec, .. }: &Custom) -> bool {
        let group = self.0.entry(key).or_default();
        let before = (group.min_member, group.has_topology);
        group.floor = spec["minMember"].as_u64().unwrap_or(0) as usize;
        group.min_member = group.floor.max(1);
        group.queue = spec["queue"].as_str().filter(|queue| !queue.is_empty()).map(Text::from);
        group.topology = TopologyWish::of(spec);
        group.has_topology = group.topology.is_some()
            || metadata.annotations.keys().any(|key| key.starts_with("volcano.sh/task-topology"));
        before != (group.min_member, group.has_topology)
    }

    pub fn remove(&mut self, key: &str) -> bool {
        self.edit(key, |group| *group = Group { members: std::mem::take(&mut group.members), ..Group::default() });
        true
    }

    pub fn join(&mut self, key: &Text, pod: &Arc<PodFacts>) -> bool {
        let group = self.0.entry(key.clone()).or_default();
        group.members.push(pod.clone());
        group.is_gang()
    }

    pub fn leave(&mut self, key: &str, pod: &Arc<PodFacts>) -> bool {
        self.edit(key, |group| group.members.retain(|member| !Arc::ptr_eq(member, pod)));
        self.0.get(key).is_some_and(Group::is_gang)
    }

    fn edit(&mut self, key: &str, change: impl FnOnce(&mut Group)) {
        let Some(group) = self.0.get_mut(key) else { return };
        change(group);
        if group.min_member == 0 && group.members.is_empty() {
            self.0.remove(key);
        }
    }
}
