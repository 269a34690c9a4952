//! Making and dropping claims.

use std::{sync::Arc, time::Instant};

use super::{
    applicant::Applicant,
    book::NodeIndex,
    change::Change,
    claim::{Claim, Stage},
    devices::on_unknown_node,
    rejection::Rejection,
    state::{Ledger, PodEntry, SoftClaim},
};
use crate::{model::Grant, objects::Text};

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
            self.set_firm(node, Claim::new(facts.clone(), Stage::Committing, grant.clone()));
        }
        Ok(grant)
    }

    /// Frees a committing claim. A bound pod keeps its devices.
    pub fn release(&mut self, uid: &str) {
        let Some(entry) = self.pods.get_mut(uid).filter(|entry| !entry.bound) else { return };
        if let Some(index) = entry.firm.take() {
            self.drop_claim(index, uid);
            self.note(|| Change::PendingPod(uid.into()));
        }
    }

    /// Counts a placement that the scheduler has made but not committed.
    pub fn assume(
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
        if let Some((uid, soft)) = self.soft.remove_entry(uid) {
            self.drop_claim(soft.node, &uid);
            self.note(|| Change::PendingPod(uid));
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
        let lapsed: Vec<_> = self.evictions.extract_if(|_, until| *until <= now).collect();
        lapsed.iter().for_each(|(uid, _)| self.set_evicting(uid, None));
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

    /// None takes the mark off.
    pub fn set_evicting(&mut self, uid: &str, until: Option<Instant>) {
        let evicting = until.is_some();
        match until {
            Some(until) => self.evictions.insert(uid.into(), until),
            None => self.evictions.remove(uid),
        };
        if let Some(index) = self.pods.get(uid).and_then(|entry| entry.firm) {
            self.mark_evicting(index, |claim| if &*claim.pod.uid == uid { evicting } else { claim.evicting });
        }
    }

    /// No pool depends on the mark, so the node is not worked out again.
    fn mark_evicting(&mut self, index: NodeIndex, is_evicting: impl Fn(&Claim) -> bool) {
        let book = &mut self.books[index as usize];
        if book.claims.iter().any(|claim| claim.evicting != is_evicting(claim)) {
            Arc::make_mut(book).claims.iter_mut().for_each(|claim| claim.evicting = is_evicting(claim));
        }
    }

    /// Aligns a node with Volcano's own view of it: tentative claims that it no longer lists are
    /// dropped, and placements that we have not heard of are read with `applicant_at` and assumed.
    pub fn align_with_session(
        &mut self,
        node: &str,
        tasks: &[(&str, SessionTask)],
        until: Instant,
        applicant_at: impl Fn(usize) -> Option<Applicant>,
    ) {
        let Some(&index) = self.book_of.get(node) else { return };
        let listed_as = |uid: &str| tasks.iter().find(|(listed, _)| *listed == uid).map(|(_, task)| *task);
        self.mark_evicting(index, |claim| listed_as(&claim.pod.uid) == Some(SessionTask::Leaving));
        let tentative = self.books[index as usize].claims.iter().filter(|claim| claim.stage == Stage::Tentative);
        let discarded: Vec<_> = tentative.map(|it| it.pod.uid.clone()).filter(|uid| listed_as(uid).is_none()).collect();
        discarded.iter().for_each(|uid| self.drop_soft(uid));

        for (at, &(uid, task)) in tasks.iter().enumerate().filter(|(_, (_, task))| *task != SessionTask::Leaving) {
            let is_counted =
                self.book(node).and_then(|book| book.claim(uid)).is_some_and(|claim| claim.stage > Stage::Planned);
            if is_counted {
                if let Some(soft) = self.soft.get_mut(uid) {
                    soft.until = until;
                }
            } else if let Some(applicant) = applicant_at(at) {
                // One that does not fit claims nothing here, and commit will refuse it.
                self.assume(&applicant, node, task, until).ok();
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

    pub(super) fn choose(
        &self,
        applicant: &Applicant,
        node: &str,
        firmness: Stage,
        stays: impl Fn(&Claim) -> bool,
    ) -> Result<Option<Grant>, Rejection> {
        match self.book(node) {
            Some(book) => self.judge(applicant).choose(book, firmness, stays),
            None => applicant.request.iter().try_for_each(on_unknown_node).map(|()| None),
        }
    }

    /// It replaces the pod's soft claim too.
    pub(super) fn set_firm(&mut self, node: &str, claim: Claim) {
        let index = self.open_book(node);
        let (uid, bound) = (claim.pod.uid.clone(), claim.stage == Stage::Bound);
        self.end_soft_for(index, &uid);
        self.put_claim(index, claim);
        let Some(entry) = self.pods.get_mut(&uid) else { return };
        entry.bound = bound;
        if let Some(former) = entry.firm.replace(index).filter(|former| *former != index) {
            self.drop_claim(former, &uid);
        }
    }

    pub(super) fn set_soft(&mut self, node: &str, claim: Claim, until: Instant) {
        let uid = claim.pod.uid.clone();
        let is_free_on = |index: &NodeIndex| self.pods.get(&uid).is_none_or(|it| !it.bound && it.firm != Some(*index));
        let Some(index) = self.book_of.get(node).copied().filter(is_free_on) else { return self.drop_soft(&uid) };
        self.end_soft_for(index, &uid);
        self.put_claim(index, claim);
        self.soft.insert(uid, SoftClaim { node: index, until });
    }

    /// A soft claim on the node itself is left for the next claim to replace, since that frees no room.
    fn end_soft_for(&mut self, index: NodeIndex, uid: &str) {
        if let Some(soft) = self.soft.remove(uid).filter(|soft| soft.node != index) {
            self.drop_claim(soft.node, uid);
        }
    }

    fn put_claim(&mut self, index: NodeIndex, claim: Claim) {
        let known = self.books[index as usize].claim(&claim.pod.uid);
        if known == Some(&claim) {
            return;
        }
        let frees_room = known.is_some_and(|known| {
            (&known.grant, known.pod.load, &known.unaccounted) != (&claim.grant, claim.pod.load, &claim.unaccounted)
        });
        let consumed = claim.consumed_reservation();
        self.edit(index, |book| book.put_claim(claim));
        consumed.into_iter().for_each(|name| self.note(|| Change::Reservation(name)));
        if frees_room {
            self.note_opening(index);
        }
    }

    pub(super) fn drop_claim(&mut self, index: NodeIndex, uid: &str) {
        let consumed = self.books[index as usize].claim(uid).and_then(Claim::consumed_reservation);
        self.edit(index, |book| book.drop_claim(uid));
        consumed.into_iter().for_each(|name| self.note(|| Change::Reservation(name)));
        self.note_opening(index);
    }

    fn soft_stage(&self, uid: &str) -> Option<Stage> {
        Some(self.books[self.soft.get(uid)?.node as usize].claim(uid)?.stage)
    }
}
