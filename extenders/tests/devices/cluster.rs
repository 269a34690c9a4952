//! A ledger with the steps that the gateway takes on it, for tests.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    agents::{Agents, koordlet::grant_annotations},
    ledger::{Applicant, Gang, Hosting, Ledger, Lessons, Nominee, Obstacle, Rejection},
    model::{DeviceKind, Grant, Strategy},
    objects::{Object, ObjectKind, Pod, Text},
};
use serde_json::{Value, json};

use crate::support::{card, nic, pod, read, with};

pub fn empty_ledger(strategy: Strategy) -> Ledger {
    let mut ledger = Ledger::new(Arc::new(Hosting::all(Agents::INSTALLED, strategy)));
    ObjectKind::ESSENTIAL.into_iter().for_each(|kind| ledger.end_list(kind));
    ledger
}

/// 64 CPUs, 16Gi cards, and one NIC with two VFs.
pub fn node_objects(name: &str, cards: u32, model: &str) -> [Object; 2] {
    let percent = (100 * cards).to_string();
    let allocatable =
        json!({"cpu": "64", "koordinator.sh/gpu": percent, "koordinator.sh/gpu-memory": format!("{}Gi", 16 * cards)});
    let node = json!({"metadata": {"name": name, "labels": {"node.koordinator.sh/gpu-model": model}}, "status": {"allocatable": allocatable}});
    let devices: Vec<Value> = (0..cards).map(|minor| card(minor, "16Gi")).chain([nic(0, 2)]).collect();
    [Object::Node(read(node)), Object::Device(read(json!({"metadata": {"name": name}, "spec": {"devices": devices}})))]
}

pub fn ledger_of(strategy: Strategy, nodes: &[(&str, u32)]) -> Ledger {
    let mut ledger = empty_ledger(strategy);
    nodes.iter().flat_map(|(name, cards)| node_objects(name, *cards, "A")).for_each(|object| ledger.apply(object));
    ledger
}

pub fn named(uid: &str, limits: &str) -> Value {
    with(pod(limits), json!({"metadata": {"name": uid, "uid": uid}}))
}

pub fn arrive(ledger: &mut Ledger, pod: Value) -> Applicant {
    let pod: Arc<Pod> = Arc::new(read(pod));
    ledger.learn_pod(pod.clone());
    Applicant::new(pod, ledger.hosting()).unwrap()
}

pub fn as_bound(pod: &Pod, node: &str, grant: Option<&Grant>) -> Pod {
    let mut bound = pod.clone();
    bound.spec.node_name = node.into();
    grant
        .iter()
        .flat_map(|grant| grant_annotations(grant))
        .for_each(|(key, value)| bound.metadata.annotations.insert(key, value.into()));
    bound
}

/// Commits and binds; the cards that the pod got.
pub fn bind(ledger: &mut Ledger, applicant: &Applicant, node: &str) -> Result<Vec<u32>, Rejection> {
    let grant = ledger.commit(applicant, node)?;
    ledger.apply(Object::Pod(as_bound(&applicant.pod, node, grant.as_ref())));
    Ok(grant.iter().flat_map(|grant| grant.minors(DeviceKind::Gpu)).collect())
}

pub fn run(ledger: &mut Ledger, pod: Value, node: &str) -> Vec<u32> {
    let applicant = arrive(ledger, pod);
    bind(ledger, &applicant, node).unwrap()
}

pub fn verdict(ledger: &Ledger, applicant: &Applicant, node: &str) -> Result<(), Rejection> {
    ledger.check(applicant, [node]).collect()
}

pub fn later() -> Instant {
    Instant::now() + Duration::from_secs(600)
}

/// The node that the planner would nominate.
pub fn nomination(ledger: &Ledger, applicant: &Applicant) -> Result<Text, Obstacle> {
    ledger.snapshot().best_node(&nominee(ledger, applicant)).map(|node| node.name)
}

pub fn nominee(ledger: &Ledger, applicant: &Applicant) -> Nominee {
    ledger.nominee(applicant.clone(), Lessons::default())
}

/// All of the members are needed.
pub fn gang_of(ledger: &Ledger, members: &[Applicant]) -> Gang {
    Gang { members: members.iter().map(|it| nominee(ledger, it)).collect(), needed: members.len(), topology: None }
}
