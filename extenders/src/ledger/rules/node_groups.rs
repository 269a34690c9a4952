//! A queue's affinity for groups of nodes, as Volcano's `nodegroup` plugin reads it.

use std::{iter::successors, sync::Arc};

use foldhash::HashMap;

use super::standings::TOP_SCORE;
use crate::objects::{Advisory, Node, QueueAffinity, Text};

const GROUP_LABEL: &str = "volcano.sh/nodegroup-name";
/// Ends a walk through queues that name each other as parents.
const MAX_DEPTH: usize = 16;

#[derive(Default)]
pub struct Queues(pub HashMap<Text, Queue>);

pub struct Queue {
    parent: Text,
    groups: Option<NodeGroups>,
}

#[derive(Clone)]
pub struct NodeGroups(Arc<QueueAffinity>);

impl Queues {
    /// The queue's own, or those of its nearest ancestor that has any.
    pub fn groups_of(&self, queue: &str) -> Option<NodeGroups> {
        let line = successors(self.0.get(queue), |queue| self.0.get(&queue.parent));
        line.take(MAX_DEPTH).find_map(|queue| queue.groups.clone())
    }
}

impl NodeGroups {
    /// A group that the queue does not name is closed to it.
    pub fn admits(&self, node: &Node) -> bool {
        let (liked, disliked) = (&self.0.node_group_affinity, &self.0.node_group_anti_affinity);
        let is_in = |groups: &[Text]| position(groups, node).is_some();
        is_in(&disliked.preferred) || (is_in(&liked.required) || is_in(&liked.preferred)) && !is_in(&disliked.required)
    }

    /// Earlier preferred groups come first, as with the plugin's `enablePreferredOrder`.
    pub fn score(&self, node: &Node) -> f32 {
        let liked = &self.0.node_group_affinity;
        if position(&self.0.node_group_anti_affinity.preferred, node).is_some() {
            return -1.0;
        }
        let preferred = position(&liked.preferred, node).map(|at| 1.0 - at as f32 / liked.preferred.len() as f32);
        position(&liked.required, node).map_or(0.0, |_| TOP_SCORE) + preferred.unwrap_or(0.0) * TOP_SCORE / 2.0
    }
}

fn position(groups: &[Text], node: &Node) -> Option<usize> {
    let group = node.metadata.label(GROUP_LABEL)?;
    groups.iter().position(|listed| listed == group)
}

impl From<&Advisory> for Queue {
    fn from(Advisory { spec, .. }: &Advisory) -> Self {
        let names_a_group = |affinity: &QueueAffinity| {
            let kinds = [&affinity.node_group_affinity, &affinity.node_group_anti_affinity];
            kinds.iter().any(|names| !names.required.is_empty() || !names.preferred.is_empty())
        };
        let groups = spec.affinity.clone().filter(names_a_group).map(|affinity| NodeGroups(Arc::new(affinity)));
        Self { parent: spec.parent.clone(), groups }
    }
}
