//! The checker must be able to fail. These run with no gateway.

use harness::checker::{Checker, revision_of};
use harness::prelude::*;

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn sees_violations_that_last_a_moment() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let api = &cluster.api;
    api.create(pod("first").holding(0, 16).on("node-0")).await;
    cluster.checker.assert_clean().await;

    api.create(pod("second").holding(0, 1).on("node-0")).await;
    api.delete(&pod_path("second")).await;
    api.create(pod("bare").gib(1)).await;
    api.bind("bare", "node-0").await.unwrap();
    api.delete(&pod_path("bare")).await;
    assert_mentions(cluster.checker.violations().await.join("\n"), &["is over its capacity", "bare asks for 1 card"]);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn sees_what_a_restarted_api_server_cannot_replay() {
    let mut cluster = Cluster::start(machines(1, 1)).await;
    let api = cluster.api.clone();
    let first = api.create(pod("first").holding(0, 16).on("node-0")).await;
    api.create(pod("second").holding(0, 1).on("node-0")).await;
    api.delete(&pod_path("second")).await;
    cluster.plane.restart_apiserver().await;

    let late = Checker::since(&api, revision_of(&first));
    assert_mentions(late.violations().await.join("\n"), &["is over its capacity", "second"]);
}
