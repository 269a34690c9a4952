//! The nodes as they were at one moment, for planning with the ledger free.

use std::sync::Arc;

use foldhash::HashMap;

use super::{
    applicant::Applicant,
    book::{NodeBook, NodeIndex},
    claim::{Claim, Stage},
    hosting::Hosting,
    judge::{Judge, Largest},
    node_rules::Purpose,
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
    pub(super) index: usize,
}

/// How many members of each shape a gang has.
pub struct GangNeeds {
    samples: Vec<Applicant>,
    counts: Vec<i64>,
}

impl GangNeeds {
    pub fn of(members: &[Applicant]) -> Self {
        let mut shapes = HashMap::<u64, (&Applicant, i64)>::default();
        members.iter().for_each(|member| shapes.entry(member.shape()).or_insert((member, 0)).1 += 1);
        let (samples, counts) = shapes.into_values().map(|(sample, count)| (sample.clone(), count)).unzip();
        Self { samples, counts }
    }

    /// One member of each shape.
    pub fn samples(&self) -> &[Applicant] {
        &self.samples
    }
}

impl Snapshot {
    /// `Ledger::openings` at that moment.
    pub fn openings(&self) -> u64 {
        self.openings
    }

    /// The best node once every claim and plan is counted.
    pub fn best_node(&self, applicant: &Applicant, purpose: Purpose) -> Option<ChosenNode> {
        let index = self.judge(applicant).best_of(&self.books, purpose)?;
        Some(ChosenNode { name: self.books[index].name.clone(), index })
    }

    /// A node to nominate for each member, or None if some member has none or `may_go_on` turns false.
    pub fn plan_gang(&self, members: &[Applicant], mut may_go_on: impl FnMut() -> bool) -> Option<Vec<ChosenNode>> {
        let mut trial = self.clone();
        let place = |member: &Applicant| {
            let node = trial.best_node(member, Purpose::Nomination).filter(|_| may_go_on())?;
            let grant = trial.judge(member).choose(&trial.books[node.index], Stage::Planned, |_| true).ok()?;
            let book = Arc::make_mut(&mut trial.books[node.index]);
            book.put_claim(Claim::new(member.facts.clone(), Stage::Planned, grant));
            book.refresh();
            Some(node)
        };
        members.iter().map(place).collect()
    }

    /// Rules out most gangs that do not fit with one pass over the nodes, where planning takes one for each member.
    pub fn may_have_room_for(&self, gang: &GangNeeds) -> bool {
        gang.samples.iter().zip(gang.counts.iter().copied()).all(|(member, mut left)| {
            self.books.iter().any(|book| {
                left = left.saturating_sub(most_copies(book, member));
                left <= 0
            })
        })
    }

    pub(super) fn opened_since(&self, openings: u64) -> impl Iterator<Item = NodeIndex> {
        (0..).zip(&self.opened_at).filter(move |(_, at)| **at > openings).map(|(index, _)| index)
    }

    fn judge<'a>(&'a self, applicant: &'a Applicant) -> Judge<'a> {
        Judge::new(applicant, &self.hosting, &self.prices, self.largest)
    }
}

/// No more pods like this one fit on the node.
fn most_copies(book: &NodeBook, applicant: &Applicant) -> i64 {
    let by_devices = match applicant.request.as_ref().map(|requests| book.planned().serving(requests)) {
        Some(Ok(Some((pool, request)))) => request.demands().map(|demand| pool.copies_of(demand)).min(),
        Some(Ok(None)) | None => None,
        Some(Err(_)) => Some(0),
    };
    let copies = book.spare.copies_of(applicant.facts.load).min(by_devices.unwrap_or(i64::MAX));
    if copies > 0 && book.accepts(applicant, Purpose::Nomination) { copies } else { 0 }
}
