//! Who may use a hold, how much of it, and which one.

use extenders::{
    agents::Agents,
    model::{Phase, Strategy},
};
use serde_json::{Value, json};

use crate::support::*;

const NO_MATCH: &str = "never, reservation: node(s) no reservations match reservation affinity";
const ORDER: &str = "scheduling.koordinator.sh/reservation-order";

fn requiring(pod: Value, affinity: Value) -> Value {
    annotated(pod, "reservation-affinity", affinity)
}

fn named(limits: &str) -> Value {
    requiring(owner(limits), json!({"name": "a"}))
}

fn spec(hold: Value, spec: Value) -> Value {
    with(hold, json!({"spec": spec}))
}

fn allowing(hold: Value, allocatable: &str) -> Value {
    with(hold, json!({"status": {"allocatable": resources(allocatable)}}))
}

fn setting_aside(hold: Value, amounts: &str) -> Value {
    let aside = json!({"resources": resources(amounts)}).to_string();
    with(hold, json!({"metadata": {"annotations": {"node.koordinator.sh/reservation": aside}}}))
}

fn whole_card() -> Value {
    hold("a", "Aligned", "g0=100")
}

#[test]
fn a_hold_serves_owners_and_borrowers_and_keeps_strangers_out() {
    let machine = Machine::cards(1).holding(whole_card());
    assert_eq!(machine.place(&owner("gpu=50")), "g0 @a");
    assert_eq!(
        machine.place(&labelled(owner("gpu=50"), "scheduling.koordinator.sh/reservation-ignored", "true")),
        "g0"
    );
    let held = "reservation: wants 50% of a card; every card is full; Reservations hold the rest for other pods";
    assert_eq!(machine.place(&pod("gpu=50")), held);
}

#[test]
fn only_available_holds_serve_and_only_active_ones_hold() {
    for (phase, expected) in [("Waiting", "reservation"), ("Odd", "reservation"), ("Pending", "g0"), ("Failed", "g0")] {
        let machine = Machine::cards(1).holding(with(whole_card(), json!({"status": {"phase": phase}})));
        assert_eq!(machine.place(&owner("gpu=50")).split(':').next(), Some(expected), "{phase}");
    }
}

#[test]
fn any_owner_entry_may_match_and_all_of_its_parts_must() {
    let job = json!([{"apiVersion": "batch/v1", "kind": "Job", "name": "train", "uid": "7", "controller": true}]);
    let pod = with(named("gpu=50"), json!({"metadata": {"ownerReferences": job}}));
    for (owners, matches) in [
        (json!([]), false),
        (json!([{}]), true),
        (json!([{"object": {"name": "other"}}, {"object": {"name": "web", "namespace": "shop"}}]), true),
        (json!([{"object": {"name": "web"}, "labelSelector": {"matchLabels": {"team": "ops"}}}]), false),
        (json!([{"controller": {"kind": "Job", "name": "train", "namespace": "shop", "controller": true}}]), true),
        (json!([{"controller": {"kind": "Job", "name": "train", "namespace": "lab"}}]), false),
        (json!([{"controller": {"uid": "8"}}]), false),
    ] {
        let machine = Machine::cards(1).holding(spec(whole_card(), json!({"owners": owners})));
        assert_eq!(machine.place(&pod), if matches { "g0 @a" } else { NO_MATCH }, "{owners}");
    }
}

#[test]
fn affinity_sees_node_labels_under_the_holds_own_and_respects_taints() {
    let terms = |key, value| {
        let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
        json!({"requiredDuringSchedulingIgnoredDuringExecution": {"reservationSelectorTerms": [term]}})
    };
    let tainted = json!({"taints": [{"key": "night", "effect": "NoSchedule"}]});
    let cordoned = json!({"unschedulable": true});
    let tolerating = |key| json!({"tolerations": [{"key": key, "operator": "Exists"}]});
    for (patch, affinity, matches) in [
        (json!({}), json!({"reservationSelector": {"zone": "z1", "tier": "gold"}}), true),
        (json!({}), json!({"reservationSelector": {"tier": "iron"}}), false),
        (json!({}), terms("zone", "z1"), true),
        (json!({}), terms("tier", "iron"), false),
        (json!({}), json!({"name": "b"}), false),
        (tainted.clone(), json!({}), false),
        (tainted.clone(), tolerating("night"), true),
        (tainted, json!({"name": "a", "reservationSelector": {"tier": "iron"}}), true),
        (cordoned.clone(), json!({}), false),
        (cordoned, tolerating("node.kubernetes.io/unschedulable"), true),
    ] {
        let machine = Machine::cards(2).node_label("zone", "z1").node_label("tier", "iron");
        let machine = machine.holding(spec(labelled(whole_card(), "tier", "gold"), patch));
        let placed = machine.place(&requiring(owner("gpu=50"), affinity.clone()));
        assert_eq!(placed, if matches { "g0 @a" } else { NO_MATCH }, "{affinity}");
    }
}

#[test]
fn aligned_tops_up_from_the_node_and_restricted_does_not() {
    let machine = |policy| Machine::cards(2).holding(hold("a", policy, "g1=50")).running(&["g1=25 @a"]);
    assert_eq!(machine("Aligned").place(&named("gpu=75")), "g1 @a");
    assert_eq!(machine("Restricted").place(&named("gpu=25")), "g1 @a");
    assert_eq!(
        machine("Restricted").place(&named("gpu=30")),
        "reservation: Reservation(s) Insufficient gpu devices: wants 30% of a card; only 25% is free, on card 1 (Reservation a)"
    );
    assert_eq!(machine("Restricted").place(&owner("gpu=30")), "g0");
}

#[test]
fn restricted_leaves_what_it_did_not_reserve_to_the_node() {
    let machine = Machine::switched(1, 1).holding(hold("a", "Restricted", "g1=8Gi"));
    assert_eq!(machine.place(&named("gpu-memory=8Gi gpu-core=90 rdma=100")), "g1 n0 @a");
    assert_eq!(machine.place(&owner("rdma=100")), "n0");
}

#[test]
fn a_consumer_counts_once_and_one_of_an_unknown_hold_counts_beside_it() {
    let machine = |consumer| Machine::cards(1).holding(hold("a", "Aligned", "g0=50")).running(&[consumer]);
    assert_eq!(machine("g0=50 @a").place(&pod("gpu=50")), "g0");
    assert!(machine("g0=50 @gone").place(&pod("gpu=1")).starts_with("reservation"));
}

#[test]
fn allocate_once_is_the_default_and_serves_one_pod() {
    let machine = Machine::cards(1).holding(spec(whole_card(), json!({"allocateOnce": null})));
    assert_eq!(machine.place(&named("gpu=10")), "g0 @a");
    assert!(machine.running(&["g0=10 @a"]).place(&named("gpu=10")).contains("already allocated"));
}

#[test]
fn restricted_quantities_give_exact_reasons() {
    let restricted = |allocatable| allowing(hold("a", "Restricted", "g0=100"), allocatable);
    let place = |hold, limits| Machine::cards(2).holding(hold).running(&["g0=25 @a"]).place(&named(limits));
    let reason = |text| format!("reservation: Reservation(s) {text} (Reservation a)");
    assert_eq!(
        place(restricted("gpu=100 pods=1"), "gpu=10"),
        reason("Too many pods, requested: 1, used: 1, capacity: 1")
    );
    assert_eq!(place(restricted("gpu=100 pods=2"), "gpu=10"), "g0 @a");
    let shares = "Insufficient koordinator.sh/gpu.shared, requested: 1, used: 1, capacity: 1";
    assert_eq!(
        place(restricted("gpu-memory-ratio=100 gpu.shared=1"), "gpu-memory-ratio=10 gpu.shared=1"),
        reason(shares)
    );

    let aside = || setting_aside(restricted("gpu-core=100 gpu-memory=16Gi"), "gpu-core=60");
    assert_eq!(place(aside(), "gpu=15"), "g0 @a");
    let core = "Insufficient koordinator.sh/gpu-core, requested: 16, used: 25, capacity: 40";
    assert_eq!(place(aside(), "gpu=16"), reason(core));
    assert!(place(aside(), "gpu=41").starts_with("never, "));
    let narrowed =
        annotated(aside(), "reservation-restricted-options", json!({"resources": ["koordinator.sh/gpu-memory"]}));
    assert_eq!(place(narrowed, "gpu=75"), "g0 @a");

    let ratio_aside = || setting_aside(restricted("nvidia.com/gpu=1"), "gpu-memory-ratio=50");
    assert_eq!(place(ratio_aside(), "gpu-memory=4Gi"), "g0 @a");
    assert!(place(ratio_aside(), "gpu-memory=5Gi").contains("Insufficient koordinator.sh/gpu-memory-ratio"));
}

#[test]
fn an_aligned_hold_keeps_its_set_aside_amount_out_of_the_nodes_total() {
    let machine = Machine::cards(2).holding(setting_aside(allowing(whole_card(), "gpu=100"), "gpu-core=60"));
    assert_eq!(machine.place(&named("gpu=100")), "g0 @a");
    assert!(
        machine.running(&["g1=100"]).place(&named("gpu=50")).contains("Insufficient koordinator.sh/gpu-core by node")
    );
}

#[test]
fn owners_get_the_held_cards_and_vfs_whatever_the_topology_prefers() {
    let machine = Machine::switched(4, 1).holding(hold("a", "Aligned", "g6=100 n3=1#2")).running(&["g0=100"]);
    let pod = joint(hinted(owner("gpu=100 rdma=1"), json!({"rdma": {"vfSelector": {}}})), "SamePCIe");
    assert_eq!(machine.place(&pod), "g6 n3#2 @a");
    assert_eq!(machine.node_label("node.koordinator.sh/gpu-model", "H100").place(&owner("gpu=200")), "g6 g7 @a");

    let one_vf = Machine::of([nic(0, 1)]).holding(hold("a", "Aligned", "n0=1#0"));
    let stranger = hinted(crate::support::pod("rdma=1"), json!({"rdma": {"vfSelector": {}}}));
    assert!(one_vf.place(&stranger).starts_with("reservation"));
}

#[test]
fn nomination_takes_the_lowest_order_then_the_fullest() {
    let (large, small) = (hold("a", "Restricted", "g0=100"), hold("b", "Restricted", "g1=50"));
    let both = |a, b| Machine::cards(2).holding(a).holding(b);
    assert_eq!(both(large.clone(), small.clone()).place(&owner("gpu=50")), "g1 @b");
    assert_eq!(both(large.clone(), labelled(small.clone(), ORDER, "1")).place(&owner("gpu=60")), "g0 @a");
    let ordered = |hold: &Value, order| labelled(hold.clone(), ORDER, order);
    assert_eq!(both(ordered(&large, "3"), ordered(&small, "20")).place(&owner("gpu=50")), "g0 @a");

    let holds = [
        hold("c", "Restricted", "g0=10"),
        large.clone(),
        ordered(&small, "0"),
        ordered(&large, "20"),
        ordered(&large, "3"),
    ];
    let ranks = holds.map(|hold| Machine::cards(2).holding(hold).pool().reservation_rank(&request(&owner("gpu=50"))));
    assert!(ranks[0].is_none() && ranks.is_sorted_by(|a, b| a < b), "{ranks:?}");
}

#[test]
fn a_malformed_reservation_keeps_its_devices_and_serves_nobody() {
    for (patch, field) in [
        (json!({"allocatePolicy": "Strict"}), "spec.allocatePolicy"),
        (json!({"ttl": "soon"}), "spec.ttl"),
        (json!({"expires": "tomorrow"}), "spec.expires"),
        (json!({"owners": [{"labelSelector": {"team": "ml"}}]}), "spec.owners[0].labelSelector.team"),
        (json!({"template": {"spec": {"containers": 1}}}), "spec.template.spec.containers"),
    ] {
        let hold = spec(whole_card(), patch);
        assert_eq!(reservation(&hold).problem.unwrap().field, field);
        assert_eq!(Machine::cards(2).holding(hold).place(&owner("gpu=50")), "g1");
    }
    let unreadable = Machine::cards(2).holding(annotated(whole_card(), "device-allocated", json!([1])));
    assert!(unreadable.place(&pod("gpu=1")).starts_with("never, reservation: Reservation a has an unreadable"));
    assert_eq!(reservation(&json!({"metadata": {}, "spec": 3})).phase, Phase::Pending);
}

#[test]
fn placing_a_reservation_takes_no_other_hold_and_mixes_no_unset_policy() {
    let place = |existing, policy| {
        let template = labelled(owner("gpu=100"), "scheduling.koordinator.sh/reservation-ignored", "true");
        let pending = reservation(&json!({"metadata": {}, "spec": {"allocatePolicy": policy, "template": template}}));
        let request = Agents::INSTALLED.requests_of_reservation(&pending, &|_| true).unwrap().unwrap();
        let outcome =
            Machine::cards(2).holding(hold("a", existing, "g0=100")).pool().allocate(&request, &Strategy::default());
        outcome
            .map(|grant| (grant.devices[0].minor.unwrap(), grant.reservation))
            .map_err(|refusal| refusal.describe(&request, None))
    };
    assert_eq!(place("Aligned", "Restricted"), Ok((1, None)));
    assert_eq!(place("", ""), Ok((1, None)));
    assert!(place("", "Aligned").unwrap_err().contains("conflicts with Reservation a"));
    assert!(place("Restricted", "").is_err());
}

#[test]
fn the_default_ttl_does_not_cut_a_later_expiry_short() {
    let next_week = "2027-01-08T00:00:00Z";
    for (spec, expected) in [
        (json!({}), Some("2027-01-02T00:00:00Z")),
        (json!({"ttl": "1h30m"}), Some("2027-01-01T01:30:00Z")),
        (json!({"ttl": "24h0m0s", "expires": next_week}), Some(next_week)),
        (json!({"ttl": "2h", "expires": next_week}), Some("2027-01-01T02:00:00Z")),
        (json!({"ttl": "0s", "expires": next_week}), None),
    ] {
        let parsed = reservation(&json!({"metadata": {"creationTimestamp": "2027-01-01T00:00:00Z"}, "spec": spec}));
        assert_eq!(parsed.expires_at.map(|at| at.to_string()).as_deref(), expected, "{spec}");
    }
}
