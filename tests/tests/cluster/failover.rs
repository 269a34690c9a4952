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

/// The time from `end_leader` until a pod has been bound through each door under the new leader.
async fn handover(end_leader: fn(&mut Process)) -> Duration {
    let cluster = Cluster::start(machines(1, 3)).await;
    let api = &cluster.api;
    let mut replicas = Replicas::start(&cluster, json!({}), false).await;
    let pods = api.create_all(["before", "by-verb", "by-gate"].map(|name| pod(name).gib(16))).await;
    let (caller, leader) = (replicas.caller(), replicas.leader().await);
    caller.place(&pods[0], "node-0").await;

    let start = Instant::now();
    end_leader(&mut replicas.gateways[leader].process);
    eventually("the standby leads", async || replicas.leader().await != leader).await;
    eventually("the bind verb works", async || caller.bind(&pods[1], "node-0").await).await;
    eventually("the gate works", async || api.bind("by-gate", "node-0").await).await;
    let elapsed = start.elapsed();
    cluster.checker.assert_clean().await;
    elapsed
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn binding_resumes_within_two_seconds_of_a_graceful_handover() {
    let elapsed = handover(Process::terminate).await;
    println!("binding resumed {elapsed:.2?} after SIGTERM");
    assert!(elapsed < Duration::from_secs(2), "{elapsed:?}");
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn binding_resumes_within_twenty_seconds_of_a_crash() {
    let elapsed = handover(Process::kill).await;
    println!("binding resumed {elapsed:.2?} after SIGKILL");
    assert!(elapsed < Duration::from_secs(20), "{elapsed:?}");
}
