//! What users and remotes ask for decides among the nodes that fit.

use std::collections::BTreeSet;

use harness::prelude::*;
use harness::schedulers::Volcano;

use crate::installation::{Installation, NODE_GROUP, gang_with, halves, open_queue, with_node_groups};

/// Creates the pods, and returns the nodes that they are bound to.
async fn nodes_for(cluster: &Cluster, objects: Vec<Value>) -> BTreeSet<String> {
    let mut nodes = BTreeSet::new();
    for pod in cluster.api.create_all(objects).await.iter().filter(|object| object["kind"] == "Pod") {
        nodes.extend(node_of(&cluster.api.bound(name(pod)).await).map(String::from));
    }
    nodes
}

pub async fn soft_rules_and_preferred_node_groups_decide(volcano: Volcano) {
    let grouped = [("old", "slow"), ("new", "fast")].map(|(name, group)| machine(name, 2).labelled(NODE_GROUP, group));
    let installation = Installation::start(machines(6, 2).chain(grouped)).await;
    let cluster = &installation.cluster;
    // Packing alone would choose these.
    cluster.api.create_all(["node-0", "old"].into_iter().flat_map(halves)).await;
    let groups = json!({
        "requiredDuringSchedulingIgnoredDuringExecution": ["slow", "fast"],
        "preferredDuringSchedulingIgnoredDuringExecution": ["fast"],
    });
    open_queue(cluster, "team", json!({"affinity": {"nodeGroupAffinity": groups}})).await;
    let gateway = cluster.gateway(json!({})).await;
    let _scheduler = installation.scheduler(volcano, &gateway, with_node_groups).await;

    assert_eq!(
        nodes_for(cluster, gang("picky", 1, |pod| pod.gib(4).prefers("node-4"))).await,
        ["node-4".into()].into()
    );
    let apart = |pod: Pod| pod.gib(2).relates_to_its_app("web", "podAntiAffinity", HOSTNAME, false);
    assert_eq!(nodes_for(cluster, gang("apart", 4, apart)).await.len(), 4);
    let team = gang_with("team", 1, json!({"queue": "team"}), |pod| pod.gib(8));
    assert_eq!(nodes_for(cluster, team).await, ["new".into()].into());
    cluster.checker.assert_clean().await;
}

pub async fn replicas_keep_apart_and_gangs_pack(volcano: Volcano) {
    let installation = Installation::start(machines(6, 2)).await;
    let (cluster, gateway) = (&installation.cluster, installation.cluster.gateway(json!({})).await);
    let _scheduler = installation.scheduler(volcano, &gateway, |_| {}).await;
    assert_eq!(nodes_for(cluster, gang("train", 4, |pod| pod.asks(GPU, 25))).await.len(), 1);

    // Volcano's controller makes their PodGroup.
    let replica = |name: String| {
        pod(name).asks(GPU, 25).labelled("app", "web").with(json!({"spec": {"schedulerName": "volcano"}}))
    };
    let template = Value::from(replica("web".into()));
    let set = json!({
        "apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": {"name": "web", "namespace": "default"},
        "spec": {"replicas": 4, "selector": {"matchLabels": {"app": "web"}}, "template": {"metadata": {"labels": {"app": "web"}}, "spec": template["spec"]}},
    });
    let uid = cluster.api.create(set).await["metadata"]["uid"].take();
    let owner = json!({"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": "web", "uid": uid, "controller": true});
    let owned = |index| replica(format!("web-{index}")).with(json!({"metadata": {"ownerReferences": [owner]}})).into();
    assert_eq!(nodes_for(cluster, (0..4).map(owned).collect()).await.len(), 4);
    cluster.checker.assert_clean().await;
}

pub async fn a_remote_filters_scores_and_binds(volcano: Volcano) {
    let installation = Installation::start(machines(3, 2).map(|machine| machine.offers(FPGA, 8))).await;
    let (cluster, remote) = (&installation.cluster, installation.cluster.mock().await);
    cluster.api.create_all(["node-0", "node-1"].into_iter().flat_map(halves)).await;
    remote.set("filter", Behaviour::RefuseNode("node-0"));
    remote.set("prioritize", Behaviour::RefuseNode("node-1"));
    let gateway = cluster.gateway(hosted_and([remote.kube_entry(FPGA, json!({"weight": 5}))])).await;
    let _scheduler = installation.scheduler(volcano, &gateway, |_| {}).await;

    let job = |name| gang(name, 1, |pod| pod.gib(8).asks(FPGA, 1));
    assert_eq!(nodes_for(cluster, job("first")).await, ["node-2".into()].into());
    remote.set("bind", Behaviour::RefuseNode("node-2"));
    assert_eq!(nodes_for(cluster, job("second")).await, ["node-1".into()].into());
    cluster.checker.assert_clean().await;
}
