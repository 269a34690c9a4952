//! Volcano offers every running task as a victim, and then keeps those that all plugins of a tier chose.
//! We choose one small set, so a pod in it that another plugin protects would spoil the whole.

use extenders::objects::{Pod, PodFacts};
use foldhash::HashMap;
use gateway_config::Verb;

use super::request::Task;
use crate::{dispatch::Call, wire::read_pod};

/// The evictees that the conformance, priority and gang plugins let go.
pub fn open_to_eviction<'a, 'b>(call: &Call, verb: Verb, evictees: &'a [Task<'b>]) -> Vec<&'a Task<'b>> {
    let with_pod = |task: &'a Task<'b>| (task, read_pod(task.pod).unwrap_or_default());
    let mut open: Vec<(&Task, Pod)> = evictees.iter().map(with_pod).filter(|(_, pod)| !is_critical(pod)).collect();
    if verb == Verb::Preemptable {
        open.retain(|(_, pod)| pod.spec.priority <= call.applicant.facts.priority);
        return open.into_iter().map(|(task, _)| task).collect();
    }

    // Volcano reclaims what gangs have above their minimum, and turns to the rest only if there is none.
    let facts: Vec<PodFacts> = open.iter().map(|(_, pod)| PodFacts::of(pod)).collect();
    let ledger = call.gateway.ledger.read();
    let mut surplus = HashMap::default();
    let is_surplus = |pod: &PodFacts| {
        let left = surplus.entry(pod.group.clone()).or_insert_with(|| ledger.surplus_of_group(pod));
        std::mem::replace(left, left.saturating_sub(1)) > 0
    };
    let spare: Vec<bool> = facts.iter().map(is_surplus).collect();
    let has_spare = spare.contains(&true);
    open.into_iter().zip(spare).filter(|(_, is_spare)| *is_spare || !has_spare).map(|((task, _), _)| task).collect()
}

fn is_critical(pod: &Pod) -> bool {
    pod.metadata.namespace == "kube-system"
        || matches!(pod.spec.priority_class_name.as_str(), "system-cluster-critical" | "system-node-critical")
}
