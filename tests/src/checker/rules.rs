//! The rules that the pods of one node must obey at every moment.

use std::collections::{BTreeMap, BTreeSet};

use serde_json::Value;

use super::request::{amount, asked, gpu_request};
use crate::api::{annotation, items, name, text};
use crate::objects::{ALLOCATED, CORE, HINT, HOSTED_FPGA, MEMORY, RATIO, RDMA};

/// The capacity of one thing, and who uses how much of it.
#[derive(Default)]
struct Account<'a> {
    capacity: u64,
    users: Vec<(&'a str, u64)>,
}

/// `device` is the node's Device object, or null.
pub fn violations(node: &str, device: &Value, pods: &[&Value]) -> Vec<String> {
    let mut found = Vec::new();
    let mut accounts = BTreeMap::<String, Account>::new();
    for pod in pods.iter().filter(|pod| !matches!(text(&pod["status"]["phase"]), "Succeeded" | "Failed")) {
        let allocation = parsed(pod, ALLOCATED);
        let shortfalls = [
            gpu_shortfall(pod, &allocation, !device.is_null()),
            percent_shortfall(pod, &allocation, "rdma", RDMA),
            percent_shortfall(pod, &allocation, "fpga", HOSTED_FPGA),
        ];
        found.extend(shortfalls.into_iter().flatten().map(|what| format!("{node}: {} {what}", name(pod))));
        for kind in ["gpu", "rdma", "fpga"] {
            for entry in items(&allocation[kind]) {
                let label = format!("{kind} {}", entry["minor"]);
                let is_named = |unit: &&Value| unit["type"] == kind && unit["minor"] == entry["minor"];
                let unit = items(&device["spec"]["devices"]).iter().find(is_named);
                let Some(unit) = unit.filter(|unit| entry["id"].is_null() || entry["id"] == unit["id"]) else {
                    found.push(format!("{node}: {} holds {label} {}, which does not exist", name(pod), entry["id"]));
                    continue;
                };
                for (what, used, capacity) in charges(entry, unit) {
                    let account = accounts.entry(format!("{label} {what}")).or_default();
                    account.capacity = if unit["health"] == true { capacity } else { 0 };
                    account.users.push((name(pod), used));
                }
            }
        }
    }
    for (what, Account { capacity, mut users }) in accounts {
        if users.iter().map(|(_, used)| used).sum::<u64>() > capacity {
            users.sort_unstable();
            found.push(format!("{node}: {what} is over its capacity of {capacity}: {users:?}"));
        }
    }
    found
}

fn parsed(pod: &Value, key: &str) -> Value {
    annotation(pod, key).and_then(|json| serde_json::from_str(json).ok()).unwrap_or_default()
}

/// What one entry of an allocation uses of its device, as (dimension, amount, capacity).
fn charges(entry: &Value, unit: &Value) -> Vec<(String, u64, u64)> {
    let (used, capacity) = (|key| amount(&entry["resources"][key]), |key| amount(&unit["resources"][key]));
    // A ratio is a claim on bytes too, whether or not the entry says so.
    let bytes = used(MEMORY).max(used(RATIO) * capacity(MEMORY) / 100);
    let amounts = [
        (CORE, used(CORE)),
        (RATIO, used(RATIO)),
        (MEMORY, bytes),
        (RDMA, used(RDMA)),
        (HOSTED_FPGA, used(HOSTED_FPGA)),
    ];
    let offered = || items(&unit["vfGroups"]).iter().flat_map(|group| items(&group["vfs"]));
    let vfs = items(&entry["extension"]["vfs"]).iter().map(|vf| {
        let exists = offered().any(|offer| offer["busID"] == vf["busID"]);
        (format!("VF {}", text(&vf["busID"])), 1, u64::from(exists))
    });
    amounts.into_iter().map(|(key, used)| (key.to_owned(), used, capacity(key))).chain(vfs).collect()
}

fn gpu_shortfall(pod: &Value, allocation: &Value, node_has_device: bool) -> Option<String> {
    let request = gpu_request(pod, node_has_device)?;
    let entries = items(&allocation["gpu"]);
    let cards = entries.iter().map(|entry| entry["minor"].as_u64()).collect::<BTreeSet<_>>().len() as u64;
    if cards != request.cards {
        return Some(format!("asks for {} card(s) but is bound with {cards}", request.cards));
    }
    let differs = |key, wanted| entries.iter().any(|entry| amount(&entry["resources"][key]) != wanted);
    let (key, wanted) = request.per_card.into_iter().find(|&(key, wanted)| wanted > 0 && differs(key, wanted))?;
    Some(format!("asks for {wanted} {key} per card but is bound with {}", allocation["gpu"]))
}

fn percent_shortfall(pod: &Value, allocation: &Value, kind: &str, resource: &str) -> Option<String> {
    let (wanted, entries) = (asked(pod, resource), items(&allocation[kind]));
    // Joint allocation and hints may grant more than was asked.
    let granted: u64 = entries.iter().map(|entry| amount(&entry["resources"][resource])).sum();
    if granted < wanted {
        return Some(format!("asks for {wanted} {resource} but is bound with {granted}"));
    }
    let lacks_vf = entries.iter().any(|entry| items(&entry["extension"]["vfs"]).is_empty());
    (lacks_vf && parsed(pod, HINT)[kind]["vfSelector"].is_object()).then(|| "asks for a VF but has none".to_owned())
}
