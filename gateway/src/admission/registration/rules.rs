//! The webhooks, as the API server is to have them.

use base64::{Engine, prelude::BASE64_URL_SAFE_NO_PAD};
use extenders::objects::MANAGED;
use gateway_config::{Admission, AdmissionEndpoint};
use k8s_openapi::{
    api::admissionregistration::v1::{MatchCondition, RuleWithOperations, ServiceReference, WebhookClientConfig},
    apimachinery::pkg::apis::meta::v1::LabelSelector,
};
use serde_json::json;

use super::{configuration::Webhook, watchlist::Watchlist};
use crate::{admission::gate_path::gate_path, scheduling::Extenders, support::json::to_json};

pub const GATE_WEBHOOK: &str = "bindings.extender-gateway.io";
/// It takes only Bindings with `PROBE_LABEL` set to a digest of the webhooks beside it, so a trial
/// Binding shows that the API server has taken those up.
pub const PROBE_WEBHOOK: &str = "probe.extender-gateway.io";
pub const PROBE_LABEL: &str = "extender-gateway.io/probe";

pub struct Rules<'a> {
    pub settings: &'a Admission,
    pub extenders: &'a Extenders,
    pub user: &'a str,
}

// JSON strings, lists and maps are valid CEL literals.
impl Rules<'_> {
    pub fn mutating(&self, watchlist: &Watchlist) -> Vec<Webhook> {
        let has = |key: &str| format!("object.metadata.?annotations[?{}].hasValue()", json!(key));
        let has_guarded: Vec<String> = self.extenders.hosting.agents.guarded_keys().map(|key| has(key.name)).collect();
        let has_allocation = has_guarded.join(" || ");
        // A marked pod is seen again if a later webhook has taken its devices away, so that its gates go too.
        let device_pod = format!("{} || {has_allocation} || {}", self.asks_for_managed(), has(MANAGED));
        let mut pods = self.webhook("pods.extender-gateway.io", "/pods", &["pods"], &device_pod);
        pods.reinvocation_policy = Some("IfNeeded".into());

        let mut suspect = has_allocation;
        if !watchlist.names.is_empty() {
            suspect +=
                &format!(" || object.metadata.name in {}[?request.namespace].orValue([])", json!(watchlist.names));
        }
        let device_binding =
            format!("{} || (request.userInfo.username != {} && ({suspect}))", has(MANAGED), json!(self.user));
        let mut gate = self.webhook(
            GATE_WEBHOOK,
            &gate_path(&self.extenders.config),
            &["pods/binding", "bindings"],
            &device_binding,
        );
        gate.side_effects = "NoneOnDryRun".into();
        let mut webhooks = self.with_probe([pods, gate]);
        for webhook in &mut webhooks {
            webhook.reinvocation_policy.get_or_insert("Never".into());
        }
        webhooks
    }

    pub fn validating(&self) -> Vec<Webhook> {
        let webhook = |name, condition: &str| self.webhook(name, "/pods/validate", &["pods"], condition);
        let placed = format!("object.spec.?nodeName.orValue('') != '' && {}", any_resource("name.contains('/')"));
        // It also matches pods that are none of our business, so those must not depend on us.
        let mut placed = webhook("placed-pods.extender-gateway.io", &placed);
        (placed.failure_policy, placed.timeout_seconds) = (Some("Ignore".into()), Some(3));
        self.with_probe([webhook("pods.extender-gateway.io", &self.asks_for_managed()), placed])
    }

    fn asks_for_managed(&self) -> String {
        let mut extended = self.extenders.config.managed_resources();
        extended.retain(|name| name.contains('/'));
        any_resource(&format!("name in {}", json!(extended)))
    }

    fn with_probe(&self, webhooks: [Webhook; 2]) -> Vec<Webhook> {
        let digest = ring::digest::digest(&ring::digest::SHA256, &to_json(&webhooks));
        let digest = format!("r{}s", BASE64_URL_SAFE_NO_PAD.encode(&digest.as_ref()[..12]));
        let path = gate_path(&self.extenders.config);
        let mut probe = self.webhook(PROBE_WEBHOOK, &path, &["pods/binding"], "request.dryRun == true");
        probe.client_config = client(self.settings.probe_endpoint.as_ref().unwrap_or(&self.settings.endpoint), &path);
        let match_labels = Some([(PROBE_LABEL.into(), digest)].into());
        probe.object_selector = Some(LabelSelector { match_labels, match_expressions: None });
        probe.timeout_seconds = Some(3);
        [probe].into_iter().chain(webhooks).collect()
    }

    /// It spells out the API server's defaults, so that it equals what the server stores.
    fn webhook(&self, name: &str, path: &str, resources: &[&str], condition: &str) -> Webhook {
        let list = |items: &[&str]| items.iter().map(ToString::to_string).collect();
        Webhook {
            name: name.into(),
            client_config: client(&self.settings.endpoint, path),
            admission_review_versions: list(&["v1"]),
            rules: Some(vec![RuleWithOperations {
                api_groups: Some(list(&[""])),
                api_versions: Some(list(&["v1"])),
                operations: Some(list(&["CREATE"])),
                resources: Some(list(resources)),
                scope: Some("Namespaced".into()),
            }]),
            match_conditions: Some(vec![MatchCondition { name: "managed".into(), expression: condition.into() }]),
            match_policy: Some("Equivalent".into()),
            object_selector: Some(LabelSelector::default()),
            namespace_selector: Some(LabelSelector::default()),
            failure_policy: Some("Fail".into()),
            reinvocation_policy: None,
            side_effects: "None".into(),
            timeout_seconds: Some(15),
        }
    }
}

fn any_resource(test: &str) -> String {
    let lists = ["limits", "requests"].map(|list| format!("c.?resources.?{list}.orValue({{}}).exists(name, {test})"));
    format!("(object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, {})", lists.join(" || "))
}

fn client(endpoint: &AdmissionEndpoint, path: &str) -> WebhookClientConfig {
    let (url, service) = match endpoint.clone() {
        AdmissionEndpoint::Url(url) => (Some(format!("{url}{path}")), None),
        AdmissionEndpoint::Service { namespace, name, port } => {
            (None, Some(ServiceReference { namespace, name, port: Some(port.into()), path: Some(path.into()) }))
        }
    };
    WebhookClientConfig { url, service, ca_bundle: None }
}
