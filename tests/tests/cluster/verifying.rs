//! A Volcano that calls no predicate, as the printed settings have it. The tests play its part.

use harness::caller::{ALLOCATED as PLACED, PENDING, task};
use harness::mock::REFUSAL;
use harness::prelude::*;

const PIPELINED: u32 = 4;
const RUNNING: u32 = 32;

/// Nodes of two cards. Those in `fragmented` have half of each card in use.
async fn start(nodes: impl IntoIterator<Item = Machine>, fragmented: &[&str]) -> Cluster {
    let cluster = Cluster::start(nodes).await;
    let halves =
        fragmented.iter().flat_map(|node| [0, 1].map(|card| pod(format!("{node}-{card}")).holding(card, 8).on(node)));
    cluster.api.create_all(halves).await;
    cluster
}

/// A refusal is followed by deallocateFunc.
async fn try_on(gateway: &Gateway, pod: &Value, node: &str) -> Result<(), String> {
    let outcome = gateway.caller.notify("allocateFunc", pod, node, PLACED).await;
    if outcome.is_err() {
        gateway.caller.notify("deallocateFunc", pod, node, PENDING).await.unwrap();
    }
    outcome
}

async fn nominated_to(cluster: &Cluster, name: &str, node: &str) -> Value {
    let is_there = async || Some(cluster.api.pod(name).await).filter(|pod| nominated_node(pod) == Some(node));
    eventually(&format!("{name} is nominated to {node}"), is_there).await
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_refusal_brings_a_nomination_and_one_that_is_passed_over_brings_another() {
    let zones = [("a-0", "a"), ("a-1", "a"), ("b-0", "b"), ("b-1", "b")];
    let cluster = start(zones.map(|(name, zone)| machine(name, 2).labelled(ZONE, zone)), &["b-0"]).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let unmodelled = |pod: Pod| pod.gib(12).annotated("volcano.sh/numa-topology-policy", "restricted");
    let created = api.create_all(gang("job", 1, unmodelled)).await;

    assert_mentions(try_on(&gateway, &created[1], "b-0").await.unwrap_err(), &["hosted://gpu-share"]);
    let job = nominated_to(&cluster, "job-0", "a-0").await;
    try_on(&gateway, &job, "b-0").await.unwrap_err();
    let job = nominated_to(&cluster, "job-0", "b-1").await;
    try_on(&gateway, &job, "b-1").await.unwrap();
    api.bind("job-0", "b-1").await.unwrap();
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn volumes_and_queues_are_read_with_the_charts_rights() {
    let group =
        |name: &str, zone, group| machine(name, 2).labelled(ZONE, zone).labelled("volcano.sh/nodegroup-name", group);
    let cluster = start([group("n-0", "a", "y"), group("n-1", "b", "x"), group("n-2", "b", "y")], &[]).await;
    let api = &cluster.api;
    let groups = json!({"nodeGroupAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": ["y", "x"]}});
    api.patch("/apis/scheduling.volcano.sh/v1beta1/queues/default", &json!({"spec": {"affinity": groups}})).await;
    api.create_all(bound_volume("data", Some("b"))).await;
    let _gateway = cluster.gateway(json!({})).await;
    api.create_all(gang("job", 1, |pod| pod.gib(4).mounts("data"))).await;
    nominated_to(&cluster, "job-0", "n-2").await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_pod_that_outran_its_nomination_waits_once_and_only_for_a_clearly_better_node() {
    let cluster = start(machines(3, 2), &["node-0", "node-1"]).await;
    let settings = json!({"extenders": [{"urlPrefix": "hosted://gpu-share", "strategy": "MostAllocated"}]});
    let (api, gateway) = (&cluster.api, cluster.gateway(settings).await);
    let early = api.create_all(gang("early", 1, |pod| pod.gib(4))).await.remove(1);
    api.nominated("early-0").await;
    assert_mentions(try_on(&gateway, &early, "node-2").await.unwrap_err(), &["about to be nominated"]);
    try_on(&gateway, &early, "node-2").await.unwrap();

    let other = api.create_all(gang("other", 1, |pod| pod.gib(4))).await.remove(1);
    nominated_to(&cluster, "other-0", "node-0").await;
    try_on(&gateway, &other, "node-1").await.unwrap();
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_pod_that_fits_nowhere_says_why_once_and_is_never_nominated() {
    let cluster = start(machines(2, 2), &["node-0", "node-1"]).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let job = api.create_all(gang("job", 1, |pod| pod.gib(12))).await.remove(1);
    let session = async || {
        try_on(&gateway, &job, "node-0").await.unwrap_err();
        try_on(&gateway, &job, "node-1").await.unwrap_err();
        api.events("job-0").await
    };
    let events = eventually("there is an event", async || Some(session().await).filter(|it| !it.is_empty())).await;
    assert_mentions(&events[0], &["FailedScheduling", "No node has room", "hosted://gpu-share", "12Gi", "8Gi"]);
    throughout(A_WHILE, "nothing more is written", async || {
        session().await.len() == 1 && api.pod("job-0").await["metadata"] == job["metadata"]
    })
    .await;

    api.delete(&pod_path("node-1-0")).await;
    nominated_to(&cluster, "job-0", "node-1").await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_remote_filters_the_plan_and_volcanos_choice() {
    let cluster = start(machines(2, 2).map(|machine| machine.offers(FPGA, 4)), &[]).await;
    let remote = cluster.mock().await;
    remote.set("filter", Behaviour::RefuseNode("node-0"));
    let entry = remote.kube_entry(FPGA, json!({"supportMultiMachine": true}));
    let (api, gateway) = (&cluster.api, cluster.gateway(hosted_and([entry])).await);
    api.create_all(gang("job", 2, |pod| pod.gib(4).asks(FPGA, 1))).await;
    api.create_all(gang("only-remote", 1, |pod| pod.asks(FPGA, 1))).await;
    for name in ["job-0", "job-1", "only-remote-0"] {
        nominated_to(&cluster, name, "node-1").await;
    }
    assert!(remote.calls("prioritize").iter().all(|call| call.nodes == ["node-1"]));
    assert_mentions(try_on(&gateway, &api.pod("job-0").await, "node-0").await.unwrap_err(), &[REFUSAL]);

    let confined = |pod: Pod| pod.gib(4).asks(FPGA, 1).with(json!({"spec": {"nodeSelector": {HOSTNAME: "node-0"}}}));
    let confined = api.create_all(gang("confined", 1, confined)).await.remove(1);
    eventually("the remote's reason is reported", async || {
        try_on(&gateway, &confined, "node-0").await.unwrap_err();
        api.events("confined-0").await.iter().any(|event| event.contains(REFUSAL))
    })
    .await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_pod_evicts_nobody_while_it_has_a_node_to_go_to() {
    let cluster = start(machines(3, 2), &["node-0"]).await;
    let api = &cluster.api;
    let victims = api.create_all([0, 1].map(|card| pod(format!("victim-{card}")).holding(card, 16).on("node-1"))).await;
    let gateway = cluster.gateway(json!({})).await;
    let job = api.create_all(gang("job", 1, |pod| pod.gib(12))).await.remove(1);
    let victims_after_refusal = async || {
        try_on(&gateway, &job, "node-0").await.unwrap_err();
        let evictees = Vec::from_iter(victims.iter().map(|victim| task(victim, "node-1", RUNNING)));
        let body = json!({"evictor": task(&job, "", PENDING), "evictees": evictees});
        let answer = gateway.caller.post("/volcano/preemptable", &body).await;
        (answer["status"].as_i64(), items(&answer["victims"]).len())
    };
    assert_eq!(victims_after_refusal().await, (Some(1), 0));
    gateway.caller.notify("allocateFunc", &job, "node-1", PIPELINED).await.unwrap_err();

    api.patch(&format!("{NODES}/node-2"), &json!({"spec": {"unschedulable": true}})).await;
    eventually("it may evict once that node is gone", async || victims_after_refusal().await == (Some(1), 1)).await;
    assert_eq!(nominated_node(&api.pod("job-0").await), None);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn volcanos_own_nomination_is_replaced_once_its_room_has_gone() {
    let cluster = start(machines(1, 2), &["node-0"]).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    api.create_all(gang("job", 1, |pod| pod.gib(12))).await;
    let job =
        api.patch(&format!("{}/status", pod_path("job-0")), &json!({"status": {"nominatedNodeName": "node-0"}})).await;
    api.create_all(machine("roomy", 2).objects()).await;
    try_on(&gateway, &job, "node-0").await.unwrap_err();
    nominated_to(&cluster, "job-0", "roomy").await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_remote_that_refuses_the_best_nodes_is_asked_about_the_rest() {
    let small = machines(250, 1).map(|machine| machine.offers(FPGA, 1));
    let cluster = start(small.chain([machine("roomy", 2).offers(FPGA, 1)]), &[]).await;
    let remote = cluster.mock().await;
    remote.set("filter", Behaviour::PassOnly("roomy"));
    let hosted = json!({"urlPrefix": "hosted://gpu-share", "strategy": "MostAllocated"});
    let _gateway = cluster.gateway(json!({"extenders": [hosted, remote.kube_entry(FPGA, json!({}))]})).await;
    cluster.api.create_all(gang("job", 1, |pod| pod.gib(8).asks(FPGA, 1))).await;
    nominated_to(&cluster, "job-0", "roomy").await;
    assert_eq!(Vec::from_iter(remote.calls("filter").iter().take(2).map(|call| call.nodes.len())), [250, 1]);
}
