//! The webhooks, as the API server is to have them.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use extenders::agents::koordlet::{DEVICE_ALLOCATED, RESERVATION_ALLOCATED};
use gateway_config::{Admission, AdmissionEndpoint};
use serde_json::{Value, json};

use super::watchlist::Watchlist;
use crate::{admission::gate_path, annotations::MANAGED, dispatch::Roster, wire::to_json};

pub const GATE_WEBHOOK: &str = "bindings.extender-gateway.io";
/// It takes only Bindings with `PROBE_LABEL` set to a digest of the webhooks beside it, so a trial
/// Binding shows that the API server has taken those up.
pub const PROBE_WEBHOOK: &str = "probe.extender-gateway.io";
pub const PROBE_LABEL: &str = "extender-gateway.io/probe";

pub struct Rules<'a> {
    pub settings: &'a Admission,
    pub roster: &'a Roster,
    pub user: &'a str,
}

// JSON strings, lists and maps are valid CEL literals.
impl Rules<'_> {
    pub fn mutating(&self, watchlist: &Watchlist) -> Vec<Value> {
        let has = |key: &str| format!("object.metadata.?annotations[?{}].hasValue()", json!(key));
        let has_allocation = format!("{} || {}", has(DEVICE_ALLOCATED), has(RESERVATION_ALLOCATED));
        // A marked pod is seen again if a later webhook has taken its devices away, so that its gates go too.
        let device_pod = format!("{} || {has_allocation} || {}", self.asks_for_managed(), has(MANAGED));
        let mut pods = self.webhook("pods.extender-gateway.io", "/pods", &["pods"], &device_pod);
        pods["reinvocationPolicy"] = json!("IfNeeded");

        let mut suspect = has_allocation;
        if !watchlist.names.is_empty() {
            suspect +=
                &format!(" || object.metadata.name in {}[?request.namespace].orValue([])", json!(watchlist.names));
        }
        let device_binding =
            format!("{} || (request.userInfo.username != {} && ({suspect}))", has(MANAGED), json!(self.user));
        let mut gate =
            self.webhook(GATE_WEBHOOK, &gate_path(&self.roster.config), &["pods/binding", "bindings"], &device_binding);
        gate["sideEffects"] = json!("NoneOnDryRun");
        self.with_probe([pods, gate])
    }

    pub fn validating(&self) -> Vec<Value> {
        let webhook = |name, condition: &str| self.webhook(name, "/pods/validate", &["pods"], condition);
        let placed = format!("object.spec.?nodeName.orValue('') != '' && {}", any_resource("name.contains('/')"));
        // It also matches pods that are none of our business, so those must not depend on us.
        let mut placed = webhook("placed-pods.extender-gateway.io", &placed);
        (placed["failurePolicy"], placed["timeoutSeconds"]) = (json!("Ignore"), json!(3));
        self.with_probe([webhook("pods.extender-gateway.io", &self.asks_for_managed()), placed])
    }

    fn asks_for_managed(&self) -> String {
        any_resource(&format!("name in {}", json!(self.roster.gated_resources())))
    }

    fn with_probe(&self, webhooks: [Value; 2]) -> Vec<Value> {
        let digest = ring::digest::digest(&ring::digest::SHA256, &to_json(&webhooks));
        let digest = format!("r{}s", BASE64_URL_SAFE_NO_PAD.encode(&digest.as_ref()[..12]));
        let path = gate_path(&self.roster.config);
        let mut probe = self.webhook(PROBE_WEBHOOK, &path, &["pods/binding"], "request.dryRun == true");
        probe["clientConfig"] = client(self.settings.probe_endpoint.as_ref().unwrap_or(&self.settings.endpoint), &path);
        (probe["objectSelector"], probe["timeoutSeconds"]) = (json!({"matchLabels": {PROBE_LABEL: digest}}), json!(3));
        [probe].into_iter().chain(webhooks).collect()
    }

    fn webhook(&self, name: &str, path: &str, resources: &[&str], condition: &str) -> Value {
        json!({
            "name": name, "clientConfig": client(&self.settings.endpoint, path), "admissionReviewVersions": ["v1"],
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": resources, "scope": "Namespaced"}],
            "matchConditions": [{"name": "managed", "expression": condition}], "objectSelector": {}, "namespaceSelector": {},
            "failurePolicy": "Fail", "sideEffects": "None", "timeoutSeconds": 15,
        })
    }
}

fn any_resource(test: &str) -> String {
    let lists = ["limits", "requests"].map(|list| format!("c.?resources.?{list}.orValue({{}}).exists(name, {test})"));
    format!("(object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, {})", lists.join(" || "))
}

fn client(endpoint: &AdmissionEndpoint, path: &str) -> Value {
    match endpoint {
        AdmissionEndpoint::Url(url) => json!({"url": format!("{url}{path}")}),
        AdmissionEndpoint::Service { namespace, name, port } => {
            json!({"service": {"namespace": namespace, "name": name, "port": port, "path": path}})
        }
    }
}
