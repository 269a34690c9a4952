//! Device pods that name a scheduler which does not call the gateway.

use harness::prelude::*;

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_device_pod_for_an_unlisted_scheduler_is_refused_at_creation() {
    let cluster = Cluster::start(machines(1, 2)).await;
    let _gateway = cluster.gateway(json!({"admission": {"schedulerNames": ["default-scheduler"]}})).await;
    let tenant = cluster.plane.api_as(User::Tenant);
    let for_other = |name| pod(name).with(json!({"spec": {"schedulerName": "other"}}));

    for stray in [for_other("share").gib(1), for_other("vendor").asks("nvidia.com/gpu", 1)] {
        assert_mentions(tenant.try_create(stray).await.unwrap_err(), &["other does not call", "default-scheduler"]);
    }
    let elsewhere = json!({"spec": {"nodeSelector": {"pool": "without-device-objects"}}});
    tenant.create(for_other("left-to-the-vendor").asks("nvidia.com/gpu", 1).with(elsewhere)).await;
    tenant.create(for_other("cpu")).await;
    tenant.create(pod("listed").gib(1)).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn packing_does_not_override_a_pods_preferred_node() {
    let cluster = Cluster::start(machines(2, 2)).await;
    let api = &cluster.api;
    api.create(pod("resident").holding(0, 8).on("node-0")).await;
    let gateway =
        cluster.gateway(json!({"extenders": [{"urlPrefix": "hosted://gpu-share", "strategy": "MostAllocated"}]})).await;
    let _scheduler = cluster.kube_scheduler(&gateway).await;
    api.create(pod("choosy").gib(8).prefers("node-1")).await;
    assert_eq!(node_of(&api.bound("choosy").await), Some("node-1"));
}
