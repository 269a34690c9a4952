//! The webhook's mutation of whole pods.

use extenders::{
    agents::{NodeAgent, koordlet::Koordlet},
    objects::Pod,
};
use serde_json::json;

use crate::support::{container, read};

fn expanded(containers: &[&str]) -> Pod {
    let mut pod =
        read(json!({"spec": {"containers": Vec::from_iter(containers.iter().map(|limits| container(limits)))}}));
    Koordlet.mutate(&mut pod, &|_| true);
    pod
}

fn cards_and_share(pod: &Pod) -> (u32, i64) {
    let request = Koordlet.request(pod, &|_| true).unwrap().unwrap();
    let demand = request.demands().next().unwrap();
    (demand.count, demand.each.ratio.max(demand.each.memory >> 30))
}

#[test]
fn containers_share_one_card_when_they_fit_it() {
    assert_eq!(cards_and_share(&expanded(&["cpu=1", "gpu-memory=2Gi", "gpu-memory=6Gi"])), (1, 8));
    assert_eq!(cards_and_share(&expanded(&["gpu=30", "gpu=50"])), (1, 80));
}

#[test]
fn larger_or_explicit_requests_keep_a_card_for_each_container() {
    assert_eq!(cards_and_share(&expanded(&["gpu=50", "gpu=70"])), (2, 60));
    assert_eq!(cards_and_share(&expanded(&["gpu=30 gpu.shared=1", "gpu=50 gpu.shared=1"])), (2, 40));
}

#[test]
fn legacy_names_are_rewritten_and_a_second_pass_changes_nothing() {
    let mut pod = expanded(&["kubernetes.io/gpu=30", "gpu=20 kubernetes.io/rdma=1"]);
    assert!(pod.resource_names().all(|name| name.starts_with("koordinator.sh/")));

    Koordlet.mutate(&mut pod, &|_| true);
    assert_eq!(cards_and_share(&pod), (1, 50));
}
