//! Choosing a node across the whole cluster, as far as we model the scheduler's own rules.

use std::time::Instant;

use super::{
    Applicant, Ledger, Rejection, Stage,
    book::{Claim, NodeBook},
    scoring::Merit,
};
use crate::{kind::DeviceKind, objects::Text};

impl Ledger {
    /// The best node once every claim and plan is counted. The first of equals wins.
    pub fn best_node(&self, applicant: &Applicant) -> Option<&Text> {
        let judge = self.judge(applicant);
        let mut best: Option<(Merit, &NodeBook)> = None;
        for book in self.books.iter().filter(|book| book.spare.covers(applicant.facts.load)) {
            let Some(merit) = judge.merit(book) else { continue };
            // The scheduler's rules cost more than a score, so only a new best is put to them.
            if best.is_none_or(|(best, _)| merit > best) && book.suits(applicant) {
                best = Some((merit, book));
            }
        }
        best.map(|(_, book)| &book.name)
    }

    /// Plans all of the pods or none, and returns their nodes in order.
    pub fn plan_all(&mut self, applicants: &[Applicant], until: Instant) -> Option<Vec<Text>> {
        let drop_plans = |ledger: &mut Self| {
            applicants.iter().for_each(|applicant| ledger.drop_soft_at(&applicant.facts.uid, Stage::Planned));
        };
        drop_plans(self);
        let plan_one = |applicant| {
            let node = self.best_node(applicant)?.clone();
            self.plan_on(applicant, &node, until).ok().map(|()| node)
        };
        let nodes: Option<Vec<Text>> = applicants.iter().map(plan_one).collect();
        if nodes.is_none() {
            drop_plans(self);
        }
        nodes
    }

    /// Expects the pod on a node. Nothing changes if the scheduler has placed it already.
    pub fn plan_on(&mut self, applicant: &Applicant, node: &str, until: Instant) -> Result<(), Rejection> {
        if self.claim_of(&applicant.facts.uid).is_some_and(|(_, stage, _)| stage > Stage::Planned) {
            return Ok(());
        }
        let grant = self.choose(applicant, node, Stage::Planned, |_| true)?;
        self.set_soft(node, Claim::new(applicant.facts.clone(), Stage::Planned, grant), until);
        Ok(())
    }

    /// Why the scheduler itself would pass over a node, by the rules that we model.
    pub fn scheduler_objection(&self, applicant: &Applicant, node: &str) -> Option<&'static str> {
        let book = self.book(node)?;
        let is_full = || !book.spare_after(applicant.others_from(Stage::Tentative)).covers(applicant.facts.load);
        book.objection(applicant, |effect| effect != "PreferNoSchedule")
            .or_else(|| is_full().then_some("too little CPU, memory or pod slots"))
    }
}

impl NodeBook {
    /// A plan also keeps off nodes that ask to be avoided, since it bypasses the scheduler's scoring.
    fn suits(&self, applicant: &Applicant) -> bool {
        let Some(node) = &self.node else { return false };
        let is_listed_in_device = |name: &str| self.inventory.is_some() && DeviceKind::of_resource(name).is_some();
        let is_offered =
            |(name, _): &(Text, i64)| is_listed_in_device(name) || node.status.allocatable.get(name).is_some();
        self.objection(applicant, |_| true).is_none()
            && applicant.facts.extended.iter().all(is_offered)
            && self.totals_fit(&applicant.facts, applicant.others_from(Stage::Planned))
    }

    fn objection(&self, applicant: &Applicant, repels: impl Fn(&str) -> bool) -> Option<&'static str> {
        let (node, pod) = (self.node.as_ref()?, &applicant.pod);
        if node.spec.unschedulable {
            Some("the node is cordoned")
        } else if !pod.selects(node) {
            Some("the pod's node selector or affinity does not match")
        } else if node.spec.taints.iter().any(|taint| repels(&taint.effect) && !pod.tolerates(taint)) {
            Some("the pod does not tolerate a taint")
        } else {
            None
        }
    }
}
