//! The calls made about the measured pods, and the checks on the answers.

use std::collections::BTreeSet;

use harness::prelude::*;

use crate::client::Call;
use crate::demand::Demand;
use crate::fleet::Fleet;
use crate::recorded::RECORDED;

pub fn kube_body(pod: &Value, fleet: Fleet) -> String {
    json!({"Pod": pod, "Nodes": null, "NodeNames": fleet.names()}).to_string()
}

/// A kube-scheduler call about every node, each time for a pod that the server has not seen.
pub fn kube_call(path: &str, demand: Demand, fleet: Fleet, check: impl Fn(&Value) + 'static) -> Call {
    let pod = demand.pending_pod();
    Call::new(path, &kube_body(&pod, fleet), check).renewing(text(&pod["metadata"]["uid"]))
}

pub fn filter(demand: Demand, fleet: Fleet) -> Call {
    kube_call("/kube/filter", demand, fleet, passes_exactly(fleet.fitting(demand)))
}

/// Always for the same UID. The gateway expects each pod on its best node, so new pods would fill the cluster.
pub fn prioritize(demand: Demand, fleet: Fleet) -> Call {
    let fitting = BTreeSet::from_iter(fleet.fitting(demand));
    Call::new("/kube/prioritize", &kube_body(&demand.pending_pod(), fleet), move |answer| {
        assert_eq!(items(answer).len(), fleet.nodes, "every node has a score");
        let best: Vec<_> = items(answer).iter().filter(|entry| entry["Score"] == 10).collect();
        let have_room = best.iter().all(|entry| fitting.contains(text(&entry["Host"])));
        assert!(!best.is_empty() && have_room, "the best nodes for {} must have room", demand.name);
    })
}

pub fn survivors(answer: &Value) -> Vec<&str> {
    items(&answer["NodeNames"]).iter().map(text).collect()
}

/// A check on a filter's answer.
pub fn passes_exactly(expected: Vec<String>) -> impl Fn(&Value) {
    assert!(!expected.is_empty(), "a refusal of every node is no test of speed");
    move |answer| {
        let passed = survivors(answer);
        assert!(
            passed == expected,
            "{} nodes passed, not {}: {:.600}",
            passed.len(),
            expected.len(),
            answer.to_string()
        );
    }
}

/// The recorded NodeInfo, with its ten pods, under another name.
pub fn node_info(node: &str) -> String {
    RECORDED["node"].to_string().replace("node-10", node)
}

/// The recorded TaskInfo, for a pod of this demand.
pub fn task_info(demand: Demand) -> Value {
    let mut task = RECORDED["task"].clone();
    task["Pod"] = demand.pending_pod();
    task
}
