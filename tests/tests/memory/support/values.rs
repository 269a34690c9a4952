//! Objects and settings as JSON.

use harness::prelude::*;

pub const GIB: i64 = 1 << 30;

/// The pod with the UID that an API server would have given it.
pub fn created(pod: impl Into<Value>) -> Value {
    let mut pod = pod.into();
    pod["metadata"]["uid"] = format!("uid-{}", name(&pod)).into();
    pod
}

pub fn cluster(machines: impl IntoIterator<Item = Machine>, others: &[&Value]) -> Vec<Value> {
    machines.into_iter().flat_map(Machine::objects).chain(others.iter().copied().cloned()).collect()
}

/// Settings with both hosted extenders on one strategy.
pub fn placing_by(strategy: &str) -> Value {
    let hosted =
        ["gpu-share", "rdma"].map(|name| json!({"urlPrefix": format!("hosted://{name}"), "strategy": strategy}));
    json!({"extenders": hosted})
}

pub fn with(mut value: Value, patch: Value) -> Value {
    merge(&mut value, patch);
    value
}
