//! A Reservation's status, in the form that Koordinator's tools read.

use std::sync::Arc;

use jiff::Timestamp;
use serde_json::{Map, Value, json};

use crate::{
    agents::koordlet::{names::GPU_SHARED, spelling::expand_pod},
    objects::{Pod, PodFacts, Quantity},
};

/// Starts from the stored status, so fields that we do not keep survive, and an edit that changes
/// nothing leaves it equal to what is stored.
pub struct ReservationStatus {
    fields: Map<String, Value>,
    now: Timestamp,
}

impl ReservationStatus {
    pub fn new(stored: &Value, now: Timestamp) -> Self {
        Self { fields: stored.as_object().cloned().unwrap_or_default(), now }
    }

    pub fn into_value(self) -> Value {
        self.fields.into()
    }

    pub fn has_ended(&self) -> bool {
        self.fields.get("phase").is_some_and(|phase| phase == "Failed" || phase == "Succeeded")
    }

    pub fn finished_at(&self) -> Option<Timestamp> {
        let conditions = self.fields.get("conditions")?.as_array()?;
        conditions.iter().filter_map(|condition| condition["lastTransitionTime"].as_str()?.parse().ok()).max()
    }

    pub fn schedule(&mut self, node: &str, template: &Pod) {
        // Owners are expanded at admission, and `allocated` is summed from their names.
        let mut expanded = template.clone();
        expand_pod(&mut expanded, &|_| true);
        let is_named = |name: &&str| *name != GPU_SHARED || template.resource_names().any(|named| named == GPU_SHARED);
        let amounts =
            expanded.resource_names().filter(is_named).filter_map(|name| Some((name, expanded.request(name).ok()?)));
        self.fields.insert("allocatable".into(), resource_list(amounts.filter(|(_, amount)| *amount > 0)));
        self.fields.insert("nodeName".into(), node.into());
        self.fields.insert("phase".into(), "Available".into());
        self.set_condition("Scheduled", true, "Scheduled", "");
        self.set_condition("Ready", true, "Available", "");
    }

    pub fn refuse(&mut self, why: &str) {
        self.fields.insert("phase".into(), "Pending".into());
        self.set_condition("Scheduled", false, "Unschedulable", why);
    }

    pub fn expire(&mut self, why: &str) {
        self.fields.insert("phase".into(), "Failed".into());
        self.set_condition("Ready", false, "Expired", why);
    }

    pub fn account(&mut self, consumers: &[Arc<PodFacts>], allocate_once: bool) {
        if consumers.is_empty() {
            self.fields.retain(|key, _| key != "currentOwners" && key != "allocated");
            return;
        }
        let mut owners: Vec<&Arc<PodFacts>> = consumers.iter().collect();
        owners.sort_by_key(|pod| &pod.uid);
        let owners = owners.iter().map(|pod| json!({"namespace": pod.namespace, "name": pod.name, "uid": pod.uid}));
        self.fields.insert("currentOwners".into(), owners.collect());

        let reserved = self.fields.get("allocatable").and_then(Value::as_object).into_iter().flat_map(Map::keys);
        let used = |name: &str| {
            consumers.iter().map(|pod| if name == "pods" { 1 } else { pod.amount(name) }).fold(0, i64::saturating_add)
        };
        let allocated = resource_list(reserved.map(|name| (name.as_str(), used(name))));
        self.fields.insert("allocated".into(), allocated);
        if allocate_once {
            self.fields.insert("phase".into(), "Succeeded".into());
            self.set_condition("Ready", false, "Succeeded", "");
        }
    }

    fn set_condition(&mut self, kind: &str, is_true: bool, reason: &str, message: &str) {
        let mut conditions = self.fields.get("conditions").and_then(Value::as_array).cloned().unwrap_or_default();
        let mut wanted = json!({"type": kind, "status": if is_true { "True" } else { "False" }, "reason": reason, "message": message});
        let agrees =
            |stored: &Value| wanted.as_object().into_iter().flatten().all(|(key, value)| stored[key] == *value);
        if conditions.iter().any(agrees) {
            return;
        }
        let now = json!(format!("{:.0}", self.now));
        (wanted["lastProbeTime"], wanted["lastTransitionTime"]) = (now.clone(), now);
        conditions.retain(|condition| condition["type"] != kind);
        conditions.push(wanted);
        self.fields.insert("conditions".into(), conditions.into());
    }
}

/// Takes amounts in the units of `Pod::request`.
fn resource_list<'a>(amounts: impl Iterator<Item = (&'a str, i64)>) -> Value {
    let written = |name: &str, amount: i64| match name {
        "cpu" if amount % 1000 == 0 => Quantity::from(amount / 1000),
        "cpu" => format!("{amount}m").as_str().into(),
        _ if name.ends_with("memory") => Quantity::from_bytes(amount),
        _ => amount.into(),
    };
    amounts.map(|(name, amount)| (name, json!(written(name, amount)))).collect()
}
