//! Commits through admission of the Binding, which is how stock Volcano binds.

use futures::future::join_all;
use harness::mock::REFUSAL;
use harness::prelude::*;

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn both_binding_resources_gain_the_allocation() {
    let cluster = Cluster::start(machines(1, 2)).await;
    let (api, _gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    api.create(pod("modern").gib(16)).await;
    api.bind("modern", "node-0").await.unwrap();
    let legacy = api.create(pod("legacy").gib(16)).await;
    api.create(binding(&legacy, "node-0")).await;

    let mut cards = [minors(&api.bound("modern").await, "gpu"), minors(&api.bound("legacy").await, "gpu")];
    cards.sort();
    assert_eq!(cards, [[0], [1]]);
    let extra = api.create(pod("extra").gib(1)).await;
    assert_mentions(api.try_create(binding(&extra, "node-0")).await.unwrap_err(), &["gpu-share"]);
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn simultaneous_bindings_never_share_a_card() {
    let cluster = Cluster::start(machines(1, 4)).await;
    let (api, _gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let pods = api.create_all((0..12).map(|index| pod(format!("pod-{index}")).gib(9))).await;
    let outcomes = join_all(pods.iter().map(|pod| api.bind(name(pod), "node-0"))).await;
    assert_eq!(outcomes.iter().flatten().count(), 4, "{outcomes:?}");
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_dry_run_holds_nothing_and_calls_no_remote() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let remote = cluster.mock().await;
    let (api, _gateway) = (&cluster.api, cluster.gateway(hosted_and([remote.volcano_entry(FPGA, json!({}))])).await);
    let dry = api.create(pod("dry").gib(16).asks(FPGA, 1)).await;
    api.try_post(&format!("{}/binding?dryRun=All", pod_path("dry")), &binding(&dry, "node-0")).await.unwrap();

    api.create(pod("real").gib(16)).await;
    api.bind("real", "node-0").await.unwrap();
    assert_eq!(api.pod("dry").await, dry);
    assert!(remote.calls("bindTask").is_empty());
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn pods_that_were_pending_before_the_install_pass_through_the_gate() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let api = &cluster.api;
    api.create_all([pod("early").gib(8), pod("cpu")]).await;
    let _gateway = cluster.gateway(json!({})).await;

    eventually("the early pod is marked", async || annotation(&api.pod("early").await, MARKER) == Some("true")).await;
    api.bind("early", "node-0").await.unwrap();
    assert_eq!(minors(&api.pod("early").await, "gpu"), [0]);
    assert_eq!(annotation(&api.pod("cpu").await, MARKER), None);
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_refused_commit_writes_an_event_and_steers_the_retry_elsewhere() {
    let cluster = Cluster::start(machines(2, 1)).await;
    let remote = cluster.mock().await;
    remote.set("bindTask", Behaviour::RefuseNode("node-0"));
    let (api, gateway) = (&cluster.api, cluster.gateway(hosted_and([remote.volcano_entry(FPGA, json!({}))])).await);
    let job = api.create(pod("job").gib(8).asks(FPGA, 1)).await;

    gateway.caller.predicate(&job, "node-0", &[]).await.unwrap();
    assert_mentions(api.bind("job", "node-0").await.unwrap_err(), &[REFUSAL]);
    gateway.caller.predicate(&job, "node-0", &[]).await.unwrap_err();
    assert_mentions(api.event_with("job", "FailedBinding").await, &[REFUSAL]);
    gateway.caller.predicate(&job, "node-1", &[]).await.unwrap();
    api.bind("job", "node-1").await.unwrap();
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn an_admitted_binding_that_never_lands_is_freed() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let api = &cluster.api;
    // Validation comes after the gate, so this policy rejects a Binding that the gateway has already committed.
    api.create_all(policy("reject-lost", "CREATE", &["pods/binding"], "request.name != 'lost'")).await;
    let gateway = cluster.gateway(json!({})).await;
    let (lost, next) = (api.create(pod("lost").gib(16)).await, api.create(pod("next").gib(16)).await);
    let dry_run = format!("{}/binding?dryRun=All", pod_path("lost"));
    eventually("the policy is in force", async || api.try_post(&dry_run, &binding(&lost, "node-0")).await.err()).await;

    assert_mentions(api.bind("lost", "node-0").await.unwrap_err(), &["reject-lost"]);
    gateway.caller.fits(&next, "node-0").await.unwrap_err();
    gateway.caller.place(&next, "node-0").await;
    let fenced = api.pod("lost").await;
    assert_ne!(fenced["metadata"]["resourceVersion"], lost["metadata"]["resourceVersion"]);
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn with_no_way_to_commit_volcano_is_refused_and_told_the_remedy() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({"admission": null})).await);
    let (gpu, cpu) = (api.create(pod("gpu").gib(8)).await, api.create(pod("cpu")).await);

    assert_mentions(gateway.caller.predicate(&gpu, "node-0", &[]).await.unwrap_err(), &["admission", "sendsBindTask"]);
    gateway.caller.predicate(&cpu, "node-0", &[]).await.unwrap();
    gateway.caller.place(&gpu, "node-0").await;
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn while_the_gateway_is_down_only_device_pods_wait() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, mut gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    api.create(pod("waiting").gib(8)).await;
    gateway.stop().await;
    let _scheduler = cluster.kube_scheduler(&gateway).await;

    let own = json!({"metadata": {"namespace": RELEASE}, "spec": {"serviceAccountName": RELEASE}});
    api.create_all([pod("cpu"), pod("own").with(own)]).await;
    api.bound("cpu").await;
    let own = format!("/api/v1/namespaces/{RELEASE}/pods/own");
    eventually("the gateway's own pod is bound", async || node_of(&api.get(&own).await).is_some()).await;
    api.event_with("waiting", "FailedScheduling").await;
    assert_mentions(api.bind("waiting", "node-0").await.unwrap_err(), &["webhook"]);
    assert_mentions(api.try_create(pod("new").gib(8)).await.unwrap_err(), &["webhook"]);

    gateway.restart().await;
    assert_eq!(minors(&api.bound("waiting").await, "gpu"), [0]);
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn the_token_is_required_and_stays_out_of_pod_events() {
    const TOKEN: &str = "a-token-for-this-test-only";
    let cluster = Cluster::start(machines(1, 2)).await;
    let (api, mut gateway) = (&cluster.api, cluster.gateway(json!({"auth": {"token": TOKEN}})).await);
    let fits = api.create(pod("fits").gib(8)).await;
    let stranger = harness::caller::Caller::new(gateway.caller.url.clone(), None);
    stranger.bind(&fits, "node-0").await.unwrap_err();
    assert!(api.is_pending("fits").await);

    let _scheduler = cluster.kube_scheduler(&gateway).await;
    api.bound("fits").await;
    api.create(pod("too-large").gib(20)).await;
    api.event_with("too-large", "gpu-share").await;
    gateway.process.kill();
    // A new node makes kube-scheduler try again.
    api.create(machine("node-1", 2).node()).await;
    api.event_with("too-large", "connection refused").await;

    let seen = format!("{}{}{}", api.get("/api/v1/events").await, api.get(PODS).await, gateway.process.log());
    assert!(!seen.contains(TOKEN), "{seen}");
}
