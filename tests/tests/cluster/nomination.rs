//! Choosing a Volcano pod's node before Volcano asks.

use harness::prelude::*;

const OURS: &str = "extender-gateway.io/nominated";

fn nominated(pod: &Value) -> Option<&str> {
    pod["status"]["nominatedNodeName"].as_str().filter(|node| !node.is_empty())
}

async fn nomination_of(cluster: &Cluster, name: &str) -> String {
    eventually(&format!("{name} is nominated"), async || {
        let pod = cluster.api.ungated(name).await;
        nominated(&pod).filter(|node| annotation(&pod, OURS) == Some(node)).map(str::to_owned)
    })
    .await
}

async fn assert_released_without_nomination(cluster: &Cluster, names: &[&str]) {
    throughout(A_WHILE, "no pod is nominated", async || {
        let pods = futures::future::join_all(names.iter().map(|name| cluster.api.ungated(name))).await;
        pods.iter().all(|pod| nominated(pod).is_none())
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
    assert_eq!(nominated(&api.pod("not-volcano").await), None);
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
async fn the_schedulers_own_nomination_is_never_replaced() {
    let cluster = Cluster::start([machine("small", 1).card_gib(8)]).await;
    let (api, _gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    api.create_all(gang("job", 1, |pod| pod.gib(12))).await;
    api.ungated("job-0").await;
    api.patch(&format!("{}/status", pod_path("job-0")), &json!({"status": {"nominatedNodeName": "small"}})).await;

    api.create_all(machine("roomy", 2).objects()).await;
    api.create_all(gang("later", 1, |pod| pod.gib(12))).await;
    throughout(A_WHILE, "it is kept", async || nominated(&api.pod("job-0").await) == Some("small")).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_pod_with_soft_affinity_is_left_to_volcanos_scoring() {
    let cluster = Cluster::start(machines(2, 1)).await;
    let _gateway = cluster.gateway(json!({})).await;
    cluster.api.create_all(gang("soft", 1, |pod| pod.gib(4).prefers("node-0"))).await;
    cluster.api.create_all(gang("plain", 1, |pod| pod.gib(4))).await;

    nomination_of(&cluster, "plain-0").await;
    assert_released_without_nomination(&cluster, &["soft-0"]).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn the_setting_turns_off_both_nomination_and_the_hold() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let _gateway = cluster.gateway(json!({"nomination": {"enabled": false}})).await;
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
        nominated(&found).is_none() && annotation(&found, OURS).is_none()
    })
    .await;
}
