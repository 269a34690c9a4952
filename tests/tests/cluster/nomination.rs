//! Choosing a Volcano pod's node before Volcano asks.

use harness::caller::ALLOCATED as PLACED;
use harness::prelude::*;

async fn nomination_of(cluster: &Cluster, name: &str) -> String {
    text(&cluster.api.nominated(name).await["status"]["nominatedNodeName"]).to_owned()
}

async fn assert_released_without_nomination(cluster: &Cluster, names: &[&str]) {
    throughout(A_WHILE, "no pod is nominated", async || {
        let pods = futures::future::join_all(names.iter().map(|name| cluster.api.ungated(name))).await;
        pods.iter().all(|pod| nominated_node(pod).is_none())
    })
    .await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn volcano_pods_are_nominated_to_nodes_where_they_fit_together() {
    let cluster = Cluster::start(machines(2, 1).chain([machine("small", 1).card_gib(8)])).await;
    let (api, _gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    api.create(pod("not-volcano").gib(1)).await;
    api.create_all(gang("gang", 2, |pod| pod.gib(12))).await;

    let nodes = [nomination_of(&cluster, "gang-0").await, nomination_of(&cluster, "gang-1").await];
    assert!(nodes == ["node-0", "node-1"] || nodes == ["node-1", "node-0"], "{nodes:?}");
    api.bind("gang-0", &nodes[0]).await.unwrap();
    api.bind("gang-1", &nodes[1]).await.unwrap();
    assert_eq!(nominated_node(&api.pod("not-volcano").await), None);
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_gang_is_nominated_whole_or_not_at_all() {
    let cluster = Cluster::start(machines(2, 1)).await;
    let _gateway = cluster.gateway(json!({})).await;
    cluster.api.create_all(gang("gang", 3, |pod| pod.gib(12))).await;
    assert_released_without_nomination(&cluster, &["gang-0", "gang-1", "gang-2"]).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn the_schedulers_own_nomination_is_kept() {
    let cluster = Cluster::start([machine("small", 1).card_gib(8)]).await;
    let (api, _gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    api.create_all(gang("job", 1, |pod| pod.gib(12))).await;
    api.ungated("job-0").await;
    api.patch(&format!("{}/status", pod_path("job-0")), &json!({"status": {"nominatedNodeName": "small"}})).await;

    api.create_all(machine("roomy", 2).objects()).await;
    api.create_all(gang("later", 1, |pod| pod.gib(12))).await;
    throughout(A_WHILE, "it is kept", async || nominated_node(&api.pod("job-0").await) == Some("small")).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_pod_with_a_rule_that_only_volcano_knows_is_left_to_it() {
    let cluster = Cluster::start(machines(2, 1)).await;
    let _gateway = cluster.gateway(json!({})).await;
    let numa = |pod: Pod| pod.gib(4).annotated("volcano.sh/numa-topology-policy", "best-effort");
    cluster.api.create_all(gang("numa", 1, numa)).await;
    cluster.api.create_all(gang("soft", 1, |pod| pod.gib(4).prefers("node-1"))).await;

    assert_eq!(nomination_of(&cluster, "soft-0").await, "node-1");
    assert_released_without_nomination(&cluster, &["numa-0"]).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn new_pods_are_held_only_while_volcano_calls_predicate() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let is_held =
        async |name| api.create_all(gang(name, 1, |pod| pod.gib(1))).await[1]["spec"]["schedulingGates"].is_array();
    assert!(!is_held("first").await);
    gateway.caller.predicate(&api.nominated("first-0").await, "node-0", &[]).await.unwrap();
    assert!(is_held("second").await);
    gateway.caller.notify("allocateFunc", &api.nominated("second-0").await, "node-0", PLACED).await.unwrap();
    assert!(!is_held("third").await);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn the_setting_turns_off_both_nomination_and_the_hold() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let _gateway = cluster.gateway(json!({"nomination": {"enabled": false, "holdNewPods": true}})).await;
    let created = cluster.api.create_all(gang("job", 1, |pod| pod.gib(4))).await;
    assert_eq!(created[1]["spec"]["schedulingGates"], Value::Null);
    assert_released_without_nomination(&cluster, &["job-0"]).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn an_unused_nomination_is_withdrawn() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let _gateway = cluster.gateway(json!({})).await;
    cluster.api.create(pod("queued").gib(8).with(json!({"spec": {"schedulerName": "volcano"}}))).await;
    assert_eq!(nomination_of(&cluster, "queued").await, "node-0");

    eventually("the nomination is withdrawn", async || {
        let found = cluster.api.get(&pod_path("queued")).await;
        nominated_node(&found).is_none() && annotation(&found, NOMINATED).is_none()
    })
    .await;
}
