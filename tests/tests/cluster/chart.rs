//! Installing and removing the Helm chart, and doing without it.

use harness::prelude::*;
use harness::process::output;

use crate::admission::policy_in_force;

const ADMISSION_KINDS: [&str; 4] = [
    "mutatingwebhookconfigurations",
    "validatingwebhookconfigurations",
    "validatingadmissionpolicies",
    "validatingadmissionpolicybindings",
];

/// The kind of each admission object in the cluster.
async fn admission_objects(cluster: &Cluster) -> Vec<&'static str> {
    let mut found = Vec::new();
    for kind in ADMISSION_KINDS {
        found.extend(
            cluster.api.list(&format!("/apis/admissionregistration.k8s.io/v1/{kind}")).await.iter().map(|_| kind),
        );
    }
    found
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn the_charts_pods_meet_the_restricted_standard_and_its_rights_are_narrow() {
    let cluster = Cluster::start([]).await;
    let api = &cluster.api;
    let restricted = json!({"metadata": {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}});
    api.patch(&format!("/api/v1/namespaces/{RELEASE}"), &restricted).await;
    cluster.install_chart().await;

    let deployment = api.get(&format!("/apis/apps/v1/namespaces/{RELEASE}/deployments/{RELEASE}")).await;
    assert_eq!(deployment["spec"]["replicas"], 2);
    let mut replica = deployment["spec"]["template"].clone();
    assert_eq!(replica["spec"]["serviceAccountName"], RELEASE);
    merge(
        &mut replica,
        json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "replica", "namespace": RELEASE}}),
    );
    api.create(replica).await;

    let gateway = cluster.plane.api_as(User::Gateway);
    eventually("the gateway may read nodes", async || gateway.try_get(NODES).await).await;
    let refusals = [
        gateway.try_get("/api/v1/secrets").await,
        gateway.try_create(pod("any")).await,
        gateway.try_delete(&format!("{NODES}/any")).await,
        gateway
            .try_patch("/apis/admissionregistration.k8s.io/v1/mutatingwebhookconfigurations/other", &json!({}))
            .await,
    ];
    assert_eq!(refusals.map(|refusal| refusal.unwrap_err().code), [403; 4]);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn uninstalling_leaves_nothing_that_blocks_pods() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let mut gateway = cluster.gateway(json!({})).await;
    assert!(admission_objects(&cluster).await.contains(&ADMISSION_KINDS[0]));

    // As in a real cluster, the gateway outlives its release for a moment, and must not put anything back.
    let mut helm = cluster.helm();
    helm.args(["uninstall", RELEASE]);
    output(helm).await;
    throughout(A_WHILE, "no admission object is left", async || admission_objects(&cluster).await.is_empty()).await;
    gateway.process.kill();
    cluster.api.create(pod("gpu").gib(8)).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn without_the_chart_the_gateway_installs_its_own_webhooks_and_policy() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let mut gateway = Gateway::spawn(&cluster.plane, json!({}), &cluster.plane.kubeconfig(User::Admin));
    gateway.ready().await;
    cluster.webhook_in_force().await;

    let tenant = cluster.plane.api_as(User::Tenant);
    tenant.create(pod("gpu").gib(8)).await;
    policy_in_force(&tenant, "gpu").await;
    cluster.plane.api_as(User::Scheduler).bind("gpu", "node-0").await.unwrap();
    assert_eq!(minors(&tenant.pod("gpu").await, "gpu"), [0]);
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn the_webhooks_follow_managed_resources_when_the_config_changes() {
    let cluster = Cluster::start([]).await;
    let (api, gateway, remote) = (&cluster.api, cluster.gateway(json!({})).await, cluster.mock().await);
    assert_eq!(annotation(&api.create(pod("before").asks(FPGA, 1)).await, MARKER), None);

    gateway.reconfigure(&cluster.plane, hosted_and([remote.volcano_entry(FPGA, json!({}))]));

    cluster.marks(pod("after").asks(FPGA, 1)).await;
    eventually("the older pod is marked", async || annotation(&api.pod("before").await, MARKER).is_some()).await;
}
