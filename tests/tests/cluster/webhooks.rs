//! The webhooks stay whole and reachable, or the gateway says so.

use harness::cluster::chart;
use harness::link::Link;
use harness::ports::free_address;
use harness::prelude::*;
use harness::process::{asset, output};

fn mutating() -> String {
    format!("{ADMISSION}/mutatingwebhookconfigurations/{RELEASE}")
}

async fn narrow(cluster: &Cluster) {
    let mut webhooks = cluster.api.get(&mutating()).await["webhooks"].take();
    for webhook in webhooks.as_array_mut().unwrap() {
        let term = json!({"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["default"]});
        webhook["namespaceSelector"] = json!({"matchExpressions": [term]});
    }
    cluster.api.patch(&mutating(), &json!({"webhooks": webhooks})).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn replacing_the_rendered_chart_leaves_the_webhooks_alone() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let mut gateway = cluster.gateway(json!({})).await;
    gateway.process.pause();
    let before = cluster.api.get(&mutating()).await;

    let mut helm = cluster.helm();
    helm.args(["template", RELEASE, "--kube-version=1.34.0"]).arg(chart());
    let mut kubectl = asset("kubectl");
    kubectl
        .arg("--kubeconfig")
        .arg(cluster.plane.kubeconfig(User::Admin))
        .arg("--cache-dir")
        .arg(cluster.plane.path("kubectl"));
    kubectl.args(["replace", "--filename"]).arg(cluster.plane.write_new("rendered.yaml", &output(helm).await));
    output(kubectl).await;
    assert_eq!(cluster.api.get(&mutating()).await["webhooks"], before["webhooks"]);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn with_the_webhooks_gone_a_marked_pod_cannot_be_bound() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, mut gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let job = api.create(pod("job").gib(8)).await;
    gateway.process.pause();
    api.delete(&mutating()).await;
    let (trial, binding) = (format!("{}/binding?dryRun=All", pod_path("job")), binding(&job, "node-0"));
    let has_noticed = async || match api.try_post(&trial, &binding).await {
        Err(refusal) if refusal.message.contains("failed calling webhook") => Err(refusal),
        _ => Ok(()),
    };
    eventually("the API server no longer calls the gate", has_noticed).await;
    assert_mentions(api.try_bind(&job, "node-0").await.unwrap_err(), &["skipped"]);

    gateway.process.resume();
    eventually("the gate is back", async || api.bind("job", "node-0").await).await;
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_namespace_selector_is_removed_and_reported_if_it_keeps_coming_back() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let gateway = cluster.gateway(json!({})).await;
    for _ in 0..3 {
        narrow(&cluster).await;
        let is_whole = async || cluster.api.get(&mutating()).await["webhooks"][1]["namespaceSelector"] == json!({});
        eventually("the selector is removed", is_whole).await;
    }
    narrow(&cluster).await;
    gateway.logs("keeps adding a namespaceSelector").await;
    let is_reported = async || gateway.caller.get("/metrics").await.unwrap().contains("webhooks_narrowed 1");
    eventually("the gauge shows it", is_reported).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_replica_is_ready_only_while_the_api_server_can_reach_the_webhooks() {
    let cluster = Cluster::start([]).await;
    cluster.install_chart().await;
    let listen = free_address();
    let firewall = Link::to(listen).await;
    firewall.freeze();
    let settings = json!({"admission": {"listen": listen, "url": format!("https://{}", firewall.address())}});
    let mut gateway = Gateway::spawn(&cluster.plane, settings, &cluster.plane.kubeconfig(User::Gateway));

    gateway.logs("the API server cannot reach the webhooks").await;
    throughout(A_WHILE * 2, "it is not ready", async || gateway.caller.get("/readyz").await.is_err()).await;
    firewall.thaw();
    gateway.ready().await;
    cluster.webhook_in_force().await;

    firewall.freeze();
    let refusal = eventually("it is not ready", async || gateway.caller.get("/readyz").await.err()).await;
    assert_mentions(refusal, &["cannot reach the webhooks"]);
}
