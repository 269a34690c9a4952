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
