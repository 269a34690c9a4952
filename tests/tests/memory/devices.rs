//! Faults that operators of similar systems have reported, and use that the ledger cannot attribute.

use crate::support::volcano::eviction;
use crate::support::*;

const NODE: &str = "node-0";

fn container(gib: u64) -> Value {
    let amounts = if gib == 0 { json!({"cpu": "1"}) } else { json!({MEMORY: format!("{gib}Gi")}) };
    json!({"name": "c", "resources": {"requests": amounts, "limits": amounts}})
}

#[tokio::test]
async fn a_pod_is_charged_its_effective_request_once() {
    let sidecar = with(container(4), json!({"restartPolicy": "Always"}));
    for (init, apps, gib) in [
        (vec![container(10); 3], vec![container(4)], 10),
        (vec![sidecar.clone()], vec![container(4)], 8),
        (vec![sidecar, container(6)], vec![container(4)], 10),
        (vec![container(0)], vec![container(0), container(2), container(6)], 8),
    ] {
        let job = created(pod("job").with(json!({"spec": {"initContainers": init, "containers": apps}})));
        let leaves_six = created(pod("running").holding(0, 10).on("node-1"));
        let rig = Rig::start(json!({}), cluster(machines(2, 1), &[&leaves_six])).await;
        assert_eq!(rig.filter(&job, &[NODE, "node-1"]).await.passed, [NODE]);
        rig.bind(&job, NODE).await.unwrap();
        assert_eq!(rig.gib_used(NODE).await, [gib]);
    }
}

#[tokio::test]
async fn memory_asked_for_in_one_form_counts_in_the_other() {
    let rig = Rig::start(json!({}), cluster(machines(1, 1), &[])).await;
    rig.caller.place(&created(pod("by-ratio").asks(RATIO, 50)), NODE).await;
    rig.caller.place(&created(pod("by-bytes").gib(4)), NODE).await;
    for (job, fits) in [(pod("a").gib(5), 0), (pod("b").asks(RATIO, 26), 0), (pod("c").asks(RATIO, 25), 1)] {
        assert_eq!(rig.filter(&created(job), &[NODE]).await.passed.len(), fits);
    }
}

#[tokio::test]
async fn preemption_frees_one_whole_card_or_evicts_nobody() {
    let ranked = |pod: Pod, priority: i32| created(pod.with(json!({"spec": {"priority": priority}})));
    let [a, b, c, high] = [("a", 0, 1), ("b", 0, 1), ("c", 1, 1), ("high", 1, 100)]
        .map(|(name, card, priority)| ranked(pod(name).holding(card, 8).on(NODE), priority));
    let job = ranked(pod("job").gib(16), 50);
    let rig = Rig::start(json!({}), cluster(machines(1, 2), &[&a, &b, &c, &high])).await;

    rig.predicate(&job, NODE, &[]).await.refused(UNSCHEDULABLE);
    for verb in ["preemptable", "reclaimable"] {
        assert_eq!(rig.volcano(verb, eviction(&job, NODE, &[&c, &a, &b])).await.victims(), ["a", "b"]);
        assert_eq!(rig.volcano(verb, eviction(&job, NODE, &[&c, &a])).await.victims(), [""; 0]);
    }
    // Going by totals, kube-scheduler may propose any two.
    let proposal = |job: &Value| json!({"Pod": job, "NodeNameToVictims": {NODE: {"Pods": [a, c]}}});
    let pair = (vec!["uid-a".into(), "uid-b".into()], 0);
    assert_eq!(rig.kube("preempt", proposal(&job)).await, Answer::Preempted([(NODE.into(), pair)].into()));
    let needs_both_cards = ranked(pod("huge").asks(GPU, 200), 50);
    assert_eq!(rig.kube("preempt", proposal(&needs_both_cards)).await, Answer::Preempted([].into()));
    assert_eq!(rig.gib_used(NODE).await, [16, 16]);
}

#[tokio::test]
async fn scattered_room_is_refused_with_the_total_and_the_largest_piece() {
    let running = [0, 1, 2, 3].map(|card| created(pod(format!("on-{card}")).holding(card, 10).on(NODE)));
    let rig = Rig::start(json!({}), cluster(machines(1, 4), &running.each_ref())).await;
    let before = rig.ledger().await;
    for member in gang("gang", 3, |pod| pod.gib(8)).into_iter().skip(1).map(created) {
        let reason = rig.predicate(&member, NODE, &[]).await.refused(UNSCHEDULABLE);
        assert_mentions(reason, &["8Gi", "24Gi", "largest piece is 6Gi"]);
        rig.commit("bindTask", &member, NODE).await.unwrap_err();
    }
    assert_eq!(rig.ledger().await, before);
}

#[tokio::test]
async fn by_default_a_small_share_goes_to_a_partly_used_card() {
    let running = created(pod("running").holding(2, 10).on(NODE));
    let rig = Rig::start(json!({}), cluster(machines(1, 4), &[&running])).await;
    rig.caller.place(&created(pod("small").gib(2)), NODE).await;
    assert_eq!(rig.gib_used(NODE).await, [0, 0, 12, 0]);
}

#[tokio::test]
async fn each_node_is_refused_for_its_own_cause_and_explain_counts_them() {
    let remote = Remote::start().await;
    remote.set("predicate", Reply::Hang);
    let job = created(pod("job").gib(12).asks(FPGA, 1));
    let full = created(pod("running").holding(0, 10).on("full"));
    let nodes = ["full", "small", "sick", "slow"];
    let shaped =
        |name| machine(name, 1).card_gib(if name == "small" { 8 } else { 16 }).offers(FPGA, 1).offers(MEMORY, "1Ti");
    let mut objects = cluster(nodes.map(shaped), &[&job, &full]);
    let sick = objects.iter_mut().find(|object| object["kind"] == "Device" && name(object) == "sick").unwrap();
    sick["spec"]["devices"][0]["health"] = false.into();
    let entry = with(remote.volcano(&[FPGA], "predicate"), json!({"httpTimeout": "200ms"}));
    let rig = Rig::start(patient([entry]), objects).await;

    let filtered = rig.filter(&job, &nodes).await;
    let reason = |node: &str| filtered.retryable.get(node).or(filtered.unresolvable.get(node)).unwrap();
    assert_mentions(&filtered.retryable["full"], &["gpu-share", "12Gi", "6Gi"]);
    assert_mentions(&filtered.unresolvable["small"], &["gpu-share", "12Gi", "8Gi"]);
    assert_mentions(reason("sick"), &["gpu-share", "unhealthy"]);
    assert_mentions(&filtered.retryable["slow"], &[&remote.name(), "timed out"]);

    let explanation = rig.get("/api/explain/default/job").await;
    let counts: Vec<_> = items(&explanation["obstacles"]).iter().map(|obstacle| &obstacle["nodes"]).collect();
    assert_eq!(counts, [1; 4], "{explanation}");
    assert_mentions(&explanation["obstacles"], &["12Gi", "6Gi", "8Gi", "unhealthy", "timed out"]);
}

#[tokio::test]
async fn use_that_cannot_be_attributed_closes_only_that_node_to_only_device_pods() {
    let unreadable = |pod: Pod| pod.gib(1).annotated(ALLOCATED, "{not json");
    let shapes: [Shape; 3] = [|pod| pod.gib(1), |pod| pod.asks(NVIDIA, 1), unreadable];
    let nodes = ["node-0", "node-1", "node-2", "node-3"];
    let strays = std::array::from_fn::<_, 3, _>(|at| created(shapes[at](pod(format!("stray-{at}"))).on(nodes[at])));
    let rig = Rig::start(json!({}), cluster(machines(4, 2), &strays.each_ref())).await;

    let job = created(pod("job").gib(1));
    let filtered = rig.filter(&job, &nodes).await;
    assert_eq!(filtered.passed, ["node-3"]);
    for (node, stray) in nodes.iter().zip(&strays) {
        assert_mentions(&filtered.retryable[*node], &["closed"]);
        assert_mentions(rig.predicate(&job, node, &[]).await.reason(), &[name(stray)]);
        assert_mentions(rig.bind(&job, node).await.unwrap_err(), &[name(stray)]);
    }
    assert_eq!(rig.filter(&created(pod("cpu")), &nodes).await.passed, nodes);
}

#[tokio::test]
async fn finished_and_pending_pods_hold_nothing_whatever_they_claim() {
    let ended = |name: &str| created(pod(name).holding(0, 16).on(NODE).with(json!({"status": {"phase": name}})));
    let forger = created(pod("forger").holding(0, 1).gib(16));
    let rig = Rig::start(json!({}), cluster(machines(1, 1), &[&ended("Succeeded"), &ended("Failed"), &forger])).await;
    assert_eq!(rig.holders().await, [""; 0]);
    rig.bind(&forger, NODE).await.unwrap();
    assert_eq!(rig.gib_used(NODE).await, [16]);
}

#[tokio::test]
async fn a_node_with_no_device_object_takes_only_whole_card_vendor_requests() {
    let rig = Rig::start(json!({}), vec![machine(NODE, 2).offers(NVIDIA, 2).bare_node()]).await;
    for job in [pod("share").gib(1), pod("whole").asks(GPU, 100), pod("nic").asks(RDMA, 100)].map(created) {
        assert_mentions(&rig.filter(&job, &[NODE]).await.unresolvable[NODE], &["Device"]);
        assert_mentions(rig.bind(&job, NODE).await.unwrap_err(), &["Device"]);
    }
    rig.caller.place(&created(pod("vendor").asks(NVIDIA, 2)), NODE).await;
    assert_eq!(rig.holders().await, [""; 0]);
}

#[tokio::test]
async fn fpgas_are_granted_and_refused_under_their_own_name_through_both_dialects() {
    let settings = hosted_and([json!({"urlPrefix": "hosted://fpga"})]);
    let rig = Rig::start(settings, cluster([machine(NODE, 1).fpgas(2), machine("node-1", 1)], &[])).await;
    let [first, second, third] =
        ["first", "second", "third"].map(|name| created(pod(name).asks(HOSTED_FPGA, 60).gib(1)));
    let filtered = rig.filter(&first, &[NODE, "node-1"]).await;
    assert_eq!(filtered.passed, [NODE]);
    assert_mentions(&filtered.unresolvable["node-1"], &["hosted://fpga", "FPGA"]);

    rig.bind(&first, NODE).await.unwrap();
    assert_eq!(rig.predicate(&second, NODE, &[]).await, Answer::Yes);
    rig.commit("bindTask", &second, NODE).await.unwrap();
    assert_mentions(rig.predicate(&third, NODE, &[]).await.reason(), &["hosted://fpga", "FPGA"]);
    assert!(rig.filter(&third, &[NODE]).await.passed.is_empty());
    assert_mentions(rig.bind(&third, NODE).await.unwrap_err(), &["hosted://fpga"]);
    let node = rig.get(&format!("/api/nodes/{NODE}")).await;
    let mut granted: Vec<_> = items(&node["pods"]).iter().map(|claim| claim["minors"]["fpga"].to_string()).collect();
    granted.sort();
    assert_eq!(granted, ["[0]", "[1]"]);
}
