//! The pods of this row, before they ask for a device.

use harness::prelude::*;

use crate::recorded::RECORDED;

/// As the API server and the gateway's webhook leave it, with labels of its own as a job's controller would give.
pub fn pending_pod(name: &str) -> Pod {
    let mut recorded = RECORDED["task"]["Pod"].clone();
    recorded["metadata"]["annotations"] = json!({MARKER: "true"});
    recorded["metadata"]["name"] = name.into();
    recorded["spec"]["containers"][0]["resources"] = json!({"requests": {"cpu": "1", "memory": "1Gi"}});
    pod(name).with(recorded).labelled("job-name", name).labelled("controller-uid", &format!("of-{name}"))
}
