//! What `LeastFragmentation` learns, each effect against a case where a tight fit would be wrong.

use extenders::{ledger::Ledger, model::Strategy::LeastFragmentation};
use serde_json::{Value, json};

use crate::{
    cluster::{arrive, bind, empty_ledger, ledger_of, named, node_objects, run},
    support::with,
};

/// Shows the ledger a workload that has come and gone.
fn teach(ledger: &mut Ledger, pods: &[Value]) {
    for (at, pod) in pods.iter().cycle().take(700).enumerate() {
        arrive(ledger, with(pod.clone(), json!({"metadata": {"uid": at.to_string()}})));
        ledger.forget_pod(&at.to_string());
    }
}

fn place(ledger: &mut Ledger, pod: Value) -> String {
    let applicant = arrive(ledger, pod);
    let node = ledger.best_node(&applicant).unwrap().to_string();
    bind(ledger, &applicant, &node).unwrap();
    node
}

#[test]
fn a_gap_that_suits_the_usual_pod_is_kept_for_it() {
    let in_percent = ["gpu=50", "gpu=25", "gpu=25"];
    let in_bytes = ["gpu-memory=8Gi", "gpu-memory=4Gi", "gpu-memory=4Gi"];
    let by_compute = ["gpu-core=50 gpu-memory=1Gi", "gpu-core=25 gpu-memory=1Gi", "gpu-core=25 gpu-memory=1Gi"];
    for [usual, quarter, small] in [in_percent, in_bytes, by_compute] {
        let mut ledger = ledger_of(LeastFragmentation, &[("half-free", 1), ("mostly-free", 1), ("idle", 8)]);
        run(&mut ledger, named("a", usual), "half-free");
        run(&mut ledger, named("b", quarter), "mostly-free");
        teach(&mut ledger, &[named("usual", usual)]);
        assert_eq!(place(&mut ledger, named("small", small)), "mostly-free", "{usual}");
    }
}

#[test]
fn the_card_is_chosen_by_the_same_prices_as_the_node() {
    let mut ledger = ledger_of(LeastFragmentation, &[("node", 2)]);
    run(&mut ledger, named("a", "gpu=50"), "node");
    let whole = run(&mut ledger, named("b", "gpu=100"), "node");
    run(&mut ledger, named("c", "gpu=50"), "node");
    ledger.forget_pod("b");
    let quarter_used = run(&mut ledger, named("d", "gpu=25"), "node");
    assert_eq!(whole, quarter_used);
    ledger.forget_pod("c");
    teach(&mut ledger, &[named("usual", "gpu=50")]);
    assert_eq!(run(&mut ledger, named("small", "gpu=25"), "node"), quarter_used);
}

#[test]
fn a_pod_with_a_choice_avoids_the_model_that_others_depend_on() {
    let mut ledger = empty_ledger(LeastFragmentation);
    [node_objects("wanted", 2, "T4"), node_objects("plentiful", 8, "A100")]
        .into_iter()
        .flatten()
        .for_each(|object| ledger.apply(object));
    let captive =
        with(named("captive", "gpu=100"), json!({"spec": {"nodeSelector": {"node.koordinator.sh/gpu-model": "T4"}}}));
    // Counted, this one pod would outweigh all of the captives.
    arrive(&mut ledger, named("typo", "gpu=100000000"));
    teach(&mut ledger, &[captive, named("free", "gpu=100")]);
    assert_eq!(place(&mut ledger, named("pod", "gpu=100")), "plentiful");
}

#[test]
fn a_pod_hungry_for_cpu_goes_where_it_strands_no_card() {
    let mut ledger = ledger_of(LeastFragmentation, &[("short-of-cpu", 2), ("roomy", 4)]);
    run(&mut ledger, named("hog", "cpu=48"), "short-of-cpu");
    teach(&mut ledger, &[named("usual", "gpu=100 cpu=8")]);
    assert_eq!(place(&mut ledger, named("hungry", "gpu=100 cpu=16")), "roomy");
}

#[test]
fn room_for_a_wide_pod_is_kept_while_a_narrower_space_will_do() {
    let mut ledger = ledger_of(LeastFragmentation, &[("four", 4), ("five", 5)]);
    teach(&mut ledger, &[named("wide", "gpu=400")]);
    assert_eq!(place(&mut ledger, named("single", "gpu=100")), "five");
}

#[test]
fn a_pod_can_ask_to_spread() {
    let mut ledger = ledger_of(LeastFragmentation, &[("used", 1), ("idle", 1)]);
    run(&mut ledger, named("a", "gpu=50"), "used");
    let spread = with(
        named("spread", "gpu=50"),
        json!({"metadata": {"annotations": {"extender-gateway.io/placement": "spread"}}}),
    );
    assert_eq!(place(&mut ledger, spread), "idle");
}
