//! No one object stops the rest.

use harness::hostile::filling_annotations;
use harness::prelude::*;

const SCHEDULERS_TIMEOUT: Duration = Duration::from_secs(5);

async fn crash_and_recover(gateway: &mut Gateway) {
    gateway.restart().await;
    assert!(!gateway.process.log().contains("could not be fenced"), "it waited out the writes under way");
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn pods_that_cannot_be_annotated_do_not_block_failover() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, mut gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let tenant = cluster.plane.api_as(User::Tenant);
    let full = tenant.create(pod("full").gib(1)).await;
    tenant.patch(&pod_path("full"), &filling_annotations(&full)).await;
    let frozen = tenant.create(pod("frozen").gib(1)).await;
    api.create_all(policy("freeze", "UPDATE", &["pods"], "request.name != 'frozen'")).await;
    let edit = async || api.try_patch(&format!("{}?dryRun=All", pod_path("frozen")), &json!({})).await.err();
    eventually("the policy is in force", edit).await;

    crash_and_recover(&mut gateway).await;
    assert_ne!(api.pod("frozen").await["metadata"]["resourceVersion"], frozen["metadata"]["resourceVersion"]);
    assert_mentions(gateway.caller.bind(&full, "node-0").await.unwrap_err(), &["bytes of annotations"]);
    gateway.caller.place(&api.create(pod("job").gib(16)).await, "node-0").await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_pod_that_takes_no_write_at_all_delays_failover_only_until_no_binding_can_land() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, mut gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    api.create(pod("frozen").gib(1)).await;
    api.create_all(policy("freeze", "UPDATE", &["pods", "pods/status"], "request.name != 'frozen'")).await;
    gateway.restart().await;
    gateway.logs("could not fence").await;
    gateway.caller.place(&api.create(pod("job").gib(16)).await, "node-0").await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_failed_fence_is_retried_alone() {
    const BACKLOG: usize = 600;
    let cluster = Cluster::start(machines(1, 1)).await;
    let marked = |index| pod(format!("pod-{index}")).gib(17).annotated(MARKER, true);
    cluster.api.create_all((0..BACKLOG).map(marked)).await;
    let (mut gateway, proxy) = cluster.proxied_gateway(json!({})).await;
    let fences = || proxy.requests().iter().filter(|request| request.starts_with(&format!("PATCH {PODS}"))).count();
    let before = fences();

    proxy.fail_one_patch_in(100);
    crash_and_recover(&mut gateway).await;
    assert!((BACKLOG..BACKLOG * 11 / 10).contains(&(fences() - before)), "{} patches", fences() - before);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn an_object_that_cannot_be_decoded_spoils_only_itself() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let api = &cluster.api;
    let create_deep = async |name: &str| {
        let mut group = pod_group(name, 1);
        group["spec"]["deep"] = (0..200).fold(json!(1), |inner, _| json!([inner]));
        let path = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups";
        api.request(http::Method::POST, path).json(&group).send().await.unwrap().error_for_status().unwrap();
    };
    create_deep("listed").await;
    let gateway = cluster.gateway(json!({})).await;
    create_deep("watched").await;

    gateway.logs("watched").await;
    api.create_all(gang("job", 1, |pod| pod.gib(16))).await;
    assert_eq!(api.nominated("job-0").await["status"]["nominatedNodeName"], "node-0");
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_backlog_of_huge_pods_costs_the_leader_neither_its_lease_nor_its_work() {
    let cluster = Cluster::start(machines(200, 1)).await;
    let api = &cluster.api;
    let wide = (0..8).map(|index| pod(format!("wide-{index}")).with_containers(3000));
    let choosy = (0..60).map(|index| pod(format!("choosy-{index}")).gib(1).with_affinity_terms(4000, index));
    let at_the_limit = (0..60).map(|index| pod(format!("fussy-{index}")).gib(1).with_affinity_terms(64, index));
    api.create(pod_group("backlog", 1)).await;
    for hostile in wide.chain(choosy).chain(at_the_limit) {
        api.create(hostile.in_group("backlog").annotated(MARKER, true)).await;
    }
    let gateway = cluster.gateway(json!({})).await;

    let job = api.create(pod("job").gib(16)).await;
    let is_served = async || tokio::time::timeout(SCHEDULERS_TIMEOUT, gateway.caller.fits(&job, "node-0")).await;
    throughout(A_WHILE * 4, "filter is answered", async || is_served().await == Ok(Ok(()))).await;
    api.create_all(gang("train", 2, |pod| pod.gib(16))).await;
    api.nominated("train-0").await;
    assert_eq!(api.get(LEASE).await["spec"]["leaseTransitions"], 0);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn deleted_pods_leave_nothing_behind() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (tenant, gateway) = (cluster.plane.api_as(User::Tenant), cluster.gateway(json!({})).await);
    let before = gateway.process.peak_mib();
    for index in 0..100 {
        tenant.create(pod("brief").gib(1).with_affinity_terms(4000, index)).await;
        tenant.delete(&pod_path("brief")).await;
    }
    let growth = gateway.process.peak_mib() - before;
    println!("grew by {growth} MiB");
    assert!(growth < 50, "{growth} MiB");
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn limits_and_privileges_are_enforced_when_a_pod_is_created() {
    let cluster = Cluster::start(machines(1, 8)).await;
    let (tenant, gateway) = (cluster.plane.api_as(User::Tenant), cluster.gateway(json!({})).await);
    assert_mentions(tenant.try_create(pod("wide").with_containers(257)).await.unwrap_err(), &["257 containers", "256"]);
    let exclusive = pod("exclusive").asks(GPU, 1).annotated(HINT, json!({"gpu": {"exclusivePolicy": "PCIeLevel"}}));
    assert_mentions(tenant.try_create(exclusive.clone()).await.unwrap_err(), &["privileges.exclusiveDevices"]);

    gateway.reconfigure(&cluster.plane, json!({"privileges": {"exclusiveDevices": ["default"]}}));
    eventually("the privilege is granted", async || tenant.try_create(exclusive.clone()).await).await;
}
