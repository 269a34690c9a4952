//! Pods that any tenant can ask for, and that are as costly to handle as the API server lets them be.

use serde_json::{Value, json};

use crate::objects::{CORE, Pod, RATIO};

/// The API server's limit on all of an object's annotations, keys included.
const ANNOTATION_BYTES: usize = 256 << 10;

/// A merge patch that leaves the stored pod no room for another annotation.
pub fn filling_annotations(pod: &Value) -> Value {
    let annotations = pod["metadata"]["annotations"].as_object().into_iter().flatten();
    let used: usize = annotations.map(|(key, value)| key.len() + value.as_str().map_or(0, str::len)).sum();
    json!({"metadata": {"annotations": {"x": "x".repeat(ANNOTATION_BYTES - used - 1)}}})
}

impl Pod {
    /// Each container asks for a GPU share and a resource of its own.
    pub fn with_containers(self, count: usize) -> Self {
        let container = |index| {
            let limits = json!({CORE: "1", RATIO: "1", format!("example.com/r{index}"): "1"});
            json!({"name": format!("c{index}"), "image": "i", "resources": {"limits": limits}})
        };
        self.with(json!({"spec": {"containers": (0..count).map(container).collect::<Value>()}}))
    }

    /// Required node affinity for GPU models that no node has, and differs with `salt`.
    pub fn with_affinity_terms(self, count: usize, salt: usize) -> Self {
        let term = |index| json!({"matchExpressions": [{"key": "node.koordinator.sh/gpu-model", "operator": "In", "values": [format!("z{salt}-{index}")]}]});
        let required = json!({"nodeSelectorTerms": (0..count).map(term).collect::<Value>()});
        self.with(json!({"spec": {"affinity": {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": required}}}}))
    }
}
