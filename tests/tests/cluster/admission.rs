//! What users may and may not write on pods, and what the gateway publishes on nodes.

use harness::api::Api;
use harness::prelude::*;

fn annotating(key: &str, value: Option<&str>) -> Value {
    json!({"metadata": {"annotations": {key: value}}})
}

/// The API server takes up to a second to compile a new policy.
pub async fn policy_in_force(api: &Api, marked_pod: &str) {
    let path = format!("{}?dryRun=All", pod_path(marked_pod));
    eventually("the policy is in force", async || api.try_patch(&path, &annotating(MARKER, None)).await.err()).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn requests_are_expanded_and_impossible_ones_refused_at_creation() {
    let cluster = Cluster::start([]).await;
    let (tenant, _gateway) = (cluster.plane.api_as(User::Tenant), cluster.gateway(json!({})).await);

    let created = tenant.create(pod("two-cards").asks(GPU, 200)).await;
    let limits = &created["spec"]["containers"][0]["resources"]["limits"];
    assert_eq!(*limits, json!({CORE: "200", RATIO: "200", SHARED: "2"}));
    assert_eq!(annotation(&created, MARKER), Some("true"));
    assert_eq!(tenant.create(pod("cpu")).await["metadata"]["annotations"], Value::Null);

    assert_mentions(tenant.try_create(pod("odd").asks(GPU, 101)).await.unwrap_err(), &["101"]);
    assert_mentions(tenant.try_create(pod("core-alone").asks(CORE, 50)).await.unwrap_err(), &["gpu-core"]);
    assert_mentions(tenant.try_create(pod("both").gib(1).asks(RATIO, 50)).await.unwrap_err(), &["gpu-memory"]);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_forged_allocation_counts_for_nothing() {
    let cluster = Cluster::start(machines(1, 2)).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let tenant = cluster.plane.api_as(User::Tenant);
    let honest = api.create(pod("honest").gib(16)).await;
    gateway.caller.place(&honest, "node-0").await;
    let taken = minors(&api.pod("honest").await, "gpu")[0];

    tenant.create(pod("squatter").holding(1 - taken, 16)).await;
    tenant.create(pod("forger").holding(taken, 16)).await;
    api.bind("forger", "node-0").await.unwrap();
    assert_eq!(minors(&api.pod("forger").await, "gpu"), [1 - taken]);

    for placed in [pod("with-claim").holding(0, 1), pod("without-claim").gib(1)] {
        assert_mentions(tenant.try_create(placed.on("node-0")).await.unwrap_err(), &["nodeName"]);
    }
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn users_cannot_edit_an_allocation_or_remove_the_marker() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let tenant = cluster.plane.api_as(User::Tenant);
    tenant.create(pod("pending").gib(8)).await;
    gateway.caller.place(&tenant.create(pod("running").gib(16)).await, "node-0").await;
    policy_in_force(&tenant, "pending").await;

    let edits = [
        ("running", ALLOCATED, Some("{}")),
        ("running", ALLOCATED, None),
        ("pending", ALLOCATED, Some("{}")),
        ("pending", MARKER, Some("false")),
        ("pending", MARKER, None),
    ];
    for (pod, key, value) in edits {
        assert_mentions(tenant.try_patch(&pod_path(pod), &annotating(key, value)).await.unwrap_err(), &[key]);
        let status = format!("{}/status", pod_path(pod));
        assert_mentions(api.try_patch(&status, &annotating(key, value)).await.unwrap_err(), &[key]);
    }
    tenant.patch(&pod_path("running"), &annotating("example.com/note", Some("allowed"))).await;
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn an_edit_that_gets_past_the_policy_frees_nothing() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    gateway.caller.place(&api.create(pod("running").gib(16)).await, "node-0").await;
    let next = api.create(pod("next").gib(8)).await;

    let shrunk = json!({"gpu": [{"minor": 0, "resources": {MEMORY: "1Gi", RATIO: "6"}}]}).to_string();
    let exempt = cluster.plane.api_as(User::Gateway);
    exempt.patch(&pod_path("running"), &annotating(ALLOCATED, Some(&shrunk))).await;
    cluster.pod_changes_seen().await;
    gateway.caller.fits(&next, "node-0").await.unwrap_err();
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn use_that_cannot_be_attributed_closes_only_its_node() {
    let cluster = Cluster::start(machines(3, 2)).await;
    let api = &cluster.api;
    api.create_all([pod("garbled").gib(1).annotated(ALLOCATED, "{").on("node-0"), pod("bare").gib(1).on("node-1")])
        .await;
    let gateway = cluster.gateway(json!({})).await;
    let next = api.create(pod("next").gib(1)).await;

    assert_mentions(gateway.caller.fits(&next, "node-0").await.unwrap_err(), &["garbled"]);
    assert_mentions(gateway.caller.fits(&next, "node-1").await.unwrap_err(), &["bare"]);
    gateway.caller.fits(&next, "node-2").await.unwrap();
    api.delete(&pod_path("garbled")).await;
    gateway.caller.place(&next, "node-0").await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn allocatable_is_published_from_the_device() {
    let cluster = Cluster::start([]).await;
    let (api, machine) = (&cluster.api, machine("node-0", 2).nics(1, 0));
    api.create_all([machine.bare_node(), machine.device()]).await;
    let gateway = cluster.gateway(json!({})).await;
    let published = async |expected: [&str; 5]| {
        eventually("allocatable follows the Device", async || {
            let allocatable = api.get(&format!("{NODES}/node-0")).await["status"]["allocatable"].take();
            let amounts = [CORE, RATIO, SHARED, MEMORY, RDMA].map(|key| text(&allocatable[key]));
            if amounts == expected { Ok(()) } else { Err(allocatable.to_string()) }
        })
        .await;
    };
    published(["200", "200", "200", "32Gi", "100"]).await;

    let mut device = machine.device();
    device["spec"]["devices"][0]["health"] = false.into();
    api.patch(&format!("{DEVICES}/node-0"), &device).await;
    published(["100", "100", "100", "16Gi", "100"]).await;

    let _scheduler = cluster.kube_scheduler(&gateway).await;
    api.create(pod("share").asks(GPU, 50).asks(RDMA, 1)).await;
    assert_eq!(minors(&api.bound("share").await, "gpu"), [1]);
    cluster.checker.assert_clean().await;
}
