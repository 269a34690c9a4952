//! Volcano is offered only victims that its own plugins will let go.

use crate::support::volcano::eviction;
use crate::support::*;

fn ranked(pod: Pod, priority: i32) -> Value {
    created(pod.with(json!({"spec": {"priority": priority}})))
}

async fn victims(verb: &str, running: [&Value; 2], evictor: &Value) -> Vec<String> {
    let rig = Rig::start(json!({}), cluster(machines(1, 2), &running)).await;
    rig.volcano(verb, eviction(evictor, "node-0", &running)).await.victims()
}

#[tokio::test]
async fn a_pod_never_preempts_a_higher_priority() {
    let running = [0, 1].map(|card| ranked(pod(format!("high-{card}")).holding(card, 16).on("node-0"), 1000));
    assert_eq!(victims("preemptable", running.each_ref(), &ranked(pod("job").gib(16), 100)).await, [""; 0]);
}

#[tokio::test]
async fn a_system_pod_is_passed_over_for_one_that_may_go() {
    let system = pod("system").holding(0, 16).on("node-0").with(json!({"metadata": {"namespace": "kube-system"}}));
    let (system, ordinary) = (ranked(system, 0), ranked(pod("ordinary").holding(1, 16).on("node-0"), 10));
    for verb in ["preemptable", "reclaimable"] {
        let chosen = victims(verb, [&system, &ordinary], &ranked(pod("job").gib(16), 100)).await;
        assert_mentions(chosen.concat(), &["ordinary"]);
        assert_eq!(chosen.len(), 1);
    }
}

#[tokio::test]
async fn scores_leave_room_for_a_pods_own_preferences() {
    let heavy = json!({"extenders": [{"urlPrefix": "hosted://gpu-share", "strategy": "MostAllocated", "weight": 10}]});
    let rig = Rig::start(heavy, cluster(machines(2, 1), &[&created(pod("resident").holding(0, 8).on("node-0"))])).await;
    let scores = async |job: Pod| rig.volcano_scores(&created(job.gib(8)), &["node-0", "node-1"]).await;
    assert!(scores(pod("plain")).await[0] > 200.0);
    let yielding = scores(pod("choosy").prefers("node-1")).await;
    assert!(yielding[1] < yielding[0] && yielding[0] <= 100.001, "{yielding:?}");
}

#[tokio::test]
async fn reclaim_follows_volcanos_order_among_equals_and_once_its_cheapest_choice_is_rebuffed() {
    let running = [(0, 10), (1, 10), (2, 50)]
        .map(|(card, rank)| ranked(pod(format!("on-{card}")).holding(card, 16).on("node-0"), rank));
    let (rig, job) =
        (Rig::start(json!({}), cluster(machines(1, 3), &running.each_ref())).await, created(pod("job").gib(16)));
    let chosen = async |order: [usize; 3]| {
        rig.volcano("reclaimable", eviction(&job, "node-0", &order.map(|at| &running[at]))).await.victims().concat()
    };
    assert_mentions(chosen([2, 0, 1]).await, &["on-0"]);
    assert_mentions(chosen([2, 1, 0]).await, &["on-1"]);
    eventually("the first pod is offered", async || chosen([2, 1, 0]).await.contains("on-2")).await;
}
