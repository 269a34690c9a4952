//! There is never a second leader, nor a blind one.

use harness::api::Api;
use harness::link::Link;
use harness::prelude::*;
use harness::replicas::Replicas;

/// A leader that hears nothing more of the Lease or of pods, and a replica that starts after `tamper`.
async fn one_card_goes_to_one_pod(tamper: impl AsyncFn(&Api)) {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, (old, proxy)) = (&cluster.api, cluster.proxied_gateway(json!({"admission": null})).await);
    let (first, second) = (api.create(pod("first").gib(16)).await, api.create(pod("second").gib(16)).await);
    eventually("the leader has seen the pods", async || old.caller.get("/api/nodes").await).await;
    proxy.stall("/leases/");
    proxy.hold_pod_watches();
    tamper(api).await;

    let new = cluster.gateway(json!({"admission": null})).await;
    new.caller.place(&second, "node-0").await;
    old.caller.bind(&first, "node-0").await.unwrap_err();
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_replica_that_finds_no_lease_waits_for_the_last_leader() {
    one_card_goes_to_one_pod(async |api| api.delete(LEASE).await).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_replica_that_finds_the_holder_erased_waits_for_the_last_leader() {
    one_card_goes_to_one_pod(async |api| drop(api.patch(LEASE, &json!({"spec": {"holderIdentity": ""}})).await)).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_leader_puts_its_deleted_lease_back_and_goes_on() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, replicas) = (&cluster.api, Replicas::start(&cluster, json!({}), false).await);
    let (job, caller) = (api.create(pod("job").gib(16)).await, replicas.caller());
    api.delete(LEASE).await;
    throughout(A_WHILE * 2, "calls are served", async || caller.fits(&job, "node-0").await.is_ok()).await;
    assert_eq!(replicas.leader().await, 0);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_replica_with_frozen_connections_stops_offering_and_then_recovers() {
    let cluster = Cluster::start(machines(2, 1)).await;
    cluster.install_chart().await;
    let (api, link) = (&cluster.api, Link::to(cluster.plane.address).await);
    let kubeconfig = cluster.plane.kubeconfig_via(User::Gateway, &format!("https://{}", link.address()));
    let mut gateway = Gateway::spawn(&cluster.plane, json!({}), &kubeconfig);
    gateway.ready().await;
    let (job, caller) = (api.create(pod("job").gib(16)).await, &gateway.caller);
    let break_card_of = async |node: &str| {
        let mut device = machine(node, 1).device();
        device["spec"]["devices"][0]["health"] = false.into();
        api.patch(&format!("{DEVICES}/{node}"), &device).await;
    };

    // New connections work, so the Lease can be renewed while the old watches say nothing.
    link.freeze();
    link.thaw();
    break_card_of("node-0").await;
    eventually("only the healthy card is offered", async || {
        caller.filter(&job, &["node-0", "node-1"]).await["NodeNames"] == json!(["node-1"])
    })
    .await;

    link.freeze();
    eventually("the replica is not ready", async || caller.get("/readyz").await.err()).await;
    caller.fits(&job, "node-1").await.unwrap_err();
    link.thaw();
    eventually("it serves again", async || caller.fits(&job, "node-1").await).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_leader_whose_watches_hang_makes_way_for_one_that_can_see() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let replicas = Replicas::start(&cluster, json!({}), true).await;
    let proxy = replicas.proxy.as_ref().unwrap();
    proxy.hold_pod_watches();
    proxy.stall("watch=true");
    let job = cluster.api.create(pod("job").gib(16)).await;

    eventually("the standby leads", async || replicas.leader().await == 1).await;
    replicas.gateways[0].caller.get("/readyz").await.unwrap_err();
    replicas.gateways[1].caller.place(&job, "node-0").await;
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_lease_that_format_version_1_released_is_taken_with_no_wait() {
    let cluster = Cluster::start([]).await;
    let stored = std::fs::read(harness::process::repository("tests/fixtures/stored-1/lease.json")).unwrap();
    let mut lease: Value = serde_json::from_slice(&stored).unwrap();
    lease["metadata"]["resourceVersion"].take();
    cluster.api.delete(LEASE).await;
    cluster.api.create(lease).await;
    let log = cluster.gateway(json!({})).await.process.log();
    assert!(log.contains("leading") && !log.contains("no leader had released"), "{log}");
}
