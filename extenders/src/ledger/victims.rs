//! Turns a scheduler's eviction candidates into a set that frees room on the same devices.

use std::sync::Arc;

use super::{
    applicant::Applicant,
    book::NodeBook,
    claim::{Claim, Stage},
    state::Ledger,
};
use crate::allocate::{Candidate, choose_victims};

/// What the scheduler will do with our answer.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Evictor {
    /// Volcano evicts from the answer only until the node's totals suffice.
    UntilTotalsFit,
    /// kube-scheduler evicts the whole answer, which may name pods that it did not propose.
    All { may_substitute: bool },
}

impl Ledger {
    /// The UIDs to evict from a node: empty if no set helps, None if devices are not the obstacle.
    pub fn victims(
        &self,
        applicant: &Applicant,
        node: &str,
        proposed: &[&str],
        evictor: Evictor,
    ) -> Option<Vec<Arc<str>>> {
        let request = applicant.request.as_ref()?;
        let book = self.book(node)?;
        let is_proposed = |claim: &Claim| proposed.contains(&&*claim.pod.uid);
        let is_present = |claim: &Claim| applicant.others_from(Stage::Tentative)(claim) && !claim.is_leaving();
        let evicts_all = evictor != Evictor::UntilTotalsFit;
        if book.devices(|claim| is_present(claim) && !(evicts_all && is_proposed(claim))).fits(request).is_ok() {
            return None;
        }

        let may_substitute = evictor == Evictor::All { may_substitute: true };
        let may_go = |claim: &&Claim| {
            is_present(claim)
                && (is_proposed(claim)
                    || may_substitute && claim.stage == Stage::Bound && claim.pod.priority < applicant.facts.priority)
        };
        let mut evictable: Vec<&Claim> = book.claims.iter().filter(may_go).collect();
        // Among equals the scheduler's order decides: Volcano's queue plugins let the first ones go.
        let position = |claim: &Claim| proposed.iter().position(|uid| *uid == &*claim.pod.uid).unwrap_or(usize::MAX);
        evictable.sort_by_cached_key(|claim| (claim.pod.priority, position(claim), claim.pod.uid.clone()));
        let (holders, candidates): (Vec<&Claim>, Vec<Candidate>) = evictable
            .iter()
            .filter_map(|claim| {
                Some((*claim, Candidate { priority: claim.pod.priority, grant: claim.grant.as_ref()? }))
            })
            .unzip();
        let search = Search {
            book,
            applicant,
            is_present: &is_present,
            evictor,
            // kube-scheduler may want these gone for ports or affinity, which we cannot see.
            fixed: evictable
                .iter()
                .copied()
                .filter(|claim| evicts_all && is_proposed(claim) && claim.grant.is_none())
                .collect(),
            evictable: &evictable,
        };

        let base = book.devices(|claim| is_present(claim) && !contains(&holders, claim));
        let Ok(Some((base, request))) = base.serving(request) else { return Some(Vec::new()) };
        let complete = |chosen: &[usize]| search.complete(&chosen.iter().map(|&at| holders[at]).collect::<Vec<_>>());
        let victims = choose_victims(base, request, &candidates, |chosen| complete(chosen).is_some());
        let victims = victims.and_then(|chosen| complete(&chosen)).unwrap_or_default();
        Some(victims.into_iter().map(|claim| claim.pod.uid.clone()).collect())
    }
}

struct Search<'a> {
    book: &'a NodeBook,
    applicant: &'a Applicant,
    is_present: &'a dyn Fn(&Claim) -> bool,
    evictor: Evictor,
    fixed: Vec<&'a Claim>,
    /// Lowest priority first.
    evictable: &'a [&'a Claim],
}

impl<'a> Search<'a> {
    /// Adds what the node's totals still need. None if they cannot be met, or if Volcano could stop
    /// before the last device victim, which would kill pods and free no device.
    fn complete(&self, for_devices: &[&'a Claim]) -> Option<Vec<&'a Claim>> {
        let mut victims = [for_devices, &self.fixed].concat();
        let needed = victims.len();
        let mut extras = self.evictable.iter();
        while !self.totals_fit(&victims, None) {
            victims.push(extras.find(|claim| !contains(&victims, claim))?);
        }
        for at in (needed..victims.len()).rev() {
            if self.totals_fit(&victims, Some(victims[at])) {
                victims.remove(at);
            }
        }
        let may_stop_early = self.evictor == Evictor::UntilTotalsFit
            && for_devices.iter().any(|spared| self.totals_fit(&victims, Some(spared)));
        (!may_stop_early).then_some(victims)
    }

    fn totals_fit(&self, victims: &[&Claim], spared: Option<&Claim>) -> bool {
        let goes = |claim: &Claim| contains(victims, claim) && !contains(spared.as_slice(), claim);
        self.book.totals_fit(&self.applicant.facts, |claim| (self.is_present)(claim) && !goes(claim))
    }
}

fn contains(claims: &[&Claim], claim: &Claim) -> bool {
    claims.iter().any(|listed| std::ptr::eq(*listed, claim))
}
