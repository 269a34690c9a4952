//! Remote extenders that are down, slow or wrong.

use harness::caller::{PENDING, task};
use harness::ports::free_address;
use harness::prelude::*;

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn scheduling_goes_on_without_an_optional_scorer_but_not_without_a_devices_owner() {
    let cluster = Cluster::start(machines(2, 1).map(|machine| machine.offers(FPGA, 4))).await;
    let owner = cluster.mock().await;
    owner.set("bind", Behaviour::Fail);
    let scorer = json!({
        "urlPrefix": format!("http://{}", free_address()), "managedResources": [MEMORY], "ignorable": true,
        "predicateVerb": "predicate", "prioritizeVerb": "prioritize",
    });
    let settings = hosted_and([scorer, owner.kube_entry(FPGA, json!({"ignorable": true}))]);
    let (api, gateway) = (&cluster.api, cluster.gateway(settings).await);
    let _scheduler = cluster.kube_scheduler(&gateway).await;

    api.create_all([pod("gpu").gib(8), pod("fpga").asks(FPGA, 1)]).await;
    api.bound("gpu").await;
    api.event_with("fpga", &owner.url()).await;
    throughout(A_WHILE, "nobody binds in the owner's place", async || api.is_pending("fpga").await).await;
    owner.set("bind", Behaviour::Accept);
    api.bound("fpga").await;
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_remote_bind_that_times_out_after_succeeding_keeps_its_card() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let binder = cluster.mock().await;
    binder.set("bind", Behaviour::ActThenHang);
    let settings = hosted_and([binder.kube_entry(FPGA, json!({"httpTimeout": "2s"}))]);
    let (api, gateway) = (&cluster.api, cluster.gateway(settings).await);
    let (slow, next) = (api.create(pod("slow").gib(16).asks(FPGA, 1)).await, api.create(pod("next").gib(16)).await);

    gateway.caller.bind(&slow, "node-0").await.unwrap();
    assert_eq!(minors(&api.bound("slow").await, "gpu"), [0]);
    gateway.caller.bind(&next, "node-0").await.unwrap_err();
    assert_eq!(binder.pods("bind"), ["slow"]);
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_remote_binder_binds_from_inside_the_gate() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let binder = cluster.mock().await;
    let (api, _gateway) = (&cluster.api, cluster.gateway(hosted_and([binder.kube_entry(FPGA, json!({}))])).await);
    let job = api.create(pod("job").gib(8).asks(FPGA, 1)).await;

    // The remote's own Binding wins, so the outer one fails.
    api.try_bind(&job, "node-0").await.unwrap_err();
    assert_eq!(minors(&api.bound("job").await, "gpu"), [0]);
    assert_eq!(binder.pods("bind"), ["job"]);
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn on_a_full_cluster_reads_make_no_api_call_and_outrun_a_hanging_remote() {
    let cluster = Cluster::start(machines(500, 8)).await;
    let api = &cluster.api;
    let whole = |minor| json!({"minor": minor, "resources": {CORE: "100", RATIO: "100", MEMORY: "16Gi"}});
    let cards = json!({"gpu": (0..8).map(whole).collect::<Value>()});
    let running = |index| pod(format!("running-{index}")).asks(NVIDIA, 8).on(&format!("node-{index}"));
    api.create_all((0..475).map(|index| running(index).annotated(ALLOCATED, &cards))).await;
    let remote = cluster.mock().await;
    remote.set("predicate", Behaviour::Hang);
    let settings = hosted_and([remote.volcano_entry(FPGA, json!({"httpTimeout": "1h"}))]);
    let (gateway, proxy) = cluster.proxied_gateway(settings).await;
    let share = api.create(pod("share").gib(8)).await;
    let names: Vec<_> = (0..500).map(|index| format!("node-{index}")).collect();
    let caller = &gateway.caller;

    proxy.delay(Duration::from_millis(200));
    let before = proxy.requests().len();
    let by_name = json!({"Pod": share, "NodeNames": names});
    assert_eq!(items(&caller.post("/kube/filter", &by_name).await["NodeNames"]).len(), 25);
    assert!(!items(&caller.post("/kube/prioritize", &by_name).await).is_empty());
    for (index, node) in names.iter().enumerate() {
        assert_eq!(caller.predicate(&share, node, &[]).await.is_ok(), index >= 475, "{node}");
    }
    let nodes: Value = names[475..].iter().map(|node| json!({"Name": node})).collect();
    let scores = caller.post("/volcano/prioritize", &json!({"task": task(&share, "", PENDING), "nodes": nodes})).await;
    assert!(scores["nodeScore"]["node-499"].is_number(), "{scores}");
    let is_upkeep = |call: &String| ["watch=true", "leases", "admissionregistration"].iter().any(|s| call.contains(s));
    let calls: Vec<_> = proxy.requests().split_off(before).into_iter().filter(|call| !is_upkeep(call)).collect();
    assert_eq!(calls, [""; 0]);

    let hung = api.create(pod("hung").gib(8).asks(FPGA, 1)).await;
    // The remote never answers and has an hour to do so, so only `volcano.answerWithin` can end this call.
    assert_mentions(caller.predicate(&hung, "node-499", &[]).await.unwrap_err(), &[&remote.url(), "timed out"]);
    eventually("the remote has the call", async || remote.pods("predicate") == ["hung"]).await;
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn the_pod_event_counts_each_cause_and_names_its_extender() {
    let cluster = Cluster::start([]).await;
    let api = &cluster.api;
    let faults = [("small", 8, "a100", true), ("model", 16, "t4", true), ("sick", 16, "a100", false)];
    for (node, card_gib, model, health) in faults.into_iter().chain([("slow", 16, "a100", true)]) {
        let machine = machine(node, 2).card_gib(card_gib).offers(FPGA, 1);
        let mut device = machine.device();
        for card in device["spec"]["devices"].as_array_mut().unwrap() {
            merge(card, json!({"labels": {"model": model}, "health": health}));
        }
        api.create_all([device, machine.node()]).await;
    }
    let remote = cluster.mock().await;
    remote.set("predicate", Behaviour::HangOnNode("slow"));
    let mut settings = hosted_and([remote.volcano_entry(FPGA, json!({}))]);
    // Otherwise kube-scheduler itself would rule out the node with no healthy card.
    settings["publishAllocatable"] = false.into();
    let gateway = cluster.gateway(settings).await;
    let _scheduler = cluster.kube_scheduler(&gateway).await;

    let hint = json!({"gpu": {"selector": {"matchLabels": {"model": "a100"}}}});
    api.create(pod("picky").gib(12).asks(FPGA, 1).annotated(HINT, hint)).await;
    let event = api.event_with("picky", "FailedScheduling").await;
    assert_mentions(&event, &["0/4 nodes", "gpu-share", "12Gi", "selector", "health", &remote.url()]);

    let explained = harness::gateway::run(&["explain", "default/picky", "--url", &gateway.caller.url]).await;
    assert_mentions(explained, &["gpu-share", "12Gi", "8Gi"]);
}
