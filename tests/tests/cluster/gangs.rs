//! Tentative placements of a Volcano session.

use futures::future::join_all;
use harness::caller::{ALLOCATED as PLACED, PENDING};
use harness::prelude::*;

/// Creates a gang and returns its members.
async fn members(cluster: &Cluster, group: &str, size: usize, shape: impl Fn(Pod) -> Pod) -> Vec<Value> {
    cluster.api.create_all(gang(group, size, shape)).await.split_off(1)
}

/// Places members on `node-0` as a session does, until one is refused, and returns how many were placed.
async fn try_session(gateway: &Gateway, members: &[Value]) -> usize {
    let mut placed = Vec::new();
    for member in members {
        if gateway.caller.predicate(member, "node-0", &placed).await.is_err() {
            break;
        }
        gateway.caller.notify("allocateFunc", member, "node-0", PLACED).await.unwrap();
        placed.push(member);
    }
    placed.len()
}

fn without_nomination() -> Value {
    json!({"nomination": {"enabled": false}})
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_discarded_trial_leaves_nothing_behind() {
    let cluster = Cluster::start([machine("node-0", 4).nics(1, 4)]).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(without_nomination()).await);
    let shapes: [(&str, Shape); 2] = [("cards", |pod| pod.gib(16)), ("vfs", Pod::vf)];
    for (kind, shape) in shapes {
        let gang = members(&cluster, kind, 4, shape).await;
        assert_eq!(try_session(&gateway, &gang).await, 4);
        for member in &gang {
            gateway.caller.notify("deallocateFunc", member, "node-0", PENDING).await.unwrap();
        }
        gateway.caller.bind(&api.create(shape(pod(format!("other-{kind}")))).await, "node-0").await.unwrap();

        assert_eq!(try_session(&gateway, &gang).await, 3, "{kind}");
        for member in &gang {
            assert_eq!(allocation(&api.pod(name(member)).await), Value::Null);
        }
    }
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_hold_whose_release_was_lost_expires() {
    let cluster = Cluster::start([machine("node-0", 4).nics(1, 4)]).await;
    let gateway = cluster.gateway(without_nomination()).await;
    let shape = |pod: Pod| pod.gib(16).vf();
    assert_eq!(try_session(&gateway, &members(&cluster, "lost", 4, shape).await).await, 4);

    for index in 0..4 {
        gateway.caller.place(&cluster.api.create(shape(pod(format!("other-{index}")))).await, "node-0").await;
    }
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_gang_that_fits_binds_whole_in_any_order() {
    let cluster = Cluster::start(machines(1, 2)).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(without_nomination()).await);
    // Packed afresh in reverse order, the two small members could share a card and strand a large one.
    api.create(pod_group("gang", 4)).await;
    let sizes = [10, 10, 6, 6].into_iter().enumerate();
    let gang = api.create_all(sizes.map(|(index, gib)| pod(format!("gang-{index}")).gib(gib).in_group("gang"))).await;
    assert_eq!(try_session(&gateway, &gang).await, 4);

    for member in gang.iter().rev() {
        api.bind(name(member), "node-0").await.unwrap();
    }
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn scattered_free_memory_is_explained_and_stays_free() {
    let cluster = Cluster::start(machines(1, 4)).await;
    let api = &cluster.api;
    api.create_all((0..4).map(|minor| pod(format!("running-{minor}")).holding(minor, 10).on("node-0"))).await;
    let gateway = cluster.gateway(json!({})).await;

    for member in members(&cluster, "gang", 3, |pod| pod.gib(8)).await {
        assert_mentions(gateway.caller.predicate(&member, "node-0", &[]).await.unwrap_err(), &["24Gi", "6Gi"]);
    }
    let fillers = api.create_all((0..4).map(|index| pod(format!("filler-{index}")).gib(6))).await;
    for outcome in join_all(fillers.iter().map(|pod| gateway.caller.bind(pod, "node-0"))).await {
        outcome.unwrap();
    }
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn small_shares_fill_partly_used_cards_first() {
    let cluster = Cluster::start(machines(1, 4)).await;
    let api = &cluster.api;
    api.create(pod("running").holding(2, 10).on("node-0")).await;
    let gateway = cluster.gateway(json!({})).await;
    gateway.caller.place(&api.create(pod("small").gib(2)).await, "node-0").await;
    assert_eq!(minors(&api.pod("small").await, "gpu"), [2]);
}
