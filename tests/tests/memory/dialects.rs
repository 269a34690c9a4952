//! Either scheduler with remotes of either dialect: who is called, with what, and how often.

use std::sync::Arc;

use futures::future::join_all;
use tokio::sync::Barrier;

use crate::support::fixtures::{self, recorded_cluster, roomy};
use crate::support::*;

const THREE: [&str; 3] = ["node-0", "node-1", "node-2"];

fn fpga_pod() -> Value {
    created(pod("job").asks(FPGA, 2))
}

fn fpga_cluster() -> Vec<Value> {
    cluster(machines(3, 1).map(|machine| machine.offers(FPGA, 4)), &[])
}

fn judge_node(body: &Value) -> Value {
    match text(&body["node"]["Name"]) {
        "node-1" => json!({"status": "busy", "code": 2}),
        "node-2" => json!({"status": "wrong model", "code": 3}),
        _ => json!({}),
    }
}

fn judge_nodes(body: &Value) -> Value {
    let mut answer =
        json!({"FailedNodes": {"node-1": "busy"}, "FailedAndUnresolvableNodes": {"node-2": "wrong model"}});
    match body["Nodes"]["items"].as_array() {
        Some(nodes) => answer["Nodes"] = json!({"items": [nodes.iter().find(|node| name(node) == "node-0")]}),
        None => answer["NodeNames"] = json!(["node-0"]),
    }
    answer
}

#[tokio::test]
async fn every_caller_gets_the_verdicts_of_every_kind_of_remote() {
    let [volcano, by_name, by_node] = Remote::several().await;
    volcano.set("predicate", Reply::With(judge_node));
    [&by_name, &by_node].iter().for_each(|remote| remote.set("filter", Reply::With(judge_nodes)));
    let (pod, nodes): (_, Vec<_>) = (fpga_pod(), machines(3, 1).map(|machine| machine.node()).collect());

    for (remote, entry) in [
        (&volcano, volcano.volcano(&[FPGA], "predicate")),
        (&by_name, by_name.kube(&[FPGA], "filter")),
        (&by_node, with(by_node.kube(&[FPGA], "filter"), json!({"nodeCacheCapable": false}))),
    ] {
        let rig = Rig::start(patient([entry]), fpga_cluster()).await;
        assert_eq!(rig.predicate(&pod, "node-0", &[]).await, Answer::Yes);
        assert_mentions(rig.predicate(&pod, "node-1", &[]).await.refused(UNSCHEDULABLE), &[&remote.name(), "busy"]);
        assert_mentions(rig.predicate(&pod, "node-2", &[]).await.refused(UNRESOLVABLE), &["wrong model"]);

        let whole = rig.kube("filter", json!({"Pod": pod, "Nodes": {"items": nodes}})).await.filtered();
        let named = rig.filter(&pod, &THREE).await;
        assert_eq!((whole.whole, named.whole), (true, false));
        for filtered in [whole, named] {
            assert_eq!(filtered.passed, ["node-0"]);
            assert_eq!((filtered.retryable.len(), filtered.unresolvable.len()), (1, 1));
            assert_mentions(&filtered.retryable["node-1"], &[&remote.name(), "busy"]);
            assert_mentions(&filtered.unresolvable["node-2"], &[&remote.name(), "wrong model"]);
        }
    }

    for call in by_name.calls("filter") {
        assert_eq!((&call.json["Pod"], items(&call.json["NodeNames"]).len()), (&pod, 3));
        assert_eq!(call.json["Nodes"], Value::Null);
    }
    for call in by_node.calls("filter") {
        let sent = items(&call.json["Nodes"]["items"]);
        assert_eq!((&call.json["Pod"], &call.json["NodeNames"], sent.len()), (&pod, &Value::Null, 3));
        assert!(sent.iter().all(|node| node["metadata"]["labels"]["kubernetes.io/hostname"] == name(node)));
        assert!(sent.iter().all(|node| node["status"]["allocatable"]["cpu"] == "128"));
    }
}

#[tokio::test]
async fn a_volcano_remote_gets_volcanos_units_from_kube_scheduler() {
    let remote = Remote::start().await;
    let running = created(pod("running").asks(FPGA, 1).on("node-0"));
    let rig =
        Rig::start(patient([remote.volcano(&[FPGA], "predicate")]), [fpga_cluster(), vec![running]].concat()).await;
    rig.filter(&fpga_pod(), &["node-0"]).await;

    let body = remote.only_call("predicate").json;
    let (task, node) = (&body["task"], &body["node"]);
    assert_eq!([&task["UID"], &task["Name"], &task["Namespace"]], ["uid-job", "job", "default"]);
    assert_eq!((&task["Pod"], &task["Status"]), (&fpga_pod(), &json!(PENDING)));
    assert_eq!([text(&node["Name"]), name(&node["Node"])], ["node-0"; 2]);
    let amounts =
        |resource: &Value| [&resource["MilliCPU"], &resource["ScalarResources"][FPGA]].map(|it| it.as_f64().unwrap());
    assert_eq!(amounts(&task["Resreq"]), [100.0, 2000.0]);
    assert_eq!(amounts(&node["Allocatable"]), [128_000.0, 4000.0]);
    assert_eq!(amounts(&node["Used"]), [100.0, 1000.0]);
    assert_eq!(amounts(&node["Idle"]), [127_900.0, 3000.0]);
}

#[tokio::test]
async fn a_volcano_remote_may_refuse_in_the_form_of_any_release() {
    let remote = Remote::start().await;
    let rig = Rig::start(patient([remote.volcano(&[FPGA], "predicate")]), fpga_cluster()).await;
    let pod = fpga_pod();
    for pass in [json!({}), json!({"status": "", "code": 2}), json!({"status": null}), json!({"status": [{"Code": 0}]})]
    {
        remote.says("predicate", pass);
        assert_eq!(rig.predicate(&pod, "node-0", &[]).await, Answer::Yes);
    }
    for without_code in [json!({"errorMessage": "why"}), json!({"ErrorMessage": "why"}), json!({"status": "why"})] {
        remote.says("predicate", without_code);
        assert_mentions(rig.predicate(&pod, "node-0", &[]).await.reason(), &["why"]);
    }
    for (statuses, code) in [
        (json!([{"Code": 0}, {"Code": 2, "Reason": "why"}]), UNSCHEDULABLE),
        (json!([{"Code": 3, "Reason": "why"}]), UNRESOLVABLE),
        (json!([{"Code": 2, "Reason": "busy"}, {"Code": 3, "Reason": "why"}]), UNRESOLVABLE),
    ] {
        remote.says("predicate", json!({"status": statuses}));
        assert_mentions(rig.predicate(&pod, "node-0", &[]).await.refused(code), &["why"]);
    }
}

#[tokio::test]
async fn a_remote_of_the_callers_dialect_gets_the_original_bytes() {
    const VERBS: &str = "predicate prioritize bindTask allocateFunc deallocateFunc preemptable reclaimable \
        jobEnqueueable jobEnqueued jobReady queueOverused onSessionOpen onSessionClose";
    let is_volcanos = |fixture: &fixtures::Fixture| fixture.release != Release::Kube;
    let from = |folder: &str| fixtures::all().into_iter().filter(|it| it.name.contains(folder)).rev().collect();
    let [volcano, by_name, by_node] = Remote::several().await;
    let kube = |remote: &Remote| remote.kube(&[RDMA], "filter prioritize preempt bind");
    for (remote, entry, bodies) in [
        (
            &volcano,
            with(volcano.volcano(&[RDMA], VERBS), json!({"supportMultiMachine": true})),
            fixtures::one_of_each_verb().into_iter().filter(is_volcanos).collect::<Vec<_>>(),
        ),
        (&by_name, kube(&by_name), from("nodecache")),
        (&by_node, with(kube(&by_node), json!({"nodeCacheCapable": false})), from("fullnodes")),
    ] {
        let rig = Rig::start(with(patient([]), json!({"extenders": [entry]})), recorded_cluster(roomy)).await;
        for fixture in bodies {
            let earlier = remote.calls(&fixture.verb).len();
            rig.send(&fixture.path(), fixture.bytes.clone()).await;
            let calls = remote.calls(&fixture.verb).split_off(earlier);
            assert!(calls.len() == 1 && calls[0].bytes == fixture.bytes, "{}", fixture.name);
        }
    }
}

#[tokio::test]
async fn only_extenders_whose_resources_the_pod_requests_are_called() {
    let [fpga, mlu, everything] = Remote::several().await;
    let entries = [fpga.volcano(&[FPGA], "predicate"), mlu.kube(&[MLU], "filter"), everything.kube(&[], "filter")];
    let rig = Rig::start(patient(entries), fpga_cluster()).await;
    let init = json!({"name": "init", "resources": {"requests": {FPGA: "1"}, "limits": {FPGA: "1"}}});
    let pods = [
        pod("plain"),
        pod("gpu").gib(1),
        pod("zero").asks(FPGA, 0).asks(MLU, "0m"),
        pod("init").with(json!({"spec": {"initContainers": [init]}})),
        pod("limit").with(json!({"spec": {"containers": [{"name": "main", "resources": {"limits": {MLU: "1"}}}]}})),
        pod("both").asks(FPGA, 1).asks(MLU, 1),
    ];
    for pod in pods.map(created) {
        assert_eq!(rig.predicate(&pod, "node-0", &[]).await, Answer::Yes);
        assert_eq!(rig.filter(&pod, &["node-0"]).await.passed, ["node-0"]);
    }
    assert_eq!(fpga.pods("predicate"), ["init", "init", "both", "both"]);
    assert_eq!(mlu.pods("filter"), ["limit", "limit", "both", "both"]);
    assert_eq!(everything.calls("filter").len(), 12);
}

#[tokio::test]
async fn remotes_are_called_concurrently() {
    let remotes: [_; 3] = Remote::several().await;
    let all_three = Reply::After(Arc::new(Barrier::new(3)));
    for verb in ["predicate", "filter", "prioritize"] {
        remotes.iter().for_each(|remote| remote.set(verb, all_three.clone()));
    }
    let [first, second] = [0, 1].map(|at| remotes[at].volcano(&[FPGA], "predicate prioritize"));
    let rig = Rig::start(patient([first, second, remotes[2].kube(&[FPGA], "filter prioritize")]), fpga_cluster()).await;

    let pod = fpga_pod();
    assert_eq!(rig.predicate(&pod, "node-0", &[]).await, Answer::Yes);
    assert_eq!(rig.filter(&pod, &["node-0"]).await.passed, ["node-0"]);
    rig.volcano_scores(&pod, &THREE).await;
    rig.kube_scores(&pod, &THREE).await;
    assert_eq!(rig.metric(&["extender_duration", "_count", "127.0.0.1"]).await, 12.0);
    assert_eq!(rig.metric(&["extender_errors"]).await, 0.0);
}

#[tokio::test]
async fn one_filter_asks_a_volcano_remote_about_its_nodes_concurrently() {
    let remote = Remote::start().await;
    remote.set("predicate", Reply::After(Arc::new(Barrier::new(3))));
    let rig = Rig::start(patient([remote.volcano(&[FPGA], "predicate")]), fpga_cluster()).await;
    assert_eq!(rig.filter(&fpga_pod(), &THREE).await.passed, THREE);
}

#[tokio::test]
async fn connections_are_reused() {
    let remote = Remote::start().await;
    let rig = Rig::start(patient([remote.volcano(&[FPGA], "predicate")]), fpga_cluster()).await;
    for _ in 0..50 {
        rig.predicate(&fpga_pod(), "node-0", &[]).await;
    }
    assert_eq!(remote.calls("predicate").len(), 50);
    // A call can start just before the last one's connection is back in the pool.
    assert!(remote.connections() <= 5, "{} connections", remote.connections());
}

#[tokio::test]
async fn volcanos_predicates_for_one_pod_become_one_filter() {
    let remote = Remote::start().await;
    let rig = Rig::start(patient([remote.kube(&[FPGA], "filter")]), cluster(machines(16, 0), &[])).await;
    let nodes: Vec<_> = (0..16).map(|index| format!("node-{index}")).collect();
    for pod in ["first", "second"].map(|name| created(pod(name).asks(FPGA, 1))) {
        let answers = join_all(nodes.iter().map(|node| rig.predicate(&pod, node, &[]))).await;
        assert_eq!(answers, vec![Answer::Yes; 16]);
    }
    assert_eq!(remote.pods("filter"), ["first", "second"]);
    assert_eq!(items(&remote.calls("filter")[0].json["NodeNames"]).len(), 16);
}

#[tokio::test]
async fn a_batched_verdict_does_not_outlive_volcanos_session() {
    let remote = Remote::start().await;
    remote.says("filter", json!({"NodeNames": []}));
    let rig = Rig::start(patient([remote.kube(&[FPGA], "filter")]), fpga_cluster()).await;
    rig.predicate(&fpga_pod(), "node-0", &[]).await.refused(UNSCHEDULABLE);
    remote.set("filter", Reply::Accept);
    // Volcano's default period between sessions. The silence is the input: any call would prolong the session.
    pace::between_rounds(Duration::from_secs(1)).await;
    assert_eq!(rig.predicate(&fpga_pod(), "node-0", &[]).await, Answer::Yes);
}
