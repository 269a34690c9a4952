//! The Device object that we read, and the annotation that we write and read back.

use extenders::{
    agents::{
        NodeAgent,
        koordlet::{DEVICE_ALLOCATED, Koordlet, grant_annotations, read_grant, read_inventory},
    },
    allocate::PoolReport,
    model::{Inventory, Strategy, VirtualFunction},
};
use serde_json::{Value, json};

use crate::support::*;

fn inventory(device: &Value) -> Result<Inventory, String> {
    read_inventory(&read(device["metadata"].clone()), &device["spec"]).map_err(|error| error.to_string())
}

fn published(device: &Value) -> Value {
    let allocatable = Koordlet.node_totals(&inventory(device).unwrap(), &Default::default());
    Value::Object(allocatable.into_iter().map(|(name, amount)| (name.to_owned(), json!(amount))).collect())
}

#[test]
fn only_healthy_devices_are_published() {
    let sick = with(card(2, "16Gi"), json!({"health": false}));
    let device = Machine::of([card(0, "16Gi"), card(1, "24Gi"), sick, nic(0, 0), json!({"type": "npu"})]).device;
    let common = "gpu-core=200 gpu-memory=40Gi gpu-memory-ratio=200 gpu.shared=200 rdma=100";
    assert_eq!(published(&device), resources(&format!("{common} gpu=200")));
    assert_eq!(published(&labelled(device, "node.koordinator.sh/gpu-vendor", "amd")), resources(common));
    assert_eq!(published(&json!({"metadata": {}})), json!({}));
}

#[test]
fn a_malformed_device_names_its_field() {
    let second = |patch| Machine::of([card(0, "16Gi"), with(card(1, "16Gi"), patch)]).device;
    let partitions = |table| annotated(Machine::cards(2).device, "gpu-partitions", table);
    let labelled_groups: Vec<_> = (0..129).map(|n| json!({"labels": {"n": n.to_string()}})).collect();
    for (device, expected) in [
        (second(json!({"minor": null})), "spec.devices[1].minor: is required"),
        (second(json!({"minor": -1})), "spec.devices[1].minor: is required, and may not be negative"),
        (second(json!({"minor": 0})), "spec.devices[1].minor: gpu 0 is listed twice"),
        (second(json!({"health": "yes"})), "spec.devices[1].health: invalid type"),
        (second(json!({"resources": resources("gpu-memory=16GB")})), "spec.devices[1].resources: koordinator.sh/gpu-m"),
        (second(json!({"resources": resources("gpu-memory=1Ei")})), "a card has at most 64Ti"),
        (second(json!({"vfGroups": [{"vfs": [{}]}]})), "spec.devices[1].vfGroups[0].vfs[0]: missing field `busID`"),
        (second(json!({"vfGroups": labelled_groups})), "more than 128 different sets"),
        (Machine::cards(65).device, "spec.devices: more than 64 gpu devices"),
        (Machine::of([nic(0, 1025)]).device, "more than 1024 virtual functions"),
        (partitions(json!({"2": [{"minors": [0]}]})), "gpu-partitions: 2[0].minors: must list 2 cards"),
        (partitions(json!({"1": vec![json!({"minors": [0]}); 1025]})), "more than 1024 partitions"),
    ] {
        let error = inventory(&device).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn the_largest_node_is_usable_to_its_last_card_and_vf() {
    let machine = Machine::of((0..64).map(|minor| card(minor, "64Ti")).chain([nic(0, 1024)]));
    assert!(machine.place(&pod("gpu=6400")).ends_with("g62 g63"));
    assert_eq!(machine.place(&pod("gpu-memory=64Ti")), "g0");
    assert!(machine.place(&pod("gpu-memory=7Ei")).starts_with("never, too_large"));

    let mut taken = grant("n0=1");
    let vf = |vf| VirtualFunction { minor: 0, bus_id: vf_address(0, vf).into() };
    taken.devices[0].vfs = (0..1024).filter(|&vf| vf != 999).map(vf).collect();
    let machine = Machine { running: vec![taken], ..machine };
    assert_eq!(machine.place(&hinted(pod("rdma=1"), json!({"rdma": {"vfSelector": {}}}))), "n0#999");
}

#[test]
fn the_annotation_is_what_koordlet_reads() {
    let written = |pod: Value| {
        let grant = Machine::switched(1, 1).pool().allocate(&request(&pod), &Strategy::default()).unwrap();
        assert_eq!(recorded(&grant), grant);
        let [(DEVICE_ALLOCATED, text)] = &grant_annotations(&grant)[..] else { panic!("one annotation is expected") };
        serde_json::from_str::<Value>(text).unwrap()
    };
    let card = |amounts| json!({"gpu": [{"minor": 0, "id": "GPU-0", "resources": resources(amounts)}]});
    assert_eq!(written(pod("gpu=50")), card("gpu-core=50 gpu-memory=8Gi gpu-memory-ratio=50"));
    assert_eq!(written(pod("gpu-memory=1Mi")), card("gpu-memory=1Mi gpu-memory-ratio=0"));

    let nic = |more| json!({"rdma": [with(json!({"minor": 0, "id": "0000:00:00.0", "resources": resources("rdma=1")}), more)]});
    let hint = |hint| hinted(pod("rdma=1"), json!({"rdma": hint}));
    assert_eq!(written(pod("rdma=1")), nic(json!({})));
    let first_vf = json!({"extension": {"vfs": [{"busID": "0000:00:01.0"}]}});
    assert_eq!(written(hint(json!({"vfSelector": {}}))), nic(first_vf));
    let exclusive = json!({"exclusivePolicy": "PCIeLevel"});
    assert_eq!(written(hint(exclusive.clone())), nic(exclusive));
}

#[test]
fn a_recorded_allocation_is_read_or_refused_by_field() {
    let recorded = |text: &str| read_grant(&read(json!({"annotations": {DEVICE_ALLOCATED: text}})));
    let numbers = recorded(r#"{"gpu":[{"minor":3,"resources":{"kubernetes.io/gpu-memory-ratio":50}}]}"#);
    assert_eq!(numbers.unwrap().unwrap().devices[0].amounts.ratio, 50);
    for nothing in ["", "null", "{}", r#"{"gpu":null,"npu":[{"minor":0,"resources":{}}]}"#] {
        assert_eq!(recorded(nothing), Ok(None), "{nothing}");
    }
    for (text, expected) in [
        (r#"{"gpu":[{"minor":0"#, "EOF"),
        (r#"{"gpu":[{"minor":-1,"resources":{}}]}"#, "gpu[0].minor: invalid value"),
        (r#"{"gpu":[{"minor":0,"resources":{}}]}"#, "gpu[0].resources: names no amount of the card"),
        (r#"{"rdma":[{"minor":0,"resources":{"koordinator.sh/rdma":"-100"}}]}"#, "is negative"),
    ] {
        let error = recorded(text).unwrap_err().to_string();
        assert!(error.starts_with(DEVICE_ALLOCATED) && error.contains(expected), "{error}");
    }
}

#[test]
fn the_report_separates_used_from_held() {
    let machine = Machine::switched(1, 1).holding(hold("a", "Aligned", "g0=75")).running(&["g0=25 n0=1#2 @a"]);
    let report = machine.pool().report();
    let (card, nic, hold) = (&report.devices[0], &report.devices[2], &report.reservations[0]);
    assert_eq!((card.used.memory, card.held.memory, card.total.memory), (4 * GI, 8 * GI, 16 * GI));
    assert_eq!((nic.vfs_used, nic.vfs_total, nic.pcie.as_deref()), (1, 4, Some("0")));
    assert_eq!((hold.consumers, hold.devices[0].reserved.ratio, hold.devices[0].consumed.ratio), (1, 75, 25));
    assert_eq!(read::<PoolReport>(json!(report)), report);
}
