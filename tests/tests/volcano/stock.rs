//! What must hold under every stock release.

use harness::cluster::volcano_settings;
use harness::mock::REFUSAL;
use harness::prelude::*;
use harness::process::Process;
use harness::schedulers::{A_FEW_SESSIONS, Volcano, after_sessions};

use crate::preemption::Scheduler;

pub async fn gangs_bind_through_the_gate(volcano: Volcano) {
    let cluster = Cluster::start(machines(4, 4).map(|machine| machine.nics(2, 2))).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let _volcano = cluster.volcano(volcano, &gateway).await;
    api.create_all(gang("cards", 2, |pod| pod.asks(GPU, 200).asks(RDMA, 100))).await;
    api.create_all(gang("shares", 6, |pod| pod.gib(10).asks(CORE, 50).vf())).await;
    api.create_all(gang("slivers", 8, |pod| pod.asks(RATIO, 20))).await;
    api.create_all(gang("cpu", 2, |pod| pod)).await;

    let pods = api.all_bound().await;
    assert_eq!(pods.iter().map(|pod| minors(pod, "gpu").len()).sum::<usize>(), 18);
    cluster.checker.assert_clean().await;
}

pub async fn a_gang_that_fits_by_totals_but_not_by_cards_binds_no_member(volcano: Volcano) {
    let cluster = Cluster::start(machines(1, 2)).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let mut scheduler = cluster.volcano(volcano, &gateway).await;
    api.create_all(gang("large", 3, |pod| pod.gib(10))).await;

    let is_reported = async || api.get("/api/v1/events").await.to_string().contains("gpu-share");
    eventually("the gateway's reason is reported", is_reported).await;
    let none_bound = async || api.list(PODS).await.iter().all(|pod| node_of(pod).is_none());
    holds_until(after_sessions(&scheduler, A_FEW_SESSIONS), "no member is bound", none_bound).await;

    // The trials of every session so far must have left both cards free.
    api.create_all(gang("whole", 2, |pod| pod.gib(16))).await;
    api.bound("whole-0").await;
    api.bound("whole-1").await;
    scheduler.assert_running();
    cluster.checker.assert_clean().await;
}

pub async fn a_same_pcie_gang_of_eight_gpu_pods_binds(volcano: Volcano) {
    let short_of_nics = machine("short-of-nics", 8).nics(3, 2);
    let cluster = Cluster::start(machines(2, 8).map(|machine| machine.nics(4, 2)).chain([short_of_nics])).await;
    let gateway = cluster.gateway(json!({})).await;
    let _volcano = cluster.volcano(volcano, &gateway).await;
    let joint = json!({"deviceTypes": ["gpu", "rdma"], "requiredScope": "SamePCIe"});
    let shape =
        |pod: Pod| pod.asks(NVIDIA, 8).vf().annotated("scheduling.koordinator.sh/device-joint-allocate", &joint);
    cluster.api.create_all(gang("train", 2, shape)).await;

    for member in cluster.api.all_bound().await {
        assert_eq!(minors(&member, "gpu"), [0, 1, 2, 3, 4, 5, 6, 7]);
        assert_eq!(minors(&member, "rdma"), [0, 1, 2, 3], "one NIC on each switch");
    }
    cluster.checker.assert_clean().await;
}

pub async fn a_refused_commit_is_retried_on_another_node(volcano: Volcano) {
    let cluster = Cluster::start([machine("node-0", 1).offers(FPGA, 1)]).await;
    let remote = cluster.mock().await;
    remote.set("bindTask", Behaviour::RefuseNode("node-0"));
    let (api, gateway) = (&cluster.api, cluster.gateway(hosted_and([remote.volcano_entry(FPGA, json!({}))])).await);
    let _volcano = cluster.volcano(volcano, &gateway).await;
    // The preference would keep drawing Volcano back to the node that refuses.
    api.create_all(gang("job", 1, |pod| pod.gib(8).asks(FPGA, 1).prefers("node-0"))).await;

    assert_mentions(api.event_with("job-0", "FailedBinding").await, &[REFUSAL]);
    api.create_all(machine("node-1", 1).offers(FPGA, 1).objects()).await;
    assert_eq!(node_of(&api.bound("job-0").await), Some("node-1"));
    cluster.checker.assert_clean().await;
}

pub async fn an_outage_stops_only_device_pods_and_leaks_no_token(volcano: Volcano) {
    const TOKEN: &str = "a-token-for-this-test-only";
    let cluster = Cluster::start(machines(2, 1)).await;
    let (api, mut gateway) = (&cluster.api, cluster.gateway(json!({"auth": {"token": TOKEN}})).await);
    api.create_all(gang("gpu", 1, |pod| pod.gib(8))).await;
    api.ungated("gpu-0").await;
    gateway.stop().await;
    let mut scheduler = cluster.volcano(volcano, &gateway).await;

    api.create_all(gang("cpu", 1, |pod| pod)).await;
    api.bound("cpu-0").await;
    holds_until(after_sessions(&scheduler, A_FEW_SESSIONS), "the GPU pod waits", async || {
        api.is_pending("gpu-0").await
    })
    .await;
    let during = api.get(PODS).await;
    gateway.restart().await;
    api.bound("gpu-0").await;

    let groups = api.get("/apis/scheduling.volcano.sh/v1beta1/podgroups").await;
    let seen = format!("{during}{groups}{}", api.get("/api/v1/events").await);
    assert!(!seen.contains(TOKEN), "{seen}");
    scheduler.assert_running();
    cluster.checker.assert_clean().await;
}

pub async fn preemption_evicts_exactly_the_pair_on_one_card(volcano: Volcano) {
    preempting(volcano).evicts_exactly_the_pair_on_one_card().await;
}

pub async fn preemption_evicts_nobody_when_no_set_helps(volcano: Volcano) {
    preempting(volcano).evicts_nobody_when_no_set_helps().await;
}

/// The printed settings, with the actions that they advise for eviction.
fn preempting(volcano: Volcano) -> Scheduler<impl AsyncFn(&Cluster, &Gateway) -> Process> {
    let start = async move |cluster: &Cluster, gateway: &Gateway| {
        let mut settings = harness::yaml::from_yaml(&volcano_settings(volcano, &gateway.caller.url, gateway).await);
        settings["actions"] = "enqueue, allocate, preempt, reclaim, backfill".into();
        volcano.start(&cluster.plane, &settings.to_string())
    };
    Scheduler { claim: Pod::in_group, start }
}
