//! A pod to be nominated, with all that its rules need from outside the nodes.

use std::sync::Arc;

use super::{
    advisories::{Advisories, Namespaces},
    affinity::Neighbourhood,
    lessons::Lessons,
    node_groups::NodeGroups,
    spread,
    standings::{Rule, Standings},
};
use crate::{
    ledger::{applicant::Applicant, book::NodeBook},
    objects::{Force, Node, NodeSelector},
};

#[derive(Clone)]
pub struct Nominee {
    pub applicant: Applicant,
    pub advice: Option<Advice>,
    /// Its replicas are kept apart.
    pub(in crate::ledger) is_spread: bool,
    lessons: Lessons,
    volumes: Vec<Arc<NodeSelector>>,
    node_groups: Option<NodeGroups>,
    /// Volcano has shown that it does not confine the pod to its queue's groups.
    are_groups_optional: bool,
    namespaces: Namespaces,
}

/// The remotes' score for each node that they pass, by `ChosenNode::position`.
#[derive(Clone, Default)]
pub struct Advice(Vec<Option<f32>>);

impl Advice {
    pub fn pass(&mut self, position: usize, score: f32) {
        self.0.resize(self.0.len().max(position + 1), None);
        self.0[position] = Some(score);
    }

    fn score(&self, position: usize) -> Option<f32> {
        *self.0.get(position)?
    }
}

impl Nominee {
    /// `chosen` is the node of `Lessons::chosen`. A rule that would bar it is not one that Volcano applies.
    pub(in crate::ledger) fn new(
        applicant: Applicant,
        advisories: &Advisories,
        queue: &str,
        lessons: Lessons,
        chosen: Option<&Node>,
    ) -> Self {
        let mut volumes = advisories.storage.reach_of(&applicant.pod);
        volumes.retain(|reach| chosen.is_none_or(|node| reaches(reach, node)));
        let node_groups = advisories.queues.groups_of(queue);
        let are_groups_optional = node_groups.as_ref().zip(chosen).is_some_and(|(groups, node)| !groups.admits(node));
        let namespaces = advisories.namespaces.clone();
        Self {
            applicant,
            advice: None,
            is_spread: false,
            lessons,
            volumes,
            node_groups,
            are_groups_optional,
            namespaces,
        }
    }

    /// The rules that depend on no other pod.
    pub(in crate::ledger) fn may_use(&self, node: &Node) -> bool {
        self.can_mount_on(node) && self.is_in_groups(node)
    }

    /// The key of a topology within which it must stay with its own kind.
    pub(in crate::ledger) fn key_of_company(&self) -> Option<&str> {
        let facts = &self.applicant.facts;
        let mut required = facts.presence.terms().iter().filter(|term| term.force == Force::Requires);
        required.find(|term| self.namespaces.selects(term, facts)).map(|term| term.topology_key.as_str())
    }

    /// Adds its rules to `standings`, which may already confine it.
    pub(in crate::ledger) fn judge_nodes(&self, books: &[Arc<NodeBook>], mut standings: Standings) -> Standings {
        let neighbourhood = Neighbourhood { books, pod: &self.applicant.facts, namespaces: &self.namespaces };
        if !self.volumes.is_empty() {
            standings.require(books, Rule::Volume, |_, node| self.can_mount_on(node));
        }
        if let Some(groups) = &self.node_groups {
            standings.require(books, Rule::NodeGroup, |_, node| self.is_in_groups(node));
            standings.open(books).for_each(|(_, node, standing)| standing.wish += groups.score(node));
        }
        let weights = neighbourhood.require(&mut standings);
        spread::require(books, &self.applicant, &mut standings);
        if let Some(advice) = &self.advice {
            standings.require(books, Rule::Remote, |index, _| advice.score(index).is_some());
            standings.open(books).for_each(|(index, _, it)| it.advice = advice.score(index).unwrap_or(0.0));
        }

        neighbourhood.prefer(&weights, &mut standings);
        spread::prefer(books, &self.applicant, &mut standings);
        let preferred = self.applicant.pod.spec.affinity.as_ref().map(|affinity| &affinity.node_affinity.preferred);
        if let Some(preferred) = preferred.filter(|terms| !terms.is_empty()) {
            standings.prefer(books, |book| {
                let Some(Node { metadata, .. }) = book.node.as_deref() else { return 0.0 };
                let met = preferred.iter().filter(|term| term.preference.matches(&metadata.name, &metadata.labels));
                met.map(|term| term.weight as f32).sum()
            });
        }
        self.lessons.apply(books, &mut standings);
        standings
    }

    fn can_mount_on(&self, node: &Node) -> bool {
        self.volumes.iter().all(|reach| reaches(reach, node))
    }

    fn is_in_groups(&self, node: &Node) -> bool {
        self.are_groups_optional || self.node_groups.as_ref().is_none_or(|groups| groups.admits(node))
    }
}

fn reaches(reach: &NodeSelector, node: &Node) -> bool {
    reach.matches(&node.metadata.name, &node.metadata.labels)
}
