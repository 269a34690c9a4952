//! A digest of one node's pods, by which rules between pods pass over most nodes without visiting them.

use super::claim::Claim;
use crate::objects::{LabelDigest, PodFacts};

#[derive(Clone, Default)]
pub(super) struct Neighbours {
    /// Their labels and workloads.
    pub labels: LabelDigest,
    /// The labels that their affinity terms look for. None if they have no terms.
    sought: Option<Box<LabelDigest>>,
    /// Some term may match a pod with none of those.
    has_open_term: bool,
}

impl Neighbours {
    pub fn of(claims: &[Claim]) -> Self {
        let mut all = Self::default();
        for presence in claims.iter().map(|claim| &claim.pod.presence) {
            all.labels.extend(presence.labels.iter().chain(presence.workload));
            for term in presence.terms() {
                match term.selector.anchor() {
                    Some(labels) => all.sought.get_or_insert_default().extend(labels),
                    None => all.has_open_term = true,
                }
            }
        }
        all
    }

    pub fn may_have_terms_about(&self, pod: &PodFacts) -> bool {
        let is_sought = |sought: &LabelDigest| pod.presence.labels.iter().any(|label| sought.may_have(label));
        self.has_open_term || self.sought.as_deref().is_some_and(is_sought)
    }
}
