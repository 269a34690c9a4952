//! Making and dropping claims.

use std::{sync::Arc, time::Instant};

use super::{
    Applicant, Ledger, NodeIndex, PodEntry, Rejection, Stage,
    book::{Claim, NodeBook},
    devices::on_unknown_node,
};
use crate::{allocation::Grant, objects::Text};

pub(super) struct SoftClaim {
    pub node: NodeIndex,
    until: Instant,
}

/// A pod that Volcano's session counts on a node, beyond those that simply run there.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SessionTask {
    /// Allocated, or on its way to the API server.
    Placed,
    /// Waiting for leaving pods to go.
    Pipelined,
    Leaving,
}

impl Ledger {
    /// What `commit` would grant, changing nothing.
    pub fn preview(&self, applicant: &Applicant, node: &str) -> Result<Option<Grant>, Rejection> {
        self.choose(applicant, node, Stage::Committing, |_| true)
    }

    /// Rechecks against everything firm and grants the devices. A repeat gets the same grant.
    ///
    /// A committing claim on another node is replaced, so the caller must first make sure that its
    /// Binding can no longer land.
    pub fn commit(&mut self, applicant: &Applicant, node: &str) -> Result<Option<Grant>, Rejection> {
        let grant = self.preview(applicant, node)?;
        let facts = &applicant.facts;
        let entry = self.pods.entry(facts.uid.clone());
        let entry = entry.or_insert_with(|| PodEntry { facts: facts.clone(), firm: None, bound: false, is_pod: false });
        if !entry.bound {
            self.drop_soft(&facts.uid);
            self.set_firm(node, Claim::new(facts.clone(), Stage::Committing, grant.clone()));
        }
        Ok(grant)
    }

    /// Frees a committing claim. A bound pod keeps its devices.
    pub fn release(&mut self, uid: &str) {
        let Some(entry) = self.pods.get_mut(uid).filter(|entry| !entry.bound) else { return };
        if let Some(index) = entry.firm.take() {
            self.edit(index, |book| book.drop_claim(uid));
            self.openings += 1;
        }
    }

    /// Counts a placement that the scheduler has made but not committed.
    pub fn hold(
        &mut self,
        applicant: &Applicant,
        node: &str,
        task: SessionTask,
        until: Instant,
    ) -> Result<(), Rejection> {
        let waits = task == SessionTask::Pipelined;
        let grant = self.choose(applicant, node, Stage::Tentative, |claim| !(waits && claim.is_leaving()))?;
        self.set_soft(node, Claim::new(applicant.facts.clone(), Stage::Tentative, grant), until);
        Ok(())
    }

    /// Each tentative claim that has devices: the pod, its node and the grant.
    pub fn tentative_grants(&self) -> impl Iterator<Item = (&Arc<str>, &Text, &Grant)> {
        self.soft.iter().filter_map(|(uid, soft)| {
            let book = &self.books[soft.node as usize];
            let claim = book.claim(uid).filter(|claim| claim.stage == Stage::Tentative)?;
            Some((uid, &book.name, claim.grant.as_ref()?))
        })
    }

    /// Takes over a tentative claim from another replica. Commit rechecks its devices, as it does any other's.
    pub fn inherit(&mut self, uid: &str, node: &str, grant: Grant, until: Instant) {
        if let Some(facts) = self.facts(uid).cloned() {
            self.set_soft(node, Claim::new(facts, Stage::Tentative, Some(grant)), until);
        }
    }

    pub fn drop_soft(&mut self, uid: &str) {
        self.openings += u64::from(self.soft_stage(uid) == Some(Stage::Tentative));
        if let Some(soft) = self.soft.remove(uid) {
            self.edit(soft.node, |book| book.drop_claim(uid));
        }
    }

    /// Drops the pod's soft claim only if it is at this stage.
    pub fn drop_soft_at(&mut self, uid: &str, stage: Stage) {
        if self.soft_stage(uid) == Some(stage) {
            self.drop_soft(uid);
        }
    }

    pub fn expire_soft(&mut self, now: Instant) {
        let expired: Vec<Arc<str>> =
            self.soft.iter().filter(|(_, soft)| soft.until <= now).map(|(uid, _)| uid.clone()).collect();
        expired.iter().for_each(|uid| self.drop_soft(uid));
    }

    /// Forgets all that only a leader knows. The next leader fences those Bindings.
    pub fn drop_unbound_claims(&mut self) {
        for uid in self.soft.keys().cloned().collect::<Vec<_>>() {
            self.drop_soft(&uid);
        }
        let committing = self.pods.iter().filter(|(_, entry)| entry.firm.is_some() && !entry.bound);
        for uid in committing.map(|(uid, _)| uid.clone()).collect::<Vec<_>>() {
            self.release(&uid);
        }
    }

    pub fn set_evicting(&mut self, uid: &str, evicting: bool) {
        let Some(index) = self.pods.get(uid).and_then(|entry| entry.firm) else { return };
        let claims = &mut self.books[index as usize].claims;
        claims.iter_mut().filter(|claim| &*claim.pod.uid == uid).for_each(|claim| claim.evicting = evicting);
    }

    /// Aligns a node with Volcano's own view of it: tentative claims that it no longer lists are
    /// dropped, and placements that we have not heard of are read with `applicant_at` and held.
    pub fn reconcile(
        &mut self,
        node: &str,
        tasks: &[(&str, SessionTask)],
        until: Instant,
        applicant_at: impl Fn(usize) -> Option<Applicant>,
    ) {
        let Some(&index) = self.book_of.get(node) else { return };
        let listed_as = |uid: &str| tasks.iter().find(|(listed, _)| *listed == uid).map(|(_, task)| *task);
        let mut discarded = Vec::new();
        for claim in &mut self.books[index as usize].claims {
            let task = listed_as(&claim.pod.uid);
            claim.evicting = task == Some(SessionTask::Leaving);
            if claim.stage == Stage::Tentative && task.is_none() {
                discarded.push(claim.pod.uid.clone());
            }
        }
        discarded.iter().for_each(|uid| self.drop_soft(uid));

        for (at, &(uid, task)) in tasks.iter().enumerate().filter(|(_, (_, task))| *task != SessionTask::Leaving) {
            let is_counted =
                self.book(node).and_then(|book| book.claim(uid)).is_some_and(|claim| claim.stage > Stage::Planned);
            if is_counted {
                if let Some(soft) = self.soft.get_mut(uid) {
                    soft.until = until;
                }
            } else if let Some(applicant) = applicant_at(at) {
                // One that does not fit holds nothing here, and commit will refuse it.
                self.hold(&applicant, node, task, until).ok();
            }
        }
    }

    /// Whether Volcano would make the pod wait for leaving pods, whose devices would then suffice.
    pub fn fits_once_vacated(&self, applicant: &Applicant, node: &str) -> bool {
        let (Some(book), Some(request)) = (self.book(node), &applicant.request) else { return false };
        let present = applicant.others_from(Stage::Tentative);
        book.claims.iter().any(Claim::is_leaving)
            && !book.totals_fit(&applicant.facts, present)
            && book.devices(|claim| present(claim) && !claim.is_leaving()).fits(request).is_ok()
    }

    /// Chooses devices that are free of every claim from `firmness` up, and of softer ones if possible.
    pub(super) fn choose(
        &self,
        applicant: &Applicant,
        node: &str,
        firmness: Stage,
        stays: impl Fn(&Claim) -> bool,
    ) -> Result<Option<Grant>, Rejection> {
        let Some(request) = &applicant.request else { return Ok(None) };
        let Some(book) = self.book(node) else { return on_unknown_node(request).map(|()| None) };
        let devices_from = |stage| book.devices(|claim| applicant.others_from(stage)(claim) && stays(claim));

        let required = devices_from(firmness);
        let Some((pool, request)) = required.serving(request)? else { return Ok(None) };
        if let Some(earlier) = earlier_grant(book, applicant).filter(|grant| pool.admits(request, grant)) {
            return Ok(Some(earlier.clone()));
        }
        let judge = self.judge(applicant);
        let is_present = |stage: &Stage| {
            book.claims.iter().any(|claim| claim.stage == *stage && claim.pod.uid != applicant.facts.uid)
        };
        let around_softer_claims = |stage| {
            let grant = judge.allocate(book, devices_from(stage).open_pool()?, request).ok()?;
            pool.admits(request, &grant).then_some(grant)
        };
        let softer = [Stage::Planned, Stage::Tentative].into_iter().filter(|stage| *stage < firmness);
        let grant = softer.filter(is_present).find_map(around_softer_claims);
        grant.map_or_else(|| judge.allocate(book, pool, request), Ok).map(Some).map_err(Rejection::Devices)
    }

    pub(super) fn set_firm(&mut self, node: &str, claim: Claim) {
        let index = self.open_book(node);
        let uid = claim.pod.uid.clone();
        let bound = claim.stage == Stage::Bound;
        self.edit(index, |book| book.put_claim(claim));
        let Some(entry) = self.pods.get_mut(&uid) else { return };
        entry.bound = bound;
        if let Some(former) = entry.firm.replace(index).filter(|former| *former != index) {
            self.edit(former, |book| book.drop_claim(&uid));
            self.openings += 1;
        }
    }

    pub(super) fn set_soft(&mut self, node: &str, claim: Claim, until: Instant) {
        let uid = claim.pod.uid.clone();
        self.drop_soft(&uid);
        let Some(&index) = self.book_of.get(node) else { return };
        if self.pods.get(&uid).is_some_and(|entry| entry.bound || entry.firm == Some(index)) {
            return;
        }
        self.edit(index, |book| book.put_claim(claim));
        self.soft.insert(uid, SoftClaim { node: index, until });
    }

    fn soft_stage(&self, uid: &str) -> Option<Stage> {
        Some(self.books[self.soft.get(uid)?.node as usize].claim(uid)?.stage)
    }
}

/// A grant chosen for a caller's copy of the pod is reused only if the real pod asks for the same.
fn earlier_grant<'a>(book: &'a NodeBook, applicant: &Applicant) -> Option<&'a Grant> {
    let claim = book.claim(&applicant.facts.uid).filter(|claim| claim.pod.extended == applicant.facts.extended)?;
    claim.grant.as_ref()
}
