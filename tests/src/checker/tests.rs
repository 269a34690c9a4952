use serde_json::{Value, json};

use super::rules::violations;
use crate::objects::{ALLOCATED, CORE, HOSTED_FPGA, MEMORY, NVIDIA, Pod, RATIO, RDMA, SHARED, machine, pod};

fn judge(pods: impl IntoIterator<Item = Pod>) -> Vec<String> {
    judge_on(&machine("node", 2).nics(1, 2).fpgas(1).device(), pods)
}

fn judge_on(device: &Value, pods: impl IntoIterator<Item = Pod>) -> Vec<String> {
    let pods: Vec<Value> = pods.into_iter().map(Value::from).collect();
    violations("node", device, &pods.iter().collect::<Vec<_>>())
}

#[track_caller]
fn assert_finds(found: Vec<String>, words: &str) {
    assert!(found.iter().any(|violation| violation.contains(words)), "no {words:?} in {found:?}");
}

/// A pod that asks for `amount` of `resource` and holds just that on device 0.
fn granted(resource: &str, amount: u64) -> Pod {
    let kind = if [RDMA, HOSTED_FPGA].contains(&resource) { &resource["koordinator.sh/".len()..] } else { "gpu" };
    pod("p").asks(resource, amount).annotated(ALLOCATED, json!({kind: [{"minor": 0, "resources": {resource: amount}}]}))
}

fn with_vf(bus: &str) -> Pod {
    let entry = json!({"minor": 0, "resources": {RDMA: "1"}, "extension": {"vfs": [{"busID": bus}]}});
    pod("p").vf().annotated(ALLOCATED, json!({"rdma": [entry]}))
}

#[test]
fn a_node_filled_exactly_passes() {
    let cards = [pod("a").holding(0, 8), granted(RATIO, 50), pod("c").holding(1, 16), pod("cpu")];
    let nics = [granted(RDMA, 98), with_vf("0000:80:00.1"), with_vf("0000:80:00.2")];
    assert_eq!(judge(cards.into_iter().chain(nics)), [""; 0]);
}

#[test]
fn each_dimension_over_capacity_is_found() {
    for (resource, half) in [(CORE, 50), (RATIO, 50), (MEMORY, 8 << 30), (RDMA, 50), (HOSTED_FPGA, 50)] {
        assert_finds(judge([granted(resource, half), granted(resource, half + 1)]), &format!("{resource} is over"));
    }
}

#[test]
fn the_memory_form_that_a_pod_did_not_name_counts() {
    assert_finds(judge([granted(RATIO, 60), granted(MEMORY, 8 << 30)]), "gpu-memory is over");
}

#[test]
fn a_shared_missing_or_invented_vf_is_found() {
    assert_finds(judge([with_vf("0000:80:00.1"), with_vf("0000:80:00.1")]), "VF 0000:80:00.1 is over");
    assert_finds(judge([with_vf("0000:99:00.1")]), "capacity of 0");
    assert_finds(judge([granted(RDMA, 1).vf()]), "has none");
}

#[test]
fn a_pod_bound_without_its_allocation_is_found() {
    assert_finds(judge([pod("p").gib(1)]), "bound with 0");
    assert_finds(judge([pod("p").gib(1).annotated(ALLOCATED, "{")]), "bound with 0");
    assert_finds(judge([pod("p").asks(NVIDIA, 1)]), "bound with 0");
    assert_finds(judge([pod("p").holding(0, 1).asks(RDMA, 100)]), "rdma but is bound with 0");
    assert_finds(judge([pod("p").asks(HOSTED_FPGA, 100)]), "fpga but is bound with 0");
}

#[test]
fn an_allocation_that_does_not_match_the_request_is_found() {
    assert_finds(judge([pod("p").holding(0, 1).gib(2)]), "per card");
    assert_finds(judge([pod("p").holding(0, 2).asks(SHARED, 2)]), "2 card(s)");
    let sidecar = json!({"restartPolicy": "Always", "resources": {"requests": {MEMORY: "1Gi"}}});
    assert_finds(judge([pod("p").holding(0, 1).with(json!({"spec": {"initContainers": [sidecar]}}))]), "per card");
}

#[test]
fn an_absent_misnamed_or_unhealthy_card_is_found() {
    assert_finds(judge([pod("p").holding(2, 1)]), "does not exist");
    let misnamed = json!({"gpu": [{"minor": 0, "id": "GPU-node-1", "resources": {MEMORY: "1Gi"}}]});
    assert_finds(judge([pod("p").gib(1).annotated(ALLOCATED, misnamed)]), "does not exist");
    let mut device = machine("node", 1).device();
    device["spec"]["devices"][0]["health"] = false.into();
    assert_finds(judge_on(&device, [pod("p").holding(0, 1)]), "capacity of 0");
}

#[test]
fn only_finished_pods_stop_counting() {
    let pair = |patch| [pod("a").holding(0, 16).with(patch), pod("b").holding(0, 16)];
    assert_eq!(judge(pair(json!({"status": {"phase": "Succeeded"}}))), [""; 0]);
    assert_finds(judge(pair(json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}}))), "is over");
}
