//! Calls as Volcano 1.15 makes them.

use harness::caller::task;
use harness::prelude::*;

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
