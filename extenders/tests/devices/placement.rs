//! Which devices a pod gets, and what it is told when it gets none.

use extenders::model::{
    DeviceKind::Gpu,
    Strategy::{self, BestFit, LeastAllocated, MostAllocated},
};
use serde_json::{Value, json};

use crate::support::*;

const MODEL: &str = "node.koordinator.sh/gpu-model";
const POLICY: &str = "node.koordinator.sh/gpu-partition-policy";

fn sick(device: Value) -> Value {
    with(device, json!({"health": false}))
}

fn with_vf(pod: Value) -> Value {
    hinted(pod, json!({"rdma": {"vfSelector": {}}}))
}

fn scoped(limits: &str, scope: &str) -> Value {
    hinted(pod(limits), json!({"gpu": {"requiredTopologyScope": scope}}))
}

#[test]
fn strategies_order_cards_with_and_without_topology() {
    let cards = [card(0, "16Gi"), card(1, "80Gi"), card(2, "16Gi"), card(3, "16Gi")];
    for machine in [Machine::of(cards.clone()), Machine::of(cards.map(|card| on_switch(card, 0)))] {
        let machine = machine.running(&["g0=10", "g1=70", "g2=50", "g3=5"]);
        let placed = [LeastAllocated, MostAllocated, BestFit].map(|it| machine.place_by(&pod("gpu=20"), it));
        assert_eq!(placed, ["g3", "g1", "g2"]);
    }
}

#[test]
fn nodes_are_scored_on_totals_after_placement() {
    let score =
        |machine: Machine, strategy: Strategy| strategy.node_score(&machine.pool(), &request(&pod("gpu=50")), Gpu);
    let quarter_used = || Machine::cards(4).running(&["g0=50"]);
    assert_eq!((score(quarter_used(), LeastAllocated), score(quarter_used(), MostAllocated)), (75.0, 25.0));
    assert!(score(Machine::cards(1), BestFit) > score(Machine::cards(4).running(&["g0=100 g1=100 g2=50"]), BestFit));
    assert_eq!(score(Machine::of([nic(0, 0)]), MostAllocated), 0.0);
}

#[test]
fn both_memory_forms_are_charged_and_checked() {
    // Each is 0% once truncated, yet together they take over 3% of the card.
    let crumbs = Machine::cards(1).running(&["g0=160Mi"; 4]);
    assert_eq!(crumbs.place(&pod("gpu=96")), "g0");
    assert_eq!(crumbs.place(&pod("gpu=97")), "full: wants 97% of a card; only 96% is free, on card 0");
    let by_ratio = Machine::of([card(0, "16Gi"), card(1, "80Gi")]).running(&["g0=75", "g1=75"]);
    assert_eq!(by_ratio.place(&pod("gpu-memory=5Gi")), "g1");
    assert!(by_ratio.place(&pod("gpu-memory=21Gi")).starts_with("full"));
}

#[test]
fn refusals_set_what_was_asked_against_what_there_is() {
    let scattered = || Machine::cards(4).running(&["g0=10Gi", "g1=10Gi", "g2=10Gi", "g3=10Gi"]);
    let half_sick = || Machine::of([card(0, "16Gi"), sick(card(1, "80Gi"))]);
    let selector = json!({"gpu": {"selector": {"matchLabels": {"model": "A100"}}}});
    let isolated = labelled(pod("gpu=50"), "koordinator.sh/gpu-isolation-provider", "HAMi-core");
    for (machine, pod, expected) in [
        (
            scattered(),
            pod("gpu-memory=8Gi"),
            "full: wants 8Gi of a card; 24Gi is free but the largest piece is 6Gi, on card 0",
        ),
        (
            Machine::cards(2).running(&["g0=1"]),
            pod("gpu=200"),
            "full: wants 2 whole cards; 199% is free but only 1 card has room",
        ),
        (
            Machine::cards(1).running(&["g0=60"]),
            pod("gpu-core=50 gpu-memory=1Gi"),
            "full: wants 1Gi of a card with 50% compute; only 40% compute is free, on card 0",
        ),
        (
            Machine::cards(1).running(&["g0=100", "g0=100"]),
            pod("gpu=1"),
            "full: wants 1% of a card; every card is full",
        ),
        (scattered(), pod("gpu-memory=20Gi"), "never, too_large: wants 20Gi of a card; the largest card has 16Gi"),
        (scattered(), pod("nvidia.com/gpu=16"), "never, too_large: wants 16 whole cards; the node has only 4"),
        (scattered(), pod("gpu=100 rdma=1"), "never, too_large: wants 1% of a NIC; the node has no NICs"),
        (
            Machine::cards(1),
            pod("gpu-core=200 gpu-memory=1Gi"),
            "never, too_large: wants 1Gi of a card with 200% compute; the largest card has 100% compute",
        ),
        (half_sick(), pod("gpu=200"), "never, unhealthy: wants 2 whole cards; 1 of 2 cards is unhealthy"),
        (half_sick(), pod("gpu-memory=40Gi"), "never, unhealthy: wants 40Gi of a card; 1 of 2 cards is unhealthy"),
        (
            Machine::cards(2),
            hinted(pod("gpu=10"), selector),
            "never, selector: wants 10% of a card; the selector matches 0 of 2 cards",
        ),
        (
            Machine::cards(1),
            isolated.clone(),
            "never, isolation: wants 50% of a card; the node lacks the label koordinator.sh/gpu-isolation-provider=HAMi-core",
        ),
        (Machine::cards(1).node_label("koordinator.sh/gpu-isolation-provider", "HAMi-core"), isolated, "g0"),
    ] {
        assert_eq!(machine.place(&pod), expected);
    }
}

#[test]
fn nearer_misses_are_closer() {
    let request = request(&pod("gpu-memory=12Gi rdma=100"));
    let machines = [
        Machine::of([]),
        Machine::of([card(0, "8Gi")]),
        Machine::switched(1, 1).running(&["g0=14Gi g1=14Gi"]),
        Machine::switched(1, 1).running(&["g0=14Gi g1=6Gi"]),
        Machine::switched(1, 1).running(&["n0=1"]),
    ];
    let closeness = machines.map(|machine| machine.pool().fits(&request).unwrap_err().closeness());
    assert!(closeness.is_sorted_by(|a, b| a < b), "{closeness:?}");
}

#[test]
fn cards_come_from_the_narrowest_scope_beside_busy_ones() {
    for (running, pod, expected) in [
        ("g0=100", pod("gpu=200"), "g2 g3"),
        ("g0=100", pod("gpu=300"), "g1 g2 g3"),
        ("g0=100", pod("gpu=400"), "g4 g5 g6 g7"),
        ("g5=100", pod("gpu=100"), "g4"),
        ("g5=100", pod("gpu=200"), "g6 g7"),
        ("g5=100", pod("gpu=50"), "g4"),
        ("g0=100 g5=100", pod("gpu=400"), "g1 g2 g3 g4"),
        ("g0=10 g5=10", pod("gpu.shared=2 gpu-memory-ratio=20"), "g1 g2"),
        (
            "g0=100 g5=100",
            scoped("gpu=400", "NUMANode"),
            "topology: wants 4 whole cards; the required topology is one NUMA node, and the best has room on 3 cards",
        ),
        (
            "g0=100",
            scoped("gpu=300", "PCIe"),
            "never, topology: wants 3 whole cards; the required topology is one PCIe switch, and the best has room on 2 cards",
        ),
    ] {
        assert_eq!(Machine::switched(4, 1).running(&[running]).place(&pod), expected, "{running}");
    }
    assert_eq!(Machine::switched(4, 1).running(&["g5=100", "g7=50"]).place_by(&pod("gpu=50"), MostAllocated), "g7");
    assert!(Machine::cards(2).place(&scoped("gpu=100", "Node")).starts_with("never, topology"));
}

#[test]
fn nvlink_models_get_aligned_groups_that_leave_others_whole() {
    let hopper = |running| Machine::cards(8).node_label(MODEL, "H800").running(&[running]);
    assert_eq!(hopper("g4=100").place(&pod("gpu=100")), "g5");
    assert_eq!(hopper("g4=100").place(&pod("gpu=200")), "g6 g7");
    assert_eq!(hopper("g2=100 g3=100").place(&pod("gpu=200")), "g0 g1");
    assert_eq!(hopper("g0=100 g4=10").place(&pod("gpu=400")), "g1 g2 g3 g5");

    let honored = hopper("g0=100 g4=10").node_label(POLICY, "Honor");
    assert!(honored.place(&pod("gpu=400")).starts_with("partition: "));
    assert_eq!(
        honored.place(&pod("gpu=300")),
        "never, partition: wants 3 whole cards; the node has no GPU partition of 3 cards"
    );
    assert_eq!(honored.place(&pod("gpu=50")), "g1");
}

#[test]
fn the_best_tier_of_a_partition_table_is_tried_first() {
    let table = json!({"2": [
        {"minors": [0, 1], "allocationScore": 1, "ringBusBandwidth": "100Gi"},
        {"minors": [2, 3], "allocationScore": 9, "ringBusBandwidth": "400Gi"},
    ]});
    let mut idle = Machine::cards(4);
    idle.device = annotated(idle.device, "gpu-partitions", table);
    let busy = idle.clone().running(&["g3=1"]);
    let spec = |spec| annotated(pod("gpu=200"), "gpu-partition-spec", spec);
    assert_eq!(idle.place(&pod("gpu=200")), "g2 g3");
    assert_eq!(busy.place(&spec(json!({}))), "g0 g1");
    for spec in [spec(json!({"allocatePolicy": "Restricted"})), spec(json!({"ringBusBandwidth": "200Gi"}))] {
        assert_eq!(idle.place(&spec), "g2 g3");
        assert!(busy.place(&spec).starts_with("partition: "));
    }
    assert!(Machine::cards(4).place(&spec(json!({}))).ends_with("the node has no partition table"));
}

#[test]
fn virtual_functions_go_by_group_and_lowest_address() {
    let groups = json!({"vfGroups": [
        {"labels": {"use": "storage"}, "vfs": [{"minor": 0, "busID": vf_address(0, 0)}]},
        {"labels": {"use": "train"}, "vfs": [{"minor": 2, "busID": vf_address(0, 2)}, {"minor": 1, "busID": vf_address(0, 1)}]},
    ]});
    let machine = Machine::of([with(nic(0, 0), groups)]);
    let wanting = |group| hinted(pod("rdma=1"), json!({"rdma": {"vfSelector": {"matchLabels": {"use": group}}}}));
    assert_eq!(machine.place(&wanting("train")), "n0#1");
    assert!(machine.place(&wanting("video")).starts_with("never, virtual_function"));
    let machine = machine.running(&["n0=1#1", "n0=1#0"]);
    assert_eq!(machine.place(&wanting("train")), "n0#2");
    assert!(machine.place(&wanting("storage")).starts_with("virtual_function"));
}

#[test]
fn allocate_strategies_change_what_the_amount_means() {
    let machine = Machine::of([nic(0, 0), sick(nic(1, 0)), nic(2, 0), nic(3, 0)]).running(&["n2=50"]);
    let hint = |limits, hint| hinted(pod(limits), json!({"rdma": hint}));
    let (all, count) = (json!({"allocateStrategy": "ApplyForAll"}), json!({"allocateStrategy": "RequestsAsCount"}));
    assert_eq!(machine.place(&hint("rdma=50", all.clone())), "n0 n2 n3");
    assert!(machine.place(&hint("rdma=51", all)).starts_with("full: wants 51% of every NIC"));
    assert_eq!(machine.place(&hint("rdma=3", count.clone())), "n0 n2 n3");
    let exclusive = with(count, json!({"exclusivePolicy": "DeviceLevel"}));
    assert!(machine.place(&hint("rdma=3", exclusive)).starts_with("full: wants 3 whole NICs"));
}

#[test]
fn pcie_level_takes_an_idle_switch_and_keeps_it_across_a_restart() {
    let exclusive = hinted(pod("rdma=1"), json!({"rdma": {"exclusivePolicy": "PCIeLevel"}}));
    let mut machine = Machine::switched(2, 2).running(&["n0=1"]);
    assert_eq!(machine.place(&exclusive), "n2");
    let granted = machine.pool().allocate(&request(&exclusive), &LeastAllocated).unwrap();
    machine.running.push(recorded(&granted));

    assert_eq!(machine.place(&pod("rdma=100")), "n1");
    assert!(machine.place(&pod("rdma=300")).starts_with("exclusive: "));
    assert!(machine.place(&exclusive).starts_with("exclusive: "));
    assert_eq!(machine.place(&pod("gpu=400")), "g0 g1 g2 g3");
    assert!(Machine::of([nic(0, 0)]).place(&exclusive).starts_with("never, topology"));
}

#[test]
fn joint_allocation_gives_a_nic_on_each_switch_of_the_cards() {
    for scope in ["", "SamePCIe"] {
        let place = |machine: Machine, limits| machine.place(&joint(with_vf(pod(limits)), scope));
        assert_eq!(place(Machine::switched(4, 1), "gpu=300 rdma=1"), "g0 g1 g2 n0#0 n1#0");
        assert_eq!(place(Machine::switched(4, 1).running(&["g5=100 n2=1#0"]), "gpu=50 rdma=1"), "g4 n2#1");
        assert_eq!(place(Machine::switched(4, 2), "gpu=400 rdma=300"), "g0 g1 g2 g3 n0#0 n1#0 n2#0");
    }
}

#[test]
fn same_pcie_moves_the_cards_where_preferred_settles() {
    let machine = Machine::switched(4, 1).running(&["g0=100 n0=100"]);
    assert_eq!(machine.place(&joint(pod("gpu=300 rdma=1"), "")), "g1 g2 g3 n1 n2");
    assert_eq!(machine.place(&joint(pod("gpu=300 rdma=1"), "SamePCIe")), "g4 g5 g6 n2 n3");
    // Two NICs need two switches, so the cards cannot be neighbours.
    assert_eq!(machine.place(&joint(pod("gpu=200 rdma=200"), "SamePCIe")), "g4 g6 n2 n3");
    assert!(machine.place(&joint(pod("gpu=700 rdma=1"), "SamePCIe")).starts_with("topology: "));
    let flat = Machine::of([card(0, "16Gi"), nic(0, 0)]);
    assert!(flat.place(&joint(pod("gpu=100 rdma=1"), "SamePCIe")).starts_with("never, topology"));
}

#[test]
fn an_earlier_choice_stands_only_while_it_is_valid() {
    let (machine, request) = (Machine::switched(2, 1), request(&with_vf(pod("gpu=60 rdma=1"))));
    let granted = machine.pool().allocate(&request, &LeastAllocated).unwrap();
    let admits = |machine: Machine| machine.pool().admits(&request, &granted);
    let changed = |patch| {
        let mut machine = machine.clone();
        let first = &mut machine.device["spec"]["devices"][0];
        *first = with(first.clone(), patch);
        machine
    };
    assert!(admits(machine.clone().running(&["g0=40 n0=1#1"])));
    assert!(!admits(machine.clone().running(&["g0=41"])));
    assert!(!admits(machine.clone().running(&["n0=1#0"])));
    assert!(!admits(machine.clone().holding(hold("a", "Aligned", "g0=50"))));
    for patch in [json!({"health": false}), json!({"id": "GPU-new"}), json!({"minor": 9}), card(0, "24Gi")] {
        assert!(!admits(changed(patch.clone())), "{patch}");
    }
    assert!(!machine.pool().admits(&crate::support::request(&pod("gpu=60")), &granted));
}
