//! What Volcano's own choices for a pod reveal of rules that we do not model, such as a plugin's or a driver's.

use std::{collections::VecDeque, sync::Arc};

use super::standings::Standings;
use crate::{
    ledger::book::NodeBook,
    objects::{Node, Text},
};

const REMEMBERED: usize = 32;

#[derive(Clone, Debug, Default)]
pub struct Lessons {
    /// Nominations that Volcano did not take, the latest first.
    passed_over: VecDeque<Text>,
    /// Nodes that a remote or a commit refused, the latest first.
    refused: VecDeque<Text>,
    /// The last node that Volcano chose itself, which so passed all of its rules.
    chosen: Option<Text>,
}

impl Lessons {
    /// Returns whether Volcano passed over the nomination, which may be empty.
    pub fn learn(&mut self, nominated: &str, chosen: &str) -> bool {
        self.passed_over.retain(|node| node != chosen);
        if nominated != chosen {
            self.chosen = Some(chosen.into());
        }
        let is_passed_over = !nominated.is_empty() && nominated != chosen;
        if is_passed_over {
            remember(&mut self.passed_over, nominated);
        }
        is_passed_over
    }

    /// For a refusal that the ledger could not have foreseen.
    pub fn avoid(&mut self, node: &str) {
        remember(&mut self.refused, node);
    }

    pub fn chosen(&self) -> Option<&str> {
        self.chosen.as_deref()
    }

    /// The rule probably goes by a label, so nodes gain trust for each label that they share with the chosen node
    /// and not with one that was passed over. Those come last themselves, since the cause may have been brief.
    pub(super) fn apply(&self, books: &[Arc<NodeBook>], standings: &mut Standings) {
        if self.passed_over.is_empty() && self.refused.is_empty() {
            return;
        }
        let nodes = || books.iter().filter_map(|book| book.node.as_deref());
        let bad: Vec<&Node> = nodes().filter(|node| self.passed_over.contains(&node.metadata.name)).collect();
        let mut signs: Vec<(&str, Option<&str>)> = Vec::new();
        for good in nodes().filter(|node| Some(node.metadata.name.as_str()) == self.chosen()) {
            for bad in &bad {
                let keys = good.metadata.labels.keys().chain(bad.metadata.labels.keys());
                let differing = keys.filter(|key| good.metadata.label(key) != bad.metadata.label(key));
                signs.extend(differing.map(|key| (key, good.metadata.label(key))));
            }
        }
        signs.sort_unstable();
        // A sign counts once for each node that bears it out.
        let signs: Vec<_> = signs.chunk_by(PartialEq::eq).map(|same| (same[0], same.len() as i32)).collect();
        for (_, Node { metadata, .. }, standing) in standings.open(books) {
            let shared = signs.iter().filter(|((key, value), _)| metadata.label(key) == *value);
            let age_in = |nodes: &VecDeque<Text>| nodes.iter().position(|node| *node == metadata.name);
            standing.trust = match age_in(&self.refused).or_else(|| age_in(&self.passed_over)) {
                Some(age) => age as i32 - REMEMBERED as i32,
                None => shared.map(|(_, weight)| weight).sum(),
            };
        }
    }
}

fn remember(nodes: &mut VecDeque<Text>, node: &str) {
    nodes.retain(|known| known != node);
    nodes.truncate(REMEMBERED - 1);
    nodes.push_front(node.into());
}
