//! Plans: our own guesses at where pods will go.

use std::time::Instant;

use super::{
    applicant::Applicant,
    claim::{Claim, Stage},
    node_rules::Purpose,
    rejection::Rejection,
    snapshot::{ChosenNode, Snapshot},
    state::Ledger,
};
use crate::objects::Text;

impl Ledger {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            books: self.books.clone(),
            openings: self.openings,
            opened_at: self.opened_at.clone(),
            hosting: self.hosting.clone(),
            prices: self.packer.prices.clone(),
            largest: self.largest,
        }
    }

    /// Brings one node of a snapshot up to date, as after a claim on it.
    pub fn refresh_snapshot(&self, snapshot: &mut Snapshot, node: &ChosenNode) {
        snapshot.books[node.index] = self.books[node.index].clone();
    }

    /// `Snapshot::best_node` for a caller that has the ledger to itself.
    pub fn best_node(&self, applicant: &Applicant) -> Option<&Text> {
        self.judge(applicant).best_of(&self.books, Purpose::Placement).map(|at| &self.books[at].name)
    }

    /// Whether the node still passes the rules, other than devices, by which a snapshot chose it.
    pub fn still_accepts(&self, applicant: &Applicant, node: &str, purpose: Purpose) -> bool {
        self.book(node).is_some_and(|book| book.accepts(applicant, purpose))
    }

    /// Whether the pod's nomination still stands up to the scheduler's own rules.
    pub fn may_nominate(&self, applicant: &Applicant, node: &str) -> bool {
        self.book(node).is_some_and(|it| it.scheduler_objection(applicant).is_none() && it.advertises_all_of(applicant))
    }

    /// Why the scheduler itself would pass over a node, by the rules that we model.
    pub fn scheduler_objection(&self, applicant: &Applicant, node: &str) -> Option<&'static str> {
        self.book(node)?.scheduler_objection(applicant)
    }

    /// Expects the pod on a node, if its devices are still free there. Nothing changes if the scheduler has
    /// placed it already.
    pub fn plan_on(&mut self, applicant: &Applicant, node: &str, until: Instant) -> Result<(), Rejection> {
        if !self.is_placed(&applicant.facts.uid) {
            let grant = self.choose(applicant, node, Stage::Planned, |_| true)?;
            self.set_soft(node, Claim::new(applicant.facts.clone(), Stage::Planned, grant), until);
        }
        Ok(())
    }
}
