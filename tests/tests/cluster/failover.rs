//! Two replicas behind a Service.

use futures::future::join_all;
use harness::prelude::*;
use harness::process::Process;
use harness::replicas::Replicas;

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn both_replicas_take_calls_but_share_one_ledger() {
    let cluster = Cluster::start(machines(1, 4)).await;
    let replicas = Replicas::start(&cluster, json!({}), false).await;
    let pods = cluster.api.create_all((0..12).map(|index| pod(format!("pod-{index}")).gib(16))).await;

    let standby = &replicas.gateways[1 - replicas.leader().await];
    standby.caller.place(&pods[0], "node-0").await;
    let binds = pods[1..].iter().zip(replicas.gateways.iter().cycle()).map(|(pod, via)| via.caller.bind(pod, "node-0"));
    let outcomes = join_all(binds).await;
    assert_eq!(outcomes.iter().flatten().count(), 3, "{outcomes:?}");
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_paused_leader_cannot_overcommit_when_it_resumes() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let api = &cluster.api;
    let mut replicas = Replicas::start(&cluster, json!({}), true).await;
    let (stale, fresh) = (api.create(pod("stale").gib(16)).await, api.create(pod("fresh").gib(16)).await);
    let [old, new] = replicas.gateways.each_ref().map(|gateway| gateway.caller.clone());
    let proxy = replicas.proxy.take().unwrap();

    proxy.stall("pods/stale/binding");
    let stale_bind = tokio::spawn(async move { old.bind(&stale, "node-0").await });
    eventually("the Binding is under way", async || proxy.requests().concat().contains("pods/stale/binding")).await;
    replicas.gateways[0].process.pause();
    eventually("the standby leads", async || replicas.leader().await == 1).await;
    eventually("the new leader fills the card", async || new.bind(&fresh, "node-0").await).await;

    replicas.gateways[0].process.resume();
    proxy.release();
    stale_bind.await.unwrap().unwrap_err();
    throughout(A_WHILE, "the stale pod stays pending", async || api.is_pending("stale").await).await;
    cluster.checker.assert_clean().await;
}

/// What a new leader logs when it waits out a hold on the Lease, or the life of its predecessor's writes.
const DELAYS: [&str; 4] =
    ["waiting for any hold", "could not be fenced", "could not fence", "could not list what to fence"];

/// Ends the leader, and binds a pod through each door under the next one.
/// Returns the new leader's log, and its Lease.
async fn handover(settings: Value, signal: &str, end_leader: fn(&mut Process)) -> (String, Value) {
    let cluster = Cluster::start(machines(1, 3)).await;
    let api = &cluster.api;
    let mut replicas = Replicas::start(&cluster, settings, false).await;
    let pods = api.create_all(["before", "by-verb", "by-gate"].map(|name| pod(name).gib(16))).await;
    let (caller, leader) = (replicas.caller(), replicas.leader().await);
    caller.place(&pods[0], "node-0").await;

    let start = Instant::now();
    end_leader(&mut replicas.gateways[leader].process);
    eventually("the standby leads", async || replicas.leader().await != leader).await;
    eventually("the bind verb works", async || caller.bind(&pods[1], "node-0").await).await;
    eventually("the gate works", async || api.bind("by-gate", "node-0").await).await;
    println!("binding resumed {:.2?} after {signal}", start.elapsed());
    cluster.checker.assert_clean().await;
    (replicas.gateways[1 - leader].process.log(), api.get(LEASE).await)
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn binding_resumes_after_a_graceful_handover_with_no_wait_for_the_lease() {
    // Far longer than the test waits for anything.
    let settings = json!({"leaderElection": {"leaseDuration": "5m"}});
    let (log, _) = handover(settings, "SIGTERM", Process::terminate).await;
    assert!(!DELAYS.iter().any(|delay| log.contains(delay)), "{log}");
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn binding_resumes_after_a_crash_with_no_wait_but_for_the_lease() {
    let (log, lease) = handover(json!({}), "SIGKILL", Process::kill).await;
    assert!(!DELAYS.iter().any(|delay| log.contains(delay)), "{log}");
    assert_eq!((&lease["spec"]["leaseDurationSeconds"], &lease["spec"]["leaseTransitions"]), (&json!(10), &json!(1)));
}
