//! What Volcano's own choices for a pod reveal of rules that we do not model, such as a plugin's or a driver's.

use std::{
    collections::{BTreeMap, VecDeque},
    sync::Arc,
};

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

    /// The rule probably goes by a label in which the chosen node differs from one that was passed over. Those nodes
    /// come last but are not barred, since the cause may have been brief.
    pub(super) fn apply(&self, books: &[Arc<NodeBook>], standings: &mut Standings) {
        if self.passed_over.is_empty() && self.refused.is_empty() {
            return;
        }
        let nodes = || books.iter().filter_map(|book| book.node.as_deref()).map(|node| &node.metadata);
        let (mut good_signs, mut bad_signs) = (Signs::new(), Signs::new());
        for good in nodes().filter(|node| Some(node.name.as_str()) == self.chosen()) {
            for bad in nodes().filter(|node| self.passed_over.contains(&node.name)) {
                let keys = good.labels.keys().chain(bad.labels.keys().filter(|key| good.label(key).is_none()));
                for key in keys.filter(|key| good.label(key) != bad.label(key)) {
                    *good_signs.entry((key, good.label(key))).or_default() += 1;
                    *bad_signs.entry((key, bad.label(key))).or_default() += 1;
                }
            }
        }
        for (_, Node { metadata, .. }, standing) in standings.open(books) {
            let weight = |signs: &Signs| -> i32 {
                signs.iter().filter(|((key, value), _)| metadata.label(key) == *value).map(|(_, count)| count).sum()
            };
            let age_in = |nodes: &VecDeque<Text>| nodes.iter().position(|node| *node == metadata.name);
            let age = age_in(&self.refused).or_else(|| age_in(&self.passed_over));
            standing.trust = age.map_or_else(|| -weight(&bad_signs), |age| i32::MIN + age as i32);
            standing.likeness = weight(&good_signs);
        }
    }
}

/// For a label's key, and its value or its absence: how many nodes that were passed over bear it out.
type Signs<'a> = BTreeMap<(&'a str, Option<&'a str>), i32>;

fn remember(nodes: &mut VecDeque<Text>, node: &str) {
    nodes.retain(|known| known != node);
    nodes.truncate(REMEMBERED - 1);
    nodes.push_front(node.into());
}
