//! Calls as Volcano 1.15 makes them.

use super::*;

pub use harness::caller::{ALLOCATED as PLACED, PENDING};
pub const PIPELINED: u32 = 4;
pub const RUNNING: u32 = 32;
pub const RELEASING: u32 = 64;

/// Predicate codes. Only `UNSCHEDULABLE` leaves the node a candidate for preemption.
pub const ERROR: i64 = 1;
pub const UNSCHEDULABLE: i64 = 2;
pub const UNRESOLVABLE: i64 = 3;

/// A NodeInfo with these pods in these states.
pub fn node_info(node: &str, tasks: &[(&Value, u32)]) -> Value {
    let tasks = tasks.iter().map(|(pod, status)| (format!("default/{}", name(pod)), task(pod, node, *status)));
    json!({"Name": node, "Node": {"metadata": {"name": node}}, "Tasks": tasks.collect::<Value>()})
}

pub fn job(min_available: usize, pods: &[&Value]) -> Value {
    let tasks: Value = pods.iter().map(|pod| (text(&pod["metadata"]["uid"]), task(pod, "", PENDING))).collect();
    json!({"job": {"UID": "default/job", "MinAvailable": min_available, "Tasks": tasks}})
}

pub fn eviction(evictor: &Value, node: &str, evictees: &[&Value]) -> Value {
    let evictees: Vec<_> = evictees.iter().map(|pod| task(pod, node, RUNNING)).collect();
    json!({"evictor": task(evictor, "", PENDING), "evictees": evictees})
}

impl Rig {
    pub async fn volcano(&self, verb: &str, body: Value) -> Answer {
        self.ask_as(Release::Volcano1_10, verb, body.to_string()).await
    }

    pub async fn predicate(&self, pod: &Value, node: &str, tasks: &[(&Value, u32)]) -> Answer {
        self.volcano("predicate", json!({"task": task(pod, "", PENDING), "node": node_info(node, tasks)})).await
    }

    pub async fn volcano_scores(&self, pod: &Value, nodes: &[&str]) -> Vec<f64> {
        let infos: Vec<_> = nodes.iter().map(|node| node_info(node, &[])).collect();
        self.volcano("prioritize", json!({"task": task(pod, "", PENDING), "nodes": infos})).await.scores_of(nodes)
    }

    pub async fn notify(&self, verb: &str, pod: &Value, node: &str, status: u32) -> Result<(), String> {
        self.caller.notify(verb, pod, node, status).await
    }
}
