//! `/kube/filter?choose`, which may answer with only the best node.

use crate::support::*;

const NODES: [&str; 3] = ["node-0", "node-1", "node-2"];

/// Node 1 is half used, and so is the best for half a card.
async fn start(settings: Value, on_node_1: Value) -> Rig {
    let running = created(pod("running").holding(0, 8).on("node-1"));
    let mut machines: Vec<_> = machines(3, 1).collect();
    let used = machines.remove(1).with(on_node_1);
    machines.push(used);
    Rig::start(with(placing_by("MostAllocated"), settings), cluster(machines, &[&running])).await
}

async fn offered(rig: &Rig, pod: &Value) -> Value {
    let answer = rig.send("/kube/filter?choose", json!({"Pod": pod, "NodeNames": NODES}).to_string()).await;
    serde_json::from_slice::<Value>(&answer).unwrap()["NodeNames"].take()
}

#[tokio::test]
async fn pods_asked_about_before_any_bind_are_not_sent_to_the_same_gap() {
    let rig = start(json!({}), json!({})).await;
    let [first, second] = ["first", "second"].map(|name| created(pod(name).gib(8)));
    assert_eq!(offered(&rig, &first).await, json!(["node-1"]));
    assert_eq!(offered(&rig, &second).await, json!(["node-0"]));
    assert_eq!(offered(&rig, &first).await, json!(NODES), "a retry gets every node");
}

#[tokio::test]
async fn a_preference_that_only_the_scheduler_scores_is_left_to_it() {
    let rig = start(json!({}), json!({})).await;
    assert_eq!(offered(&rig, &created(pod("picky").gib(8).prefers("node-2"))).await, json!(NODES));

    let rig = start(json!({"nomination": {"enabled": false}}), json!({})).await;
    assert_eq!(offered(&rig, &created(pod("plain").gib(8))).await, json!(NODES));
}

#[tokio::test]
async fn a_node_that_asks_to_be_avoided_is_not_chosen() {
    let rig = start(json!({}), json!({"spec": {"taints": [{"key": "old", "effect": "PreferNoSchedule"}]}})).await;
    assert_eq!(offered(&rig, &created(pod("plain").gib(8))).await, json!(["node-0"]));
}
