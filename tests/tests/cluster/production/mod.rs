//! The gate as the chart deploys it: behind a Service, with a token, and called from beyond loopback, so
//! that the API server counts as a stranger.

mod deployment;
mod network;

use deployment::{Deployment, TOKEN};
use harness::caller::ALLOCATED as PLACED;
use harness::prelude::*;
use harness::schedulers::start_kube_scheduler;
use network::is_isolated;

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS, unshare, nsenter and ip"]
async fn a_first_install_becomes_ready_and_commits_only_what_a_scheduler_asked_about() {
    if !is_isolated().await {
        return;
    }
    let cluster = Cluster::start(machines(1, 2)).await;
    let api = &cluster.api;
    api.delete(LEASE).await;
    let no_way_out = [("HTTPS_PROXY", "http://127.0.0.1:9"), ("NO_PROXY", "localhost, 192.0.2.0/24")];
    let deployment = Deployment::start(&cluster, json!({}), &no_way_out).await;
    assert_eq!(deployment.gateways[0].addresses.admission.port(), 10250);

    api.create_all(gang("job", 1, |pod| pod.gib(8))).await;
    let job = api.ungated("job-0").await;
    assert_mentions(api.bind("job-0", "node-0").await.unwrap_err(), &["no scheduler has asked"]);
    deployment.gateways[1].caller.predicate(&job, "node-0", &[]).await.unwrap();
    api.bind("job-0", "node-0").await.unwrap();
    assert_eq!(minors(&api.pod("job-0").await, "gpu").len(), 1);
    assert!(deployment.gateways.iter().all(|gateway| !gateway.process.log().contains(TOKEN)));
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS, unshare, nsenter and ip"]
async fn one_service_is_enough_and_by_default_a_scheduler_that_never_calls_binds_only_vendor_pods() {
    if !is_isolated().await {
        return;
    }
    let cluster = Cluster::start(machines(1, 1)).await;
    let api = &cluster.api;
    let defaults = json!({"admission": {"schedulerNames": null, "probeService": null}});
    let _deployment = Deployment::start(&cluster, defaults, &[]).await;
    let _scheduler = start_kube_scheduler(&cluster.plane, json!({}));

    let elsewhere = json!({"spec": {"nodeSelector": {"kubernetes.io/hostname": "vendors"}}});
    api.create_all([pod("share").gib(8), pod("whole").asks(NVIDIA, 1).with(elsewhere)]).await;
    api.event_with("share", "is default-scheduler set up to call it?").await;
    api.create_all(machine("vendors", 0).offers(NVIDIA, 1).objects()).await;
    api.bound("whole").await;
    assert!(api.is_pending("share").await);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS, unshare, nsenter and ip"]
async fn a_marked_pod_that_no_extender_wants_any_more_is_bound() {
    if !is_isolated().await {
        return;
    }
    let cluster = Cluster::start([machine("node-0", 1).nics(1, 0)]).await;
    let (api, deployment) = (&cluster.api, Deployment::start(&cluster, json!({}), &[]).await);
    api.create_all(gang("job", 1, |pod| pod.asks(RDMA, 1))).await;
    assert!(annotation(&api.ungated("job-0").await, MARKER).is_some());

    for gateway in &deployment.gateways {
        gateway.reconfigure(&cluster.plane, json!({"extenders": [{"urlPrefix": "hosted://gpu-share"}]}));
        gateway.logs("applied the changed config").await;
    }
    api.bind("job-0", "node-0").await.unwrap();
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS, unshare, nsenter and ip"]
async fn a_gang_that_is_being_bound_survives_a_graceful_handover() {
    if !is_isolated().await {
        return;
    }
    let cluster = Cluster::start(machines(1, 2)).await;
    let (api, mut deployment) = (&cluster.api, Deployment::start(&cluster, json!({}), &[]).await);
    api.create_all(gang("job", 2, |pod| pod.gib(16))).await;
    let members = [api.ungated("job-0").await, api.ungated("job-1").await];
    let volcano = deployment.gateways[1].caller.clone();
    for member in &members {
        volcano.notify("allocateFunc", member, "node-0", PLACED).await.unwrap();
    }
    api.bind("job-0", "node-0").await.unwrap();

    deployment.gateways[0].stop().await;
    let stranger = api.create(pod("stranger").gib(16).in_group("other")).await;
    let no_room = async || volcano.fits(&stranger, "node-0").await.unwrap_err()["FailedNodes"]["node-0"].is_string();
    eventually("the new leader keeps the second card for the gang", no_room).await;
    api.bind("job-1", "node-0").await.unwrap();
    cluster.checker.assert_clean().await;
}
