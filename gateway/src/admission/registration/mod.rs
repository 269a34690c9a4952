//! Keeps the API server's webhook configurations and admission policies in step with our config.

mod configuration;
mod probe;
mod rules;
mod watchlist;

use std::{
    sync::{Arc, atomic::Ordering::Relaxed},
    time::{Duration, Instant},
};

use gateway_config::{Admission, AdmissionEndpoint};
use serde_json::{Value, json};
use tokio::time::sleep;

use self::{
    configuration::{ADMISSION_API, Configuration},
    probe::{Reach, probe},
    rules::{GATE_WEBHOOK, Rules},
    watchlist::Watchlist,
};
use super::{Certificates, gate_path};
use crate::{
    annotations::CALLERS,
    causes::with_causes,
    cluster::{
        ClusterError,
        kubernetes::{Api, ApiPath},
    },
    gateway::Gateway,
    telemetry::Throttle,
};

const CHECK_EVERY: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(250);
const PROBE_EVERY: Duration = Duration::from_secs(10);
const POLICY_EVERY: Duration = Duration::from_secs(60);
/// Some managed clusters put their namespace selector back at once. After this many tries it stays.
const MAX_REVERTS: usize = 3;
const REVERTS_COUNT_FOR: Duration = Duration::from_secs(600);

pub struct Registration {
    gateway: Arc<Gateway>,
    api: Api,
    settings: Admission,
    certificates: Arc<Certificates>,
    reach: Reach,
    /// The digests that the API server was last seen to go by, and when.
    probed: Option<([Option<String>; 2], Instant)>,
    policy_applied: Option<Instant>,
    owners: Option<Value>,
    reverts: Vec<Instant>,
    reach_errors: Throttle,
}

/// The names that the API server expects in our certificate.
pub fn hosts(settings: &Admission) -> Vec<String> {
    let host = |endpoint: &AdmissionEndpoint| match endpoint {
        AdmissionEndpoint::Service { namespace, name, .. } => format!("{name}.{namespace}.svc"),
        AdmissionEndpoint::Url(url) => {
            let url = url::Url::parse(url).ok();
            url.as_ref().and_then(url::Url::host_str).unwrap_or_default().trim_matches(['[', ']']).into()
        }
    };
    [&settings.endpoint].into_iter().chain(&settings.probe_endpoint).map(host).collect()
}

impl Registration {
    pub fn new(gateway: Arc<Gateway>, api: Api, settings: Admission, certificates: Arc<Certificates>) -> Self {
        let (reach, reach_errors) = (Reach::new(&settings), Throttle::default());
        let (probed, policy_applied, owners, reverts) = Default::default();
        Self { gateway, api, settings, certificates, reach, probed, policy_applied, owners, reverts, reach_errors }
    }

    pub async fn maintain(mut self) {
        let mut last_error = None;
        loop {
            let (leads, watchlist) = (self.gateway.authority().is_ok(), Watchlist::of(&self.gateway));
            match self.reconcile(leads, &watchlist).await {
                Ok(()) => last_error = None,
                // Another replica wrote first.
                Err(ClusterError::Conflict(_)) => {
                    sleep(GLANCE / 5).await;
                    continue;
                }
                Err(error) => {
                    if last_error.replace(error.to_string()) != last_error {
                        tracing::warn!(%error, "cannot install the Binding gate; retrying");
                    }
                }
            }
            let checked = Instant::now();
            loop {
                self.publish_reach();
                sleep(GLANCE).await;
                let has_news = || {
                    self.gateway.authority().is_ok()
                        && (!leads || !Watchlist::of(&self.gateway).uids.is_subset(&watchlist.uids))
                };
                if checked.elapsed() >= CHECK_EVERY || has_news() {
                    break;
                }
            }
        }
    }

    fn publish_reach(&mut self) {
        if self.gateway.unreadiness_apart_from_gate().is_some() {
            self.reach.start_over(Instant::now());
        }
        self.gateway.gate.reachable.store(self.reach.is_ready(Instant::now()), Relaxed);
    }

    async fn reconcile(&mut self, leads: bool, watchlist: &Watchlist) -> Result<(), ClusterError> {
        let (gateway, api) = (self.gateway.clone(), self.api.clone());
        let user = gateway.user.get_or_try_init(|| who_we_are(&api)).await?;
        let read = |kind| Configuration::read(&api, kind, &self.settings.name);
        let (mut mutating, mut validating) =
            futures::try_join!(read("MutatingWebhookConfiguration"), read("ValidatingWebhookConfiguration"))?;
        let is_missing = mutating.webhook(GATE_WEBHOOK).is_none();
        if is_missing && gateway.gate.in_force.swap(false, Relaxed) {
            tracing::warn!("the webhooks have been removed; installing them again");
        }
        if self.owners.is_none() || is_missing {
            self.owners = Some(self.find_owners().await?);
        }
        let bundle = mutating.bundle_of(GATE_WEBHOOK);
        if let Err(error) = self.certificates.renew(&bundle, Instant::now()) {
            tracing::warn!(error = with_causes(&error), "cannot renew the admission certificate");
        }
        let bundle = self.certificates.join(&bundle);

        // Replicas differ while a config change spreads, so the rules are the leader's alone.
        if leads || is_missing {
            let keeps_selector = self.concedes(mutating.namespace_selector().or(validating.namespace_selector()));
            let rules = Rules { settings: &self.settings, roster: &gateway.roster(), user };
            let owned = self.owners.clone().unwrap_or_default();
            let mut annotated = owned.clone();
            annotated["annotations"] = json!({CALLERS: json!(gateway.callers.to_publish()).to_string()});
            let writes =
                [(&mut validating, rules.validating(), owned), (&mut mutating, rules.mutating(watchlist), annotated)];
            for (configuration, mut webhooks, metadata) in writes {
                if let Some(selector) = configuration.namespace_selector().filter(|_| keeps_selector) {
                    webhooks.iter_mut().for_each(|webhook| webhook["namespaceSelector"] = selector.clone());
                }
                configuration.write(&api, webhooks, &bundle, metadata).await?;
            }
        } else {
            for configuration in [&mut mutating, &mut validating] {
                configuration.write(&api, configuration.webhooks().to_vec(), &bundle, Value::Null).await?;
            }
        }
        gateway
            .gate
            .narrowed
            .store(mutating.namespace_selector().or(validating.namespace_selector()).is_some(), Relaxed);
        let callers = mutating.annotation(CALLERS).and_then(|callers| serde_json::from_str(callers).ok());
        gateway.callers.note_published(callers.unwrap_or_default());

        if self.policy_applied.is_none_or(|at| at.elapsed() > POLICY_EVERY) {
            self.apply_policies(user).await?;
            self.policy_applied = Some(Instant::now());
        }
        self.confirm([&mutating, &validating].map(|configuration| configuration.digest().map(Into::into))).await?;
        gateway.gate.in_force.store(true, Relaxed);
        gateway.gate.watched.store(Arc::new(if leads { watchlist.uids.clone() } else { Default::default() }));
        Ok(())
    }

    /// Whether to leave someone else's namespace selector in place.
    fn concedes(&mut self, selector: Option<&Value>) -> bool {
        self.reverts.retain(|at| at.elapsed() < REVERTS_COUNT_FOR);
        let Some(selector) = selector.map(Value::to_string) else { return false };
        if self.reverts.len() < MAX_REVERTS {
            tracing::warn!(
                selector,
                "a namespaceSelector on the webhooks would let device pods skip them; removing it"
            );
            self.reverts.push(Instant::now());
            return false;
        }
        if !self.gateway.gate.is_narrowed() {
            tracing::error!(
                selector,
                "something keeps adding a namespaceSelector to the webhooks; device pods outside it are not guarded"
            );
        }
        true
    }

    async fn confirm(&mut self, digests: [Option<String>; 2]) -> Result<(), ClusterError> {
        let known = self.probed.as_ref().filter(|_| self.gateway.gate.is_in_force());
        let is_current = known.is_some_and(|(known, at)| *known == digests && at.elapsed() < PROBE_EVERY);
        if is_current && !self.reach.is_failing() {
            return Ok(());
        }
        let mut call = probe(&self.api, digests[0].as_deref()).await?;
        if call.is_ok() && digests[1].is_some() && known.is_none_or(|(known, _)| known[1] != digests[1]) {
            call = probe(&self.api, digests[1].as_deref()).await?;
        }
        match &call {
            Err(why) if self.reach_errors.is_due() => {
                let error = why.replace(&gate_path(&self.gateway.roster().config), "/bindings");
                tracing::warn!(
                    error,
                    "the API server cannot reach the webhooks; check the way from it to admission.listen"
                );
            }
            Ok(()) if self.reach.is_failing() => tracing::info!("the API server can reach the webhooks"),
            _ => {}
        }
        self.reach.note(&call, Instant::now());
        self.probed = Some((digests, Instant::now()));
        Ok(())
    }

    /// The chart's role that lets us write the configurations also owns them, so that they go with our rights.
    async fn find_owners(&self) -> Result<Value, ClusterError> {
        let name = format!("{}-webhooks", self.settings.name);
        match self
            .api
            .get::<Value>(&ApiPath::new("/apis/rbac.authorization.k8s.io/v1", &["clusterroles", &name])?)
            .await
        {
            Ok(role) => {
                let owner = json!({"apiVersion": role["apiVersion"], "kind": role["kind"], "name": name, "uid": role["metadata"]["uid"]});
                Ok(json!({"ownerReferences": [owner]}))
            }
            Err(error @ ClusterError::Unreachable(_)) => Err(error),
            Err(_) => Ok(json!({})),
        }
    }

    async fn apply_policies(&self, user: &str) -> Result<(), ClusterError> {
        for object in gateway_config::print::admission_policy(&self.settings.name, user) {
            let is_binding = object["kind"] == "ValidatingAdmissionPolicyBinding";
            let plural = if is_binding { "validatingadmissionpolicybindings" } else { "validatingadmissionpolicies" };
            let name = object["metadata"]["name"].as_str().unwrap_or_default();
            self.api.apply(ApiPath::new(ADMISSION_API, &[plural, name])?, &object).await?;
        }
        Ok(())
    }
}

async fn who_we_are(api: &Api) -> Result<String, ClusterError> {
    let path = ApiPath::new("/apis/authentication.k8s.io/v1", &["selfsubjectreviews"])?;
    let review = json!({"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"});
    let review: Value = api.create(&path, &review).await?;
    Ok(review["status"]["userInfo"]["username"].as_str().unwrap_or_default().to_owned())
}
