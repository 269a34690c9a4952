//! No device pod is bound without its allocation, whoever changes or schedules it.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use base64::prelude::*;
use harness::prelude::*;
use harness::schedulers::start_kube_scheduler;
use harness::server::{Server, json_response};

fn only_volcano() -> Value {
    json!({"admission": {"schedulerNames": ["volcano"]}})
}

fn default_callers() -> Value {
    json!({"admission": {"schedulerNames": null}})
}

/// Another webhook, called after the gateway's, that applies `patch` to the pods labelled `later`.
async fn later_webhook(cluster: &Cluster, patch: Value) -> [Server; 2] {
    let was_called = Arc::new(AtomicBool::new(false));
    let calls = was_called.clone();
    let plain = Server::http(move |request| {
        calls.store(true, Relaxed);
        let review: Value = serde_json::from_slice(request.body()).unwrap();
        let patch = BASE64_STANDARD.encode(patch.to_string());
        let response =
            json!({"uid": review["request"]["uid"], "allowed": true, "patchType": "JSONPatch", "patch": patch});
        async move {
            json_response(
                200,
                &json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}),
            )
        }
    })
    .await;
    let (secure, certificate) = harness::tls::terminate(plain.address, false).await;
    let webhook = json!({
        "name": "later.example.com", "admissionReviewVersions": ["v1"], "sideEffects": "None",
        "clientConfig": {"url": format!("https://{}", secure.address), "caBundle": BASE64_STANDARD.encode(certificate)},
        "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": ["pods"]}],
        "objectSelector": {"matchLabels": {"later": "yes"}},
    });
    let kind = json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration"});
    let mut configuration = json!({"metadata": {"name": "later"}, "webhooks": [webhook]});
    merge(&mut configuration, kind);
    cluster.api.create(configuration).await;
    let trial = pod("trial").labelled("later", "yes").into();
    eventually("the API server calls the later webhook", async || {
        // Whether such a pod is admitted is for each test to say.
        cluster.api.try_post(&format!("{PODS}?dryRun=All"), &trial).await.ok();
        was_called.load(Relaxed)
    })
    .await;
    [plain, secure]
}

/// Waits until the API server sends the gate this pod's Binding, though it has no annotations to show for it.
async fn reaches_the_gate(cluster: &Cluster, name: &str) {
    let (path, bare) = (format!("{}/binding?dryRun=All", pod_path(name)), binding(&pod(name).into(), ""));
    eventually(&format!("the gate knows {name} by name"), async || {
        let refusal = cluster.api.try_post(&path, &bare).await.unwrap_err();
        if refusal.message.contains("the Binding names no node") { Ok(()) } else { Err(refusal) }
    })
    .await;
}

async fn gateway_for_volcano(cluster: &Cluster) -> Gateway {
    cluster.install_chart().await;
    let mut gateway = Gateway::spawn(&cluster.plane, only_volcano(), &cluster.plane.kubeconfig(User::Gateway));
    gateway.ready().await;
    cluster.marks(pod("probe").gib(1).in_group("any")).await;
    gateway
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_gpu_that_a_later_webhook_adds_is_seen() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let _gateway = gateway_for_volcano(&cluster).await;
    let resources = json!({"limits": {NVIDIA: "1"}, "requests": {NVIDIA: "1"}});
    let _webhook =
        later_webhook(&cluster, json!([{"op": "add", "path": "/spec/containers/0/resources", "value": resources}]))
            .await;

    let refusal = cluster.api.try_create(pod("plain").labelled("later", "yes")).await.unwrap_err();
    assert_mentions(refusal, &["default-scheduler does not call"]);
    cluster.api.create(pod("volcanos").labelled("later", "yes").in_group("any")).await;
    eventually("it is marked", async || annotation(&cluster.api.pod("volcanos").await, MARKER).is_some()).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_pod_that_a_later_webhook_hands_to_volcano_is_admitted() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, _gateway) = (&cluster.api, gateway_for_volcano(&cluster).await);
    let _webhook =
        later_webhook(&cluster, json!([{"op": "add", "path": "/spec/schedulerName", "value": "volcano"}])).await;

    let created = api.create(pod("job").gib(8).labelled("later", "yes")).await;
    assert_eq!(created["spec"]["schedulingGates"], Value::Null);
    api.nominated("job").await;
    api.bind("job", "node-0").await.unwrap();
    assert_eq!(minors(&api.pod("job").await, "gpu"), [0]);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn by_default_a_scheduler_that_never_calls_cannot_skip_the_gate() {
    let cluster = Cluster::start(machines(1, 2)).await;
    let (api, _gateway) = (&cluster.api, cluster.gateway(default_callers()).await);
    let _scheduler = start_kube_scheduler(&cluster.plane, json!({}));
    api.create_all((0..3).map(|index| pod(format!("pod-{index}")).gib(10))).await;

    let bound = async || api.list(&format!("{PODS}?fieldSelector=spec.nodeName!=")).await.len();
    eventually("the API server, being on loopback, gets two pods through", async || bound().await >= 2).await;
    throughout(A_WHILE, "the third fits no card", async || bound().await == 2).await;
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn by_default_a_scheduler_that_calls_works_and_is_soon_spared_the_hold() {
    let cluster = Cluster::start(machines(1, 2)).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(default_callers()).await);
    let _scheduler = cluster.kube_scheduler(&gateway).await;
    let is_held = |pod: &Value| !items(&pod["spec"]["schedulingGates"]).is_empty();
    assert!(is_held(&api.create(pod("first").gib(8)).await));
    assert_eq!(minors(&api.bound("first").await, "gpu").len(), 1);

    let trial = async |pod: Pod| api.try_post(&format!("{PODS}?dryRun=All"), &pod.into()).await.unwrap();
    eventually("such pods are no longer held", async || !is_held(&trial(pod("next").gib(4)).await)).await;
    assert!(is_held(&trial(pod("other-resource").asks(NVIDIA, 1)).await));
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_tenant_cannot_lift_the_hold() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (tenant, (_gateway, proxy)) =
        (cluster.plane.api_as(User::Tenant), cluster.proxied_gateway(default_callers()).await);
    proxy.stall("schedulingGates");
    tenant.create(pod("job").gib(8)).await;
    let (path, lift) = (format!("{}?dryRun=All", pod_path("job")), json!({"spec": {"schedulingGates": null}}));
    let refusal = eventually("the policy is in force", async || tenant.try_patch(&path, &lift).await.err()).await;
    assert_mentions(refusal, &["unknown-scheduler"]);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_pod_that_waits_for_a_new_node_does_not_skip_the_gate() {
    let cluster = Cluster::start([machine("vendors", 0).offers(NVIDIA, 1)]).await;
    let (api, _gateway) = (&cluster.api, gateway_for_volcano(&cluster).await);
    let _scheduler = start_kube_scheduler(&cluster.plane, json!({}));
    let pooled = |name, pool| pod(name).asks(NVIDIA, 1).with(json!({"spec": {"nodeSelector": {"pool": pool}}}));
    api.create(pod("fills-the-vendors-node").asks(NVIDIA, 1)).await;
    api.bound("fills-the-vendors-node").await;
    api.create_all([pooled("shared", "ours"), pooled("plain", "theirs"), pod("queued").asks(NVIDIA, 1)]).await;
    api.event_with("shared", "FailedScheduling").await;
    for name in ["shared", "plain", "queued"] {
        reaches_the_gate(&cluster, name).await;
    }

    let in_pool = |machine: Machine, pool| machine.with(json!({"metadata": {"labels": {"pool": pool}}})).objects();
    for object in in_pool(machine("node-0", 2), "ours") {
        api.create(object).await;
    }
    for name in ["shared", "queued"] {
        assert_eq!(minors(&api.bound(name).await, "gpu").len(), 1, "{name}");
    }
    api.create_all(in_pool(machine("node-1", 0).offers(NVIDIA, 1), "theirs")).await;
    assert_eq!(allocation(&api.bound("plain").await), Value::Null);
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_node_whose_device_is_gone_for_a_while_takes_no_vendor_pod() {
    let cluster = Cluster::start([]).await;
    let (api, machine) = (&cluster.api, machine("node-0", 1).offers(NVIDIA, 1));
    api.create_all([machine.bare_node(), machine.device()]).await;
    let gateway = cluster.gateway(json!({})).await;
    let _scheduler = cluster.kube_scheduler(&gateway).await;
    api.create(pod("share").gib(8)).await;
    api.bound("share").await;

    api.delete(&format!("{DEVICES}/node-0")).await;
    api.create(pod("whole").asks(NVIDIA, 1)).await;
    throughout(A_WHILE, "the used card is not handed out", async || api.is_pending("whole").await).await;
    api.delete(&pod_path("share")).await;
    throughout(A_WHILE, "nor the free one, unrecorded", async || api.is_pending("whole").await).await;
    api.create(machine.device()).await;
    assert_eq!(minors(&api.bound("whole").await, "gpu"), [0]);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_tenant_cannot_close_a_node_with_a_gpu_that_it_lacks() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (tenant, _gateway) = (cluster.plane.api_as(User::Tenant), cluster.gateway(json!({})).await);
    let squatter = pod("squatter").asks("volcano.sh/vgpu-number", 1).on("node-0");
    assert_mentions(tenant.try_create(squatter).await.unwrap_err(), &["does not offer"]);
    tenant.create(pod("unrelated").asks(FPGA, 1).on("node-0")).await;
}
