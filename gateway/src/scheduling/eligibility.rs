//! Which pods we may nominate.

use std::sync::Arc;

use extenders::{ledger::Applicant, objects::Pod};
use gateway_config::{Extender, Protocol, Verb};

use super::{
    callers_seen::VolcanoCalls,
    extenders::{Extenders, RemoteExtender},
};

/// Pod annotations that ask Volcano's own plugins for a placement that we do not model.
const VOLCANO_RULES: [&str; 3] =
    ["volcano.sh/numa-topology-policy", "volcano.sh/revocable-zone", "volcano.sh/network-topology"];

#[derive(Clone, Copy, PartialEq)]
pub enum Occasion {
    /// Before Volcano has tried the pod. A nomination skips its scoring, so it must override nothing that we cannot see.
    Ahead,
    /// Volcano's own choice had no room, and it may never make a better one.
    AfterRefusal,
}

/// The pod as an applicant, if it may be nominated.
pub fn nominable(
    extenders: &Extenders,
    volcano: &VolcanoCalls,
    pod: &Arc<Pod>,
    occasion: Occasion,
) -> Option<Applicant> {
    let config = &extenders.config;
    if !config.nomination.enabled || !volcano.follows_nominations() || pod.flaw.is_some() {
        return None;
    }
    if occasion == Occasion::AfterRefusal {
        return Applicant::new(pod.clone(), &extenders.hosting).ok();
    }
    let must_see_all = |it: &Extender| it.filter_reserves() || it.has_verb(Verb::Prioritize) && !speaks_kube(it);
    let is_plannable = config.is_volcanos(pod)
        && !pod.has_unmodelled_rules()
        && !pod.metadata.annotations.keys().any(|key| VOLCANO_RULES.iter().any(|rule| key.starts_with(rule)))
        && !config.extenders.iter().any(|it| must_see_all(it) && it.concerns(pod));
    let applicant = is_plannable.then(|| Applicant::new(pod.clone(), &extenders.hosting).ok()).flatten();
    applicant.filter(|it| it.request.is_some() || config.is_managed(pod) && is_scored_by_remote(extenders, pod))
}

/// The remotes that have a say in the pod's plan.
pub fn advisers<'a>(
    extenders: &'a Extenders,
    pod: &'a Pod,
    occasion: Occasion,
) -> impl Iterator<Item = &'a Arc<RemoteExtender>> {
    // One of Volcano's dialect takes a call for each node, so it is left to Volcano's predicate for as long as that works.
    let may_be_asked =
        move |it: &Extender| !it.filter_reserves() && (speaks_kube(it) || occasion == Occasion::AfterRefusal);
    extenders
        .remotes
        .iter()
        .filter(move |it| it.config.judges_nodes() && may_be_asked(&it.config) && it.config.concerns(pod))
}

pub(super) fn is_scored_by_remote(extenders: &Extenders, pod: &Pod) -> bool {
    advisers(extenders, pod, Occasion::Ahead).any(|remote| remote.config.has_verb(Verb::Prioritize))
}

fn speaks_kube(extender: &Extender) -> bool {
    extender.remote().is_some_and(|remote| remote.protocol == Protocol::Kube)
}
