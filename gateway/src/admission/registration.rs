//! Keeps the API server's webhook configuration and admission policy in step with our config.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use extenders::allocation::{DEVICE_ALLOCATED, RESERVATION_ALLOCATED};
use gateway_config::{Admission, AdmissionEndpoint};
use serde_json::{Value, json};

use super::{
    Certificates,
    bindings::{PROBE_ANSWER, PROBE_POD},
    gate_path,
};
use crate::{
    annotations::MANAGED,
    cluster::{
        ClusterError,
        kubernetes::{Api, ApiPath},
    },
    dispatch::Roster,
    gateway::Gateway,
};

const ADMISSION_API: &str = "/apis/admissionregistration.k8s.io/v1";
const CONFIGURATIONS: &str = "mutatingwebhookconfigurations";
const POD_WEBHOOK: &str = "pods.extender-gateway.io";
const GATE_WEBHOOK: &str = "bindings.extender-gateway.io";
const CHECK_EVERY: Duration = Duration::from_secs(1);
const POLICY_EVERY: Duration = Duration::from_secs(60);
const PROBE_PAUSE: Duration = Duration::from_millis(50);
const PROBES: usize = 30;

pub struct Registration {
    pub gateway: Arc<Gateway>,
    pub api: Api,
    pub settings: Admission,
    pub certificates: Arc<Certificates>,
}

/// The name that the API server expects in our certificate.
pub fn host(endpoint: &AdmissionEndpoint) -> String {
    match endpoint {
        AdmissionEndpoint::Service { namespace, name, .. } => format!("{name}.{namespace}.svc"),
        AdmissionEndpoint::Url(url) => {
            let url = url::Url::parse(url).ok();
            url.as_ref().and_then(url::Url::host_str).unwrap_or_default().trim_matches(['[', ']']).into()
        }
    }
}

impl Registration {
    pub async fn maintain(self) {
        let mut policy_applied = None;
        let mut last_error = String::new();
        loop {
            match self.reconcile(&mut policy_applied).await {
                Ok(()) => last_error.clear(),
                // Another replica wrote first.
                Err(ClusterError::Conflict(_)) => {
                    tokio::time::sleep(PROBE_PAUSE).await;
                    continue;
                }
                Err(error) if error.to_string() != last_error => {
                    tracing::warn!(%error, "cannot install the Binding gate; retrying");
                    last_error = error.to_string();
                }
                Err(_) => {}
            }
            tokio::time::sleep(CHECK_EVERY).await;
        }
    }

    async fn reconcile(&self, policy_applied: &mut Option<Instant>) -> Result<(), ClusterError> {
        let user = self.user().await?;
        let path = ApiPath::new(ADMISSION_API, &[CONFIGURATIONS, &self.settings.name])?;
        let mut configuration = match self.api.get::<Value>(&path).await {
            Err(ClusterError::NotFound(_)) => {
                json!({"apiVersion": "admissionregistration.k8s.io/v1", "kind": "MutatingWebhookConfiguration", "metadata": {"name": self.settings.name}})
            }
            found => found?,
        };
        let installed = configuration["webhooks"].take();
        let gate =
            installed.as_array().and_then(|webhooks| webhooks.iter().find(|webhook| webhook["name"] == GATE_WEBHOOK));
        if gate.is_none() {
            self.gateway.set_gate_in_force(false);
        }
        let bundle = gate.and_then(|gate| BASE64_STANDARD.decode(gate["clientConfig"]["caBundle"].as_str()?).ok());
        let bundle = String::from_utf8(bundle.unwrap_or_default()).unwrap_or_default();
        if let Err(error) = self.certificates.renew(&bundle, Instant::now()) {
            tracing::warn!(%error, "cannot renew the admission certificate");
        }

        // Replicas differ while a config change spreads, so the rules are the leader's alone.
        let writes_rules = gate.is_none() || self.gateway.term().is_some();
        let mut webhooks = if writes_rules { self.webhooks(&self.gateway.roster(), user) } else { installed.clone() };
        let bundle = BASE64_STANDARD.encode(self.certificates.join(&bundle));
        for webhook in webhooks.as_array_mut().into_iter().flatten() {
            webhook["clientConfig"]["caBundle"] = json!(bundle);
        }
        if !is_in_effect(&webhooks, &installed) {
            configuration["webhooks"] = webhooks;
            match configuration["metadata"].get("resourceVersion") {
                None => {
                    self.api.create::<Value>(&ApiPath::new(ADMISSION_API, &[CONFIGURATIONS])?, &configuration).await?
                }
                Some(_) => self.api.replace(&path, &configuration).await?,
            };
        }

        if policy_applied.is_none_or(|at| at.elapsed() > POLICY_EVERY) {
            self.apply_policy(user).await?;
            *policy_applied = Some(Instant::now());
        }
        if !self.gateway.is_gate_in_force() {
            self.probe().await?;
            self.gateway.set_gate_in_force(true);
        }
        Ok(())
    }

    async fn user(&self) -> Result<&str, ClusterError> {
        let ask = || async {
            let path = ApiPath::new("/apis/authentication.k8s.io/v1", &["selfsubjectreviews"])?;
            let review: Value = self
                .api
                .create(&path, &json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}))
                .await?;
            Ok(review["status"]["userInfo"]["username"].as_str().unwrap_or_default().to_owned())
        };
        self.gateway.user.get_or_try_init(ask).await.map(String::as_str)
    }

    async fn apply_policy(&self, user: &str) -> Result<(), ClusterError> {
        let name = &self.settings.name;
        for object in gateway_config::print::admission_policy(name, user) {
            let is_binding = object["kind"] == "ValidatingAdmissionPolicyBinding";
            let plural = if is_binding { "validatingadmissionpolicybindings" } else { "validatingadmissionpolicies" };
            self.api.apply(ApiPath::new(ADMISSION_API, &[plural, name])?, &object).await?;
        }
        Ok(())
    }

    /// The API server takes up a configuration a moment after storing it; a dry run shows when.
    async fn probe(&self) -> Result<(), ClusterError> {
        let path =
            ApiPath::pod(self.api.default_namespace(), PROBE_POD, Some("binding"))?.with_query(&[("dryRun", "All")]);
        let binding = json!({
            "apiVersion": "v1", "kind": "Binding", "target": {"kind": "Node", "name": "none"},
            "metadata": {"name": PROBE_POD, "annotations": {MANAGED: "true"}},
        });
        let mut answer = String::new();
        for _ in 0..PROBES {
            answer = self
                .api
                .create::<Value>(&path, &binding)
                .await
                .err()
                .map(|error| error.to_string())
                .unwrap_or_default();
            if answer.contains(PROBE_ANSWER) {
                return Ok(());
            }
            tokio::time::sleep(PROBE_PAUSE).await;
        }
        // A Service sends nothing to a replica that is not ready yet, and a failed call also shuts the gate.
        if answer.contains(GATE_WEBHOOK) {
            tracing::info!("the gate is in force, but the API server has not reached it yet");
            return Ok(());
        }
        Err(ClusterError::Refused(format!("a trial Binding did not reach the gate: {answer}")))
    }

    fn webhooks(&self, roster: &Roster, user: &str) -> Value {
        // JSON strings and lists are valid CEL literals.
        let has = |key: &str| format!("object.metadata.?annotations[?{}].hasValue()", json!(key));
        let has_allocation = format!("({} || {})", has(DEVICE_ALLOCATED), has(RESERVATION_ALLOCATED));
        let names = json!(roster.gated_resources());
        let asks = ["limits", "requests"]
            .map(|list| format!("c.?resources.?{list}.orValue({{}}).exists(name, name in {names})"))
            .join(" || ");
        let device_pod = format!(
            "(object.spec.containers + object.spec.?initContainers.orValue([])).exists(c, {asks}) || {has_allocation}"
        );
        let device_binding =
            format!("{} || ({has_allocation} && request.userInfo.username != {})", has(MANAGED), json!(user));

        json!([
            self.webhook(POD_WEBHOOK, "/pods", &["pods"], &device_pod, "None", "IfNeeded"),
            self.webhook(
                GATE_WEBHOOK,
                &gate_path(&roster.config),
                &["pods/binding", "bindings"],
                &device_binding,
                "NoneOnDryRun",
                "Never"
            ),
        ])
    }

    fn webhook(
        &self,
        name: &str,
        path: &str,
        resources: &[&str],
        condition: &str,
        side_effects: &str,
        reinvocation: &str,
    ) -> Value {
        let client = match &self.settings.endpoint {
            AdmissionEndpoint::Url(url) => json!({"url": format!("{url}{path}")}),
            AdmissionEndpoint::Service { namespace, name, port } => {
                json!({"service": {"namespace": namespace, "name": name, "port": port, "path": path}})
            }
        };
        json!({
            "name": name, "clientConfig": client, "admissionReviewVersions": ["v1"],
            "rules": [{"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"], "resources": resources, "scope": "Namespaced"}],
            "matchConditions": [{"name": "managed", "expression": condition}], "objectSelector": {},
            "failurePolicy": "Fail", "sideEffects": side_effects, "reinvocationPolicy": reinvocation, "timeoutSeconds": 15,
        })
    }
}

/// Compares only the fields that we set: some managed clusters add a namespace selector of their own.
fn is_in_effect(wanted: &Value, installed: &Value) -> bool {
    let (Some(wanted), Some(installed)) = (wanted.as_array(), installed.as_array()) else { return false };
    let agrees = |(wanted, installed): (&Value, &Value)| {
        wanted.as_object().into_iter().flatten().all(|(key, value)| installed[key] == *value)
    };
    wanted.len() == installed.len() && wanted.iter().zip(installed).all(agrees)
}
