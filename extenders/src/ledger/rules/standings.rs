//! How each node stands with one pod's rules, whatever its devices.

use std::sync::Arc;

use crate::{ledger::book::NodeBook, objects::Node};

/// The most that a scoring plugin gives, before its weight.
pub(super) const TOP_SCORE: f32 = 100.0;
/// Volcano's default for node affinity, pod affinity and spread alike.
pub(super) const SOFT_RULE_WEIGHT: f32 = 2.0;

/// A kind of hard rule.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Rule {
    Volume,
    NodeGroup,
    HostPort,
    PodAffinity,
    Spread,
    NetworkTopology,
    Remote,
}

#[derive(Clone, Copy, Default)]
pub(in crate::ledger) struct Standing {
    pub barred_by: Option<Rule>,
    /// Below zero for a node like one that Volcano passed over, for a rule that we do not model.
    pub trust: i32,
    /// How like it is to the node that Volcano chose instead.
    pub likeness: i32,
    /// The soft rules' score, on Volcano's scale.
    pub wish: f32,
    /// The remotes' weighted scores.
    pub advice: f32,
}

/// By position among the books. It stays empty while all nodes stand alike, as they do for most pods.
#[derive(Default)]
pub(in crate::ledger) struct Standings(Vec<Standing>);

impl Standings {
    pub fn of(&self, index: usize) -> Standing {
        self.0.get(index).copied().unwrap_or_default()
    }

    /// Each node that no rule has barred yet, with its position.
    pub(super) fn open<'a>(
        &'a mut self,
        books: &'a [Arc<NodeBook>],
    ) -> impl Iterator<Item = (usize, &'a Node, &'a mut Standing)> {
        self.0.resize(books.len(), Standing::default());
        let open = self.0.iter_mut().zip(books).enumerate().filter(|(_, (it, _))| it.barred_by.is_none());
        open.filter_map(|(index, (standing, book))| Some((index, book.node.as_deref()?, standing)))
    }

    pub fn require(&mut self, books: &[Arc<NodeBook>], rule: Rule, admits: impl Fn(usize, &Node) -> bool) {
        self.open(books)
            .filter(|(index, node, _)| !admits(*index, node))
            .for_each(|(.., it)| it.barred_by = Some(rule));
    }

    /// Adds a soft rule's score, scaled so that the worst node gets nothing and the best gets all.
    pub(super) fn prefer(&mut self, books: &[Arc<NodeBook>], score: impl Fn(&NodeBook) -> f32) {
        let mut scored: Vec<_> = self.open(books).map(|(at, _, standing)| (score(&books[at]), standing)).collect();
        let (least, most) = scored.iter().fold((f32::MAX, f32::MIN), |(lo, hi), (it, _)| (lo.min(*it), hi.max(*it)));
        for (score, standing) in scored.iter_mut().filter(|_| least < most) {
            standing.wish += (SOFT_RULE_WEIGHT * TOP_SCORE * (*score - least) / (most - least)).round();
        }
    }
}

impl Rule {
    /// As the subject of a sentence about the pod.
    pub fn describe(self) -> &'static str {
        match self {
            Self::Volume => "its volumes",
            Self::NodeGroup => "its queue's node groups",
            Self::HostPort => "its host ports",
            Self::PodAffinity => "pod affinity or anti-affinity",
            Self::Spread => "its topology spread constraints",
            Self::NetworkTopology => "its network topology",
            Self::Remote => "a remote extender",
        }
    }
}
