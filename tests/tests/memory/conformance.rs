//! Cases taken from Koordinator's own tests, run through `/kube/filter` and `/kube/bind`.

use std::collections::BTreeMap;

use harness::process::path_from;

use crate::support::*;

const NODE: &str = "node-1";

/// The growth in use of each device that has any, by kind and minor.
type Growth = BTreeMap<(String, u64), [i64; 5]>;

/// The cases use only whole numbers and binary suffixes.
fn amount(quantity: &Value) -> i64 {
    let written = quantity.as_str().map_or_else(|| quantity.as_i64().unwrap_or(0).to_string(), String::from);
    let mut units = [("Ki", 10), ("Mi", 20), ("Gi", 30), ("Ti", 40), ("", 0)].into_iter();
    units.find_map(|(unit, shift)| Some(written.strip_suffix(unit)?.parse::<i64>().ok()? << shift)).expect("a quantity")
}

fn expected_growth(allocation: &Value) -> Growth {
    let entries =
        allocation.as_object().unwrap().iter().flat_map(|(kind, all)| items(all).iter().map(move |it| (kind, it)));
    let growth = |(kind, entry): (&String, &Value)| {
        let [core, memory, ratio, rdma] = [CORE, MEMORY, RATIO, RDMA].map(|name| amount(&entry["resources"][name]));
        let vfs = items(&entry["extension"]["vfs"]).len() as i64;
        ((kind.clone(), entry["minor"].as_u64().unwrap()), [core, memory, ratio, rdma, vfs])
    };
    entries.map(growth).collect()
}

fn observed_growth(before: &Value, after: &Value) -> Growth {
    let growth = |(before, after): (&Value, &Value)| {
        let places = ["/used/core", "/used/memory", "/used/ratio", "/used/rdma", "/vfsUsed"];
        let grown = places.map(|place| amount(after.pointer(place).unwrap()) - amount(before.pointer(place).unwrap()));
        ((text(&after["kind"]).to_owned(), after["minor"].as_u64().unwrap()), grown)
    };
    let devices = items(&before[0]["pool"]["devices"]).iter().zip(items(&after[0]["pool"]["devices"]));
    devices.map(growth).filter(|(_, grown)| *grown != [0; 5]).collect()
}

async fn check(case: &Value) {
    let (pod, expect, at) = (created(case["pod"].clone()), &case["expect"], text(&case["name"]));
    let node = machine(NODE, 0).with(json!({"metadata": {"labels": case["nodeLabels"]}})).bare_node();
    let mut objects = vec![node, case["device"].clone()];
    objects.extend(items(&case["running"]).iter().cloned());
    for reservation in items(&case["reservations"]) {
        objects.push(with(reservation.clone(), json!({"metadata": {"uid": format!("uid-of-{}", name(reservation))}})));
    }
    // The cases follow Koordinator, where every pod has these.
    let privileges = json!({"privileges": {"exclusiveDevices": ["*"], "borrowReserved": ["*"]}});
    let settings = with(placing_by(case["scoringStrategy"].as_str().unwrap_or("LeastAllocated")), privileges);
    let rig = Rig::start(settings, objects).await;

    let before = rig.get("/api/nodes").await;
    let (filtered, bound) = (rig.filter(&pod, &[NODE]).await, rig.bind(&pod, NODE).await);
    let after = rig.get("/api/nodes").await;
    assert_eq!(filtered.passed.len(), usize::from(bound.is_ok()), "{at}: {filtered:?} {bound:?}");
    let claim =
        items(&after[0]["pods"]).iter().find(|claim| text(&claim["pod"]).ends_with(&format!("/{}", name(&pod))));

    // Koordinator refuses this node after trying one set of cards.
    if at == "samepcie-full-nic-fails-without-retry" {
        return assert_eq!(claim.expect(at)["minors"], json!({"gpu": [4, 5, 6], "rdma": [3, 4]}));
    }
    assert_eq!(expect["fits"], bound.is_ok(), "{at}: {bound:?}");
    match claim {
        None => assert_eq!((bound.is_ok(), before), (false, after.clone()), "{at}"),
        Some(claim) => {
            assert_eq!(observed_growth(&before, &after), expected_growth(&expect["allocation"]), "{at}");
            assert_eq!(claim["reservation"], expect["reservation"], "{at}");
        }
    }
}

async fn check_all(file: &str) {
    let cases: Vec<Value> =
        serde_json::from_slice(&std::fs::read(path_from("CONFORMANCE_DIR").join(file)).unwrap()).unwrap();
    assert!(!cases.is_empty(), "{file} has no cases");
    for case in &cases {
        check(case).await;
    }
    println!("{file}: {} cases", cases.len());
}

#[tokio::test]
#[ignore = "needs CONFORMANCE_DIR"]
async fn allocations() {
    check_all("allocations.json").await;
}

#[tokio::test]
#[ignore = "needs CONFORMANCE_DIR"]
async fn reservations() {
    check_all("reservations.json").await;
}
