//! A dump of a real cluster, as an empty cluster and the pods that would refill it.

use extenders::{
    agents::{
        Agents,
        koordlet::{GPU_CORE, GPU_MEMORY},
    },
    model::{DeviceKind, Dimension, MAX_DEVICES_PER_KIND, VENDOR_GPUS, WHOLE},
    objects::{Node, Object, Pod, PodStatus, Text},
};
use foldhash::{HashMap, HashSet};

use super::trace::{ASSUMED_CARD_BYTES, Host, TimedPod, TraceError};

/// In MiB for one card, from NVIDIA's feature discovery.
const CARD_MEMORY_LABEL: &str = "nvidia.com/gpu.memory";

pub fn hosts(objects: &[Object], notes: &mut Vec<String>) -> Result<Vec<Host>, TraceError> {
    let (mut nodes, mut devices, mut reservations) = (Vec::new(), HashMap::default(), 0);
    for object in objects {
        match object {
            Object::Node(node) => nodes.push(node),
            Object::Device(device) => drop(devices.insert(&device.metadata.name, device)),
            Object::Reservation(_) => reservations += 1,
            Object::Pod(_) | Object::PodGroup(_) | Object::Advisory(..) => {}
        }
    }
    let (mut hosts, mut seen, mut guessed) = (Vec::new(), HashSet::default(), 0);
    for node in nodes {
        let fault = |problem: String| TraceError::Node(node.metadata.name.to_string(), problem);
        if !seen.insert(&node.metadata.name) {
            return Err(fault("is listed twice".into()));
        }
        if let Some(&device) = devices.get(&node.metadata.name) {
            hosts.push(Host { node: node.clone(), device: Some(device.clone()) });
            continue;
        }
        let (cards, bytes) = advertised_cards(node);
        if cards > MAX_DEVICES_PER_KIND {
            return Err(fault(format!("advertises {cards} GPUs, and the limit is {MAX_DEVICES_PER_KIND}")));
        }
        guessed += usize::from(cards > 0 && bytes.is_none());
        hosts.push(Host::with_cards(node.clone(), cards, bytes.unwrap_or(ASSUMED_CARD_BYTES)));
    }
    let assumed = Dimension::Memory.show(ASSUMED_CARD_BYTES);
    note(notes, guessed, &format!("Nodes that do not give their cards' memory, taken as {assumed}"));
    let listed = devices.values().filter_map(|device| device.spec["devices"].as_array()).flatten();
    let foreign = listed.filter(|entry| entry["type"].as_str().and_then(DeviceKind::named).is_none());
    note(notes, foreign.count(), "Devices of a type that cannot be hosted left out");
    note(notes, devices.keys().filter(|name| !seen.contains(*name)).count(), "Device objects with no Node left out");
    note(notes, reservations, "Reservations left out");
    Ok(hosts)
}

/// The pods that stay on their nodes, and the rest as new arrivals in order of creation.
pub fn pods(objects: Vec<Object>, notes: &mut Vec<String>) -> (Vec<Pod>, Vec<TimedPod>) {
    let pods = objects.into_iter().filter_map(|object| if let Object::Pod(pod) = object { Some(pod) } else { None });
    let (finished, live): (Vec<Pod>, Vec<Pod>) = pods.partition(Pod::is_finished);
    let (residents, mut arrivals): (Vec<Pod>, Vec<Pod>) = live.into_iter().partition(belongs_to_its_node);
    note(notes, finished.len(), "Finished pods left out");
    note(notes, residents.len(), "DaemonSet and static pods kept on their nodes");
    let with_other_rules = arrivals.iter().filter(|pod| pod.has_further_rules()).count();
    note(notes, with_other_rules, "Pods whose pod affinity, preferences, spread, volumes or ports are ignored");

    arrivals.sort_by_cached_key(|pod| pod.metadata.creation_timestamp.as_ref()?.parse::<jiff::Timestamp>().ok());
    (residents, arrivals.into_iter().map(as_new).collect())
}

/// How many cards a node without a Device object has, and the memory of each if it says.
fn advertised_cards(node: &Node) -> (usize, Option<i64>) {
    let amount = |name: &str| node.status.allocatable.get(name)?.value().ok().filter(|amount| *amount > 0);
    let cards = VENDOR_GPUS.into_iter().find_map(amount).or_else(|| Some(amount(GPU_CORE)? / WHOLE)).unwrap_or(0);
    let labelled = || node.metadata.label(CARD_MEMORY_LABEL)?.parse::<u32>().ok().map(|mib| i64::from(mib) << 20);
    (cards as usize, amount(GPU_MEMORY).and_then(|total| total.checked_div(cards)).or_else(labelled))
}

fn belongs_to_its_node(pod: &Pod) -> bool {
    pod.is_bound()
        && pod.metadata.owner_references.iter().any(|owner| owner.kind == "DaemonSet" || owner.kind == "Node")
        && pod.resource_names().all(|name| Agents::INSTALLED.kind_of(name).is_none())
}

fn as_new(mut pod: Pod) -> TimedPod {
    pod.spec.node_name = Text::default();
    pod.status = PodStatus::default();
    pod.metadata.deletion_timestamp = None;
    pod.metadata.annotations.retain(|key, _| Agents::INSTALLED.guarded_keys().all(|guarded| guarded.name != key));
    TimedPod { pod, arrives: None, leaves: None }
}

fn note(notes: &mut Vec<String>, count: usize, what: &str) {
    notes.extend((count > 0).then(|| format!("{what}: {count}.")));
}
