//! The cluster objects that the binary shares with the Helm chart.

use serde_json::Value;

use super::parts::quoted;

pub const CRDS: &str = include_str!("../../helm/files/crds.yaml");

const POLICY: &str = include_str!("../../helm/files/admission-policy.yaml");

/// The ValidatingAdmissionPolicies and their bindings, which let only `gateway_user` write allocations or skip the gate.
pub fn admission_policy(name: &str, gateway_user: &str) -> Vec<Value> {
    let mut objects: Vec<Value> = serde_saphyr::from_str_multiple(POLICY).expect("the built-in policy is valid YAML");
    // Filling in after parsing keeps both values out of YAML's reach.
    let user = quoted(gateway_user);
    objects.iter_mut().for_each(|object| fill(object, name, &user));
    objects
}

fn fill(value: &mut Value, name: &str, user: &str) {
    match value {
        Value::String(text) if text == "__NAME__" => *text = name.into(),
        Value::String(text) if text == "__GATE_NAME__" => *text = format!("{name}-gate"),
        Value::String(text) => *text = text.replace("__GATEWAY_USER__", user),
        Value::Array(items) => items.iter_mut().for_each(|item| fill(item, name, user)),
        Value::Object(fields) => fields.values_mut().for_each(|field| fill(field, name, user)),
        _ => {}
    }
}
