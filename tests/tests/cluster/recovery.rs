//! Late events, watch gaps and restarts.

use harness::prelude::*;
use harness::proxy::Proxy;

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_deletion_missed_by_the_watch_is_repaired_by_the_relist() {
    let cluster = Cluster::start([machine("node-0", 8).nics(1, 1)]).await;
    let (api, (gateway, proxy)) = (&cluster.api, cluster.proxied_gateway(json!({})).await);
    let shape = |name| pod(name).asks(NVIDIA, 8).vf();
    let (old, new) = (api.create(shape("old")).await, api.create(shape("new")).await);
    gateway.caller.place(&old, "node-0").await;

    proxy.hold_pod_watches();
    api.delete(&pod_path("old")).await;
    gateway.caller.fits(&new, "node-0").await.unwrap_err();
    proxy.expire_pod_watches();
    gateway.caller.place(&new, "node-0").await;
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_pod_refused_on_stale_news_is_placed_soon_after_the_news_arrives() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, (gateway, proxy)) = (&cluster.api, cluster.proxied_gateway(json!({})).await);
    let _scheduler = cluster.kube_scheduler(&gateway).await;
    api.create(pod("first").gib(16)).await;
    api.bound("first").await;

    for (running, phase, next) in [("first", "Succeeded", "second"), ("second", "Failed", "third")] {
        proxy.hold_pod_watches();
        api.set_phase(running, phase).await;
        let waiting = api.create(pod(next).gib(16)).await;
        let answer = gateway.caller.filter(&waiting, &["node-0"]).await;
        assert!(answer["FailedNodes"]["node-0"].is_string(), "{answer}");
        assert!(answer["FailedAndUnresolvableNodes"]["node-0"].is_null(), "{answer}");
        api.event_with(next, "gpu-share").await;
        // Let the retries that kube-scheduler makes on its own die down. Left alone, it then waits five minutes.
        throughout(A_WHILE, "the pod waits", async || api.is_pending(next).await).await;

        proxy.release();
        within(Duration::from_secs(30), "the pod is placed", async || !api.is_pending(next).await).await;
    }
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_terminating_pod_keeps_its_card_and_a_namesake_inherits_nothing() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let first = api.create(pod("worker").gib(16)).await;
    gateway.caller.place(&first, "node-0").await;
    let next = api.create(pod("next").gib(16)).await;

    api.request(http::Method::DELETE, &pod_path("worker")).send().await.unwrap().error_for_status().unwrap();
    cluster.pod_changes_seen().await;
    gateway.caller.bind(&next, "node-0").await.unwrap_err();
    api.delete(&pod_path("worker")).await;
    api.create(pod("worker").gib(16)).await;
    gateway.caller.bind(&first, "node-0").await.unwrap_err();
    gateway.caller.place(&next, "node-0").await;
    assert!(api.is_pending("worker").await);
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn nothing_is_answered_before_the_ledger_is_rebuilt() {
    let cluster = Cluster::start(machines(1, 2)).await;
    let api = &cluster.api;
    api.create(pod("running").holding(0, 16).on("node-0")).await;
    let next = api.create(pod("next").gib(16)).await;
    cluster.install_chart().await;
    let proxy = Proxy::start(cluster.plane.api_as(User::Gateway)).await;
    proxy.stall("/v1/pods");
    let kubeconfig = cluster.plane.kubeconfig_via(User::Gateway, &proxy.url());
    let mut gateway = Gateway::spawn(&cluster.plane, json!({}), &kubeconfig);

    let caller = gateway.caller.clone();
    eventually("the gateway listens", async || caller.get("/healthz").await).await;
    let node_watches = || proxy.requests().iter().filter(|call| call.contains("/nodes?watch=true")).count();
    holds_until(
        || node_watches() >= 3,
        "the gateway refuses",
        async || {
            let (ready, fits) = (caller.get("/readyz").await, caller.fits(&next, "node-0").await);
            ready.is_err() && fits.is_err() && caller.bind(&next, "node-0").await.is_err()
        },
    )
    .await;
    proxy.release();
    gateway.ready().await;
    caller.place(&next, "node-0").await;
    assert_eq!(minors(&api.pod("next").await, "gpu"), [1]);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn the_ledger_survives_restarts_of_the_api_server_and_the_gateway() {
    let mut cluster = Cluster::start([machine("node-0", 2).nics(1, 2)]).await;
    let (api, mut gateway) = (cluster.api.clone(), cluster.gateway(json!({})).await);
    let pods = api.create_all(["kept", "deleted", "late", "extra"].map(|name| pod(name).gib(12).vf())).await;
    gateway.caller.place(&pods[0], "node-0").await;
    gateway.caller.place(&pods[1], "node-0").await;

    cluster.plane.restart_apiserver().await;
    api.delete(&pod_path("deleted")).await;
    eventually("the freed card is granted", async || gateway.caller.bind(&pods[2], "node-0").await).await;

    let running = gateway.caller.clone();
    let ledger = async || serde_json::from_str::<Value>(&running.get("/api/nodes").await.unwrap()).unwrap();
    let before = eventually("the gateway has seen the last Binding", async || {
        let ledger = ledger().await;
        if items(&ledger[0]["pods"]).iter().all(|claim| claim["stage"] == "bound") { Ok(ledger) } else { Err(ledger) }
    })
    .await;
    assert_mentions(&before, &["kept", "late"]);
    gateway.restart().await;
    assert_eq!(ledger().await, before);
    gateway.caller.bind(&pods[3], "node-0").await.unwrap_err();
    cluster.checker.assert_clean().await;
}
