//! Choosing a node across the whole cluster, as far as we model the scheduler's own rules.

use std::time::Instant;

use super::{
    Applicant, Ledger, Rejection, Stage,
    book::{Claim, NodeBook},
    scoring::Merit,
};
use crate::{
    kind::{DeviceKind, VENDOR_GPUS},
    objects::Text,
};

impl Ledger {
    /// The best node once every claim and plan is counted. The first of equals wins.
    pub fn best_node(&self, applicant: &Applicant) -> Option<&Text> {
        self.best_among(applicant, |_| true)
    }

    /// The same among the nodes that Volcano would accept, which must advertise all that the pod requests.
    pub fn node_to_nominate(&self, applicant: &Applicant) -> Option<&Text> {
        self.best_among(applicant, |book| book.lacks(applicant, |_| true).is_none())
    }

    /// Whether the pod's nomination still stands up to the scheduler's own rules.
    pub fn may_nominate(&self, applicant: &Applicant, node: &str) -> bool {
        self.scheduler_objection(applicant, node).is_none()
            && self.book(node).is_some_and(|book| book.lacks(applicant, |_| true).is_none())
    }

    /// Whether filter would pass some node that the scheduler could offer. Plans do not count.
    pub fn fits_somewhere(&self, applicant: &Applicant) -> bool {
        let names = || self.nodes().map(|node| node.metadata.name.as_str());
        let mut verdicts = names().zip(self.check(applicant, names()));
        verdicts.any(|(node, verdict)| verdict.is_ok() && self.scheduler_objection(applicant, node).is_none())
    }

    fn best_among(&self, applicant: &Applicant, is_possible: impl Fn(&NodeBook) -> bool) -> Option<&Text> {
        let judge = self.judge(applicant);
        let mut best: Option<(Merit, &NodeBook)> = None;
        for book in self.books.iter().filter(|book| book.spare.covers(applicant.facts.load)) {
            let Some(merit) = judge.merit(book) else { continue };
            // The scheduler's rules cost more than a score, so only a new best is put to them.
            if best.is_none_or(|(best, _)| merit > best) && is_possible(book) && book.suits(applicant) {
                best = Some((merit, book));
            }
        }
        best.map(|(_, book)| &book.name)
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
        // The gateway publishes the other names, but only the vendor's plugin does these.
        let is_unadvertised = || book.lacks(applicant, |name| VENDOR_GPUS.contains(&name)).is_some();
        book.objection(applicant, |effect| effect != "PreferNoSchedule")
            .or_else(|| is_unadvertised().then_some("the node does not advertise the GPU resource that the pod names"))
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

    /// A resource that `is_checked`, which the pod requests and the Node has none of.
    fn lacks<'a>(&self, applicant: &'a Applicant, is_checked: impl Fn(&str) -> bool) -> Option<&'a Text> {
        self.node.as_ref()?;
        let mut names = applicant.facts.extended.iter().map(|(name, _)| name);
        names.find(|name| is_checked(name) && self.advertised(name) <= Some(0))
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
