//! The nodes as they were at one moment, for planning with the ledger free.

use std::sync::Arc;

use super::{
    applicant::Applicant,
    book::{NodeBook, NodeIndex},
    hosting::Hosting,
    judge::{Judge, Largest},
    node_rules::Purpose,
    rules::{Nominee, Standings},
    search::{Obstacle, Search},
};
use crate::{allocate::PriceList, objects::Text};

/// Making or copying one costs a pointer for each node.
#[derive(Clone)]
pub struct Snapshot {
    pub(super) books: Vec<Arc<NodeBook>>,
    pub(super) openings: u64,
    pub(super) opened_at: Vec<u64>,
    pub(super) hosting: Arc<Hosting>,
    pub(super) prices: PriceList,
    pub(super) largest: Largest,
}

/// A choice made on a snapshot. The ledger checks it again when it is claimed.
#[derive(Clone, Debug, PartialEq)]
pub struct ChosenNode {
    pub name: Text,
    /// It stays the same for as long as the node exists.
    pub position: usize,
}

impl Snapshot {
    /// `Ledger::openings` at that moment.
    pub fn openings(&self) -> u64 {
        self.openings
    }

    /// The best node for a Reservation, once every claim and plan is counted.
    pub fn best_place(&self, applicant: &Applicant) -> Option<ChosenNode> {
        let (judge, standings) = (self.judge(applicant, false), Standings::default());
        let search = Search { judge, books: &self.books, purpose: Purpose::Placement, standings, weight: None };
        search.best().map(|at| self.node_at(at))
    }

    /// The node to nominate, once every claim and plan is counted.
    pub fn best_node(&self, nominee: &Nominee) -> Result<ChosenNode, Obstacle> {
        self.best_within(nominee, Standings::default())
    }

    /// Up to `most` nodes that could be nominated, the best first.
    pub fn candidates(&self, nominee: &Nominee, most: usize) -> Vec<ChosenNode> {
        self.search(nominee, Standings::default()).ranked(most).into_iter().map(|at| self.node_at(at)).collect()
    }

    pub(super) fn best_within(&self, nominee: &Nominee, confined: Standings) -> Result<ChosenNode, Obstacle> {
        let search = self.search(nominee, confined);
        search.best().map(|at| self.node_at(at)).ok_or_else(|| search.obstacle())
    }

    pub(super) fn opened_since(&self, openings: u64) -> impl Iterator<Item = NodeIndex> {
        (0..).zip(&self.opened_at).filter(move |(_, at)| **at > openings).map(|(index, _)| index)
    }

    pub(super) fn judge<'a>(&'a self, applicant: &'a Applicant, is_spread: bool) -> Judge<'a> {
        Judge::new(applicant, &self.hosting, &self.prices, self.largest, is_spread)
    }

    fn search<'a>(&'a self, nominee: &'a Nominee, confined: Standings) -> Search<'a> {
        let own_weight = || nominee.applicant.request.as_ref().map_or(0, |it| self.hosting.weight_for(it)) as f32;
        Search {
            judge: self.judge(&nominee.applicant, nominee.is_spread),
            books: &self.books,
            purpose: Purpose::Nomination,
            standings: nominee.judge_nodes(&self.books, confined),
            weight: nominee.advice.as_ref().map(|_| own_weight()),
        }
    }

    fn node_at(&self, position: usize) -> ChosenNode {
        ChosenNode { name: self.books[position].name.clone(), position }
    }
}
