//! Replicas of one workload keep apart where that strands little.

use std::sync::Arc;

use extenders::{
    ledger::{Hosting, Ledger},
    model::Strategy,
    objects::Object,
};
use serde_json::{Value, json};

use crate::{
    cluster::{arrive, bind, ledger_of, named, run},
    support::{read, with},
};

const NODES: [(&str, u32); 4] = [("a", 2), ("b", 2), ("c", 2), ("d", 2)];

/// The node and the card of each of four quarter-card pods.
fn place_four(ledger: &mut Ledger, kind: &str, metadata: Value) -> String {
    let owner = json!({"ownerReferences": [{"kind": kind, "uid": "owner", "controller": true}]});
    let place = |at| {
        let pod =
            with(named(&format!("web-{at}"), "gpu=25"), json!({"metadata": with(owner.clone(), metadata.clone())}));
        let applicant = arrive(ledger, pod);
        let node = ledger.best_node(&applicant).unwrap().to_string();
        format!("{node}{}", bind(ledger, &applicant, &node).unwrap()[0])
    };
    Vec::from_iter((0..4).map(place)).join(" ")
}

#[test]
fn replicas_take_a_node_each_and_then_a_card_each() {
    for kind in ["ReplicaSet", "StatefulSet"] {
        assert_eq!(place_four(&mut ledger_of(Strategy::default(), &NODES), kind, json!({})), "a0 b0 c0 d0");
    }
    assert_eq!(place_four(&mut ledger_of(Strategy::default(), &NODES[..2]), "ReplicaSet", json!({})), "a0 b0 a1 b1");
    assert_eq!(place_four(&mut ledger_of(Strategy::default(), &[("a", 1)]), "ReplicaSet", json!({})), "a0 a0 a0 a0");
}

#[test]
fn jobs_and_gangs_pack_and_so_do_replicas_when_it_is_turned_off() {
    const PACKED: &str = "a0 a0 a0 a0";
    assert_eq!(place_four(&mut ledger_of(Strategy::default(), &NODES), "Job", json!({})), PACKED);

    let mut ledger = ledger_of(Strategy::default(), &NODES);
    ledger.apply(Object::PodGroup(read(
        json!({"metadata": {"namespace": "shop", "name": "g"}, "spec": {"minMember": 4}}),
    )));
    assert_eq!(
        place_four(&mut ledger, "StatefulSet", json!({"annotations": {"scheduling.k8s.io/group-name": "g"}})),
        PACKED
    );

    let mut ledger = ledger_of(Strategy::default(), &NODES);
    ledger.set_hosting(Arc::new(Hosting { spreads_replicas: false, ..Hosting::clone(ledger.hosting()) }));
    assert_eq!(place_four(&mut ledger, "ReplicaSet", json!({})), PACKED);
}

#[test]
fn replicas_share_a_card_rather_than_break_the_last_ones_that_most_pods_need_whole() {
    let mut ledger = ledger_of(Strategy::default(), &[("busy", 16), ("also-busy", 16), ("a", 1), ("b", 1), ("c", 1)]);
    for at in 0..32 {
        run(&mut ledger, named(&format!("whole-{at}"), "gpu=100"), ["busy", "also-busy"][at % 2]);
    }
    assert_eq!(place_four(&mut ledger, "ReplicaSet", json!({})), "a0 a0 a0 a0");
}

#[test]
fn replicas_keep_apart_on_cards_that_are_all_in_use() {
    let mut ledger = ledger_of(Strategy::default(), &NODES);
    for (at, (node, _)) in NODES.iter().flat_map(|node| [node; 2]).enumerate() {
        run(&mut ledger, named(&format!("large-{at}"), "gpu=51"), node);
    }
    run(&mut ledger, named("small", "gpu=10"), "a");
    let placed = place_four(&mut ledger, "ReplicaSet", json!({}));
    assert!(NODES.iter().all(|(node, _)| placed.contains(node)), "{placed}");
}
