//! What a write does to an object.

use harness::prelude::*;

use super::status::Refusal;

/// A JSON merge patch, or a strategic one, which merges lists by `name` or `type`.
pub fn apply(object: &mut Value, patch: Value, is_strategic: bool) -> Result<(), Refusal> {
    let differs = |key: &&str| patch["metadata"].get(key).is_some_and(|wanted| *wanted != object["metadata"][key]);
    if ["uid", "resourceVersion"].iter().any(differs) {
        return Err(Refusal::Conflict);
    }
    merge_into(object, patch, is_strategic);
    Ok(())
}

pub fn bind(pod: &mut Value, mut binding: Value) -> Result<(), Refusal> {
    if node_of(pod).is_some() || !items(&pod["spec"]["schedulingGates"]).is_empty() {
        return Err(Refusal::Conflict);
    }
    apply(pod, json!({"metadata": binding["metadata"].take(), "spec": {"nodeName": binding["target"]["name"]}}), false)
}

fn merge_into(target: &mut Value, patch: Value, is_strategic: bool) {
    match (target, patch) {
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                match change {
                    Value::Null => drop(fields.remove(&key)),
                    change => merge_into(fields.entry(key).or_insert(json!({})), change, is_strategic),
                }
            }
        }
        (target, Value::Array(changes)) if is_strategic => {
            let is_changed = |old: &Value| changes.iter().any(|new| ["name", "type"].iter().all(|k| old[k] == new[k]));
            let kept = items(target).iter().filter(|old| !is_changed(old));
            *target = kept.chain(changes.iter().filter(|new| new["$patch"] != "delete")).cloned().collect();
        }
        (target, patch) => *target = patch,
    }
}
