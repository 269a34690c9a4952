//! Volcano offers every running task as a victim, and then keeps those that all plugins of a tier chose.
//! We choose one small set, so a pod in it that another plugin protects would spoil the whole.

use extenders::objects::{Pod, PodFacts};
use foldhash::HashMap;
use gateway_config::Verb;

use super::call::Call;

/// For each evictee, whether the conformance, priority and gang plugins would let it go.
pub fn open_to_eviction(call: &Call, verb: Verb, evictees: &[Pod]) -> Vec<bool> {
    if verb == Verb::Preemptable {
        return evictees
            .iter()
            .map(|pod| !is_critical(pod) && pod.spec.priority <= call.applicant.facts.priority)
            .collect();
    }
    // Volcano reclaims what gangs have above their minimum, and turns to the rest only if there is none.
    let facts: Vec<Option<PodFacts>> =
        evictees.iter().map(|pod| (!is_critical(pod)).then(|| PodFacts::of(pod))).collect();
    let ledger = call.ledger.read();
    let mut surplus = HashMap::default();
    let mut is_surplus = |pod: &PodFacts| {
        let left = surplus.entry(pod.group.clone()).or_insert_with(|| ledger.surplus_of_group(pod));
        std::mem::replace(left, left.saturating_sub(1)) > 0
    };
    let spare: Vec<bool> = facts.iter().map(|pod| pod.as_ref().is_some_and(&mut is_surplus)).collect();
    if spare.contains(&true) { spare } else { facts.iter().map(Option::is_some).collect() }
}

fn is_critical(pod: &Pod) -> bool {
    pod.metadata.namespace == "kube-system"
        || matches!(pod.spec.priority_class_name.as_str(), "system-cluster-critical" | "system-node-critical")
}
