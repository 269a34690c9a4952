//! Which pods we may nominate.

use std::sync::Arc;

use extenders::{ledger::Applicant, objects::Pod};
use gateway_config::{Extender, Verb};

use crate::{
    scheduling::{Extenders, VolcanoCalls},
    support::keys::NOMINATION_GATE,
};

/// Pod annotations that ask Volcano's own plugins for a placement that we do not model.
const VOLCANO_RULES: [&str; 3] =
    ["volcano.sh/numa-topology-policy", "volcano.sh/revocable-zone", "volcano.sh/network-topology"];

/// The pod as an applicant, if skipping Volcano's scoring overrides nothing that its owner asked for.
pub fn nominee(extenders: &Extenders, volcano: &VolcanoCalls, pod: &Arc<Pod>) -> Option<Applicant> {
    let config = &extenders.config;
    let has_a_say = |it: &Extender| (it.has_verb(Verb::Prioritize) || it.filter_reserves()) && it.concerns(pod);
    let is_plannable = config.nomination.enabled
        && volcano.follows_nominations()
        && config.is_volcanos(pod)
        && !pod.has_scheduler_only_rules()
        && !pod.metadata.annotations.keys().any(|key| VOLCANO_RULES.iter().any(|rule| key.starts_with(rule)))
        && !config.extenders.iter().any(has_a_say);
    let applicant = is_plannable.then(|| Applicant::new(pod.clone(), &extenders.hosting).ok()).flatten();
    applicant.filter(|applicant| applicant.request.is_some())
}

/// Whether our scheduling gate keeps the pod from Volcano.
pub fn awaits_nomination(pod: &Pod) -> bool {
    pod.has_scheduling_gate(NOMINATION_GATE)
}
