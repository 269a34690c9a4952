//! Objects for a remote whose dialect needs more than the caller sent, built from the ledger.

use std::{borrow::Cow, collections::BTreeMap};

use extenders::{
    ledger::Ledger,
    objects::{Load, PodFacts, ResourceList},
};
use serde_json::{Value, json};

use super::task_status::TaskStatus;
use crate::{
    scheduling::{NodeRef, Victim},
    support::json::to_json,
};

/// Volcano's `Resource`: floats, with scalars in thousandths.
#[derive(Clone, Default)]
struct Resource {
    load: Load,
    scalars: BTreeMap<String, f64>,
}

/// Adds a member that is already JSON to an object that is not empty.
fn with_member(object: &Value, key: &str, json: &[u8]) -> Vec<u8> {
    let mut out = to_json(object);
    out.pop();
    [&out, b",\"".as_slice(), key.as_bytes(), b"\":", json, b"}"].concat()
}

pub fn node<'a>(ledger: &Ledger, node: &NodeRef<'a>) -> Cow<'a, [u8]> {
    match (node.json, ledger.node(node.name)) {
        (Some(json), _) => json.into(),
        (None, Some(known)) => to_json(known).into(),
        (None, None) => to_json(&json!({"metadata": {"name": node.name}})).into(),
    }
}

/// A NodeInfo with totals but no tasks, since we do not keep whole pods.
pub fn node_info(ledger: &Ledger, target: &NodeRef) -> Vec<u8> {
    let status = ledger.node(target.name).map(|node| node.status.clone()).unwrap_or_default();
    let (allocatable, capacity) = (Resource::listed(&status.allocatable), Resource::listed(&status.capacity).json());
    let (mut used, mut idle) = (Resource::default(), allocatable.clone());
    for (pod, ..) in ledger.pods_on(target.name) {
        used.add(pod, 1);
        idle.add(pod, -1);
    }
    let none = Resource::default().json();
    let info = json!({
        "Name": target.name, "State": {"Phase": 1}, "Tasks": {},
        "Allocatable": allocatable.json(), "Capacity": capacity, "Capability": capacity,
        "Used": used.json(), "Idle": idle.json(), "Releasing": none, "Pipelined": none,
    });
    with_member(&info, "Node", &node(ledger, target))
}

pub fn task_info(pod: &PodFacts, pod_json: &[u8], node: &str, status: TaskStatus) -> Vec<u8> {
    let mut request = Resource::default();
    request.add(pod, 1);
    let task = json!({
        "UID": pod.uid, "Job": pod.group.as_deref().unwrap_or_default(), "Name": pod.name, "Namespace": pod.namespace,
        "Resreq": request.json(), "InitResreq": request.json(), "NodeName": node, "Status": status.0,
        "Priority": pod.priority, "Preemptable": true, "NumaInfo": {"Policy": "", "ResMap": {}},
    });
    with_member(&task, "Pod", pod_json)
}

/// A victim's Pod: the caller's copy, or one container that asks for the pod's totals.
pub fn victim_pod<'a>(ledger: &Ledger, victim: &Victim<'a>, node: &str) -> Cow<'a, [u8]> {
    if let Some(json) = victim.pod_json {
        return json.into();
    }
    let Some(pod) = ledger.facts(&victim.uid) else { return to_json(&json!({"metadata": {"uid": victim.uid}})).into() };
    let mut requests = json!({"cpu": format!("{}m", pod.load.milli_cpu), "memory": pod.load.memory.to_string()});
    pod.extended.iter().for_each(|(name, amount)| requests[name.as_str()] = amount.to_string().into());
    let container = json!({"name": "main", "resources": {"requests": requests, "limits": requests}});
    to_json(&json!({
        "metadata": {"name": pod.name, "namespace": pod.namespace, "uid": pod.uid},
        "spec": {"nodeName": node, "priority": pod.priority, "containers": [container]},
    }))
    .into()
}

impl Resource {
    fn listed(list: &ResourceList) -> Self {
        let amount = |name| list.get(name).and_then(|amount| amount.value().ok()).unwrap_or(0);
        let milli_cpu = list.get("cpu").and_then(|amount| amount.milli_value().ok()).unwrap_or(0);
        let scalars =
            list.keys().filter(|name| name.contains('/')).map(|name| (name.into(), amount(name) as f64 * 1000.0));
        Self { load: Load { milli_cpu, memory: amount("memory"), pods: amount("pods") }, scalars: scalars.collect() }
    }

    fn add(&mut self, pod: &PodFacts, sign: i64) {
        self.load.milli_cpu = self.load.milli_cpu.saturating_add(sign * pod.load.milli_cpu);
        self.load.memory = self.load.memory.saturating_add(sign * pod.load.memory);
        for (name, amount) in &pod.extended {
            *self.scalars.entry(name.to_string()).or_default() += (sign * amount) as f64 * 1000.0;
        }
    }

    fn json(&self) -> Value {
        json!({"MilliCPU": self.load.milli_cpu, "Memory": self.load.memory, "ScalarResources": self.scalars, "MaxTaskNum": self.load.pods})
    }
}
