//! The loop that writes the configurations, and finds out whether the API server goes by them.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::ledger::Change;
use gateway_config::{Admission, AdmissionEndpoint};
use k8s_openapi::apimachinery::pkg::apis::meta::v1::{LabelSelector, ObjectMeta, OwnerReference};
use serde_json::json;
use tokio::time::sleep;

use super::{
    configuration::Configuration,
    identity::{apply_policies, find_owner, our_user_name},
    probe::{Reach, probe},
    rules::{GATE_WEBHOOK, PROBE_LABEL, PROBE_WEBHOOK, Rules},
    watchlist::{Suspects, Watchlist},
};
use crate::{
    admission::{certificate::Certificates, gate_path::gate_path, reviewer::Reviewer},
    cluster::{ClusterClient, ClusterError},
    leader::Leadership,
    scheduling::{GateState, RecentBinders},
    support::{causes::with_causes, keys::CALLERS, throttle::Throttle},
};

const CHECK_EVERY: Duration = Duration::from_secs(1);
const GLANCE: Duration = Duration::from_millis(250);
const PROBE_EVERY: Duration = Duration::from_secs(10);
const POLICY_EVERY: Duration = Duration::from_secs(60);
/// Some managed clusters put their namespace selector back at once. After this many tries it stays.
const MAX_REVERTS: usize = 3;
const REVERTS_COUNT_FOR: Duration = Duration::from_secs(600);

pub struct RegistrationInputs {
    pub reviewer: Arc<Reviewer>,
    pub leadership: Leadership,
    pub gate: Arc<GateState>,
    pub binders: Arc<RecentBinders>,
    pub cluster: ClusterClient,
    /// Where trial Bindings are made.
    pub namespace: String,
}

pub struct Registration {
    inputs: RegistrationInputs,
    suspects: Suspects,
    settings: Admission,
    certificates: Arc<Certificates>,
    reach: Reach,
    /// The digests that the API server was last seen to go by, and when.
    probed: Option<([Option<String>; 2], Instant)>,
    policy_applied: Option<Instant>,
    owner: Option<OwnerReference>,
    has_sought_owner: bool,
    reverts: Vec<Instant>,
    reach_errors: Throttle,
}

/// The names that the API server expects in our certificate.
pub fn certificate_hosts(settings: &Admission) -> Vec<String> {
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
    pub fn new(inputs: RegistrationInputs, settings: Admission, certificates: Arc<Certificates>) -> Self {
        let (reach, suspects) = (Reach::new(&settings), Suspects::new(&inputs.reviewer.ledger));
        let (probed, policy_applied, owner, has_sought_owner, reverts, reach_errors) = Default::default();
        Self {
            inputs,
            suspects,
            settings,
            certificates,
            reach,
            probed,
            policy_applied,
            owner,
            has_sought_owner,
            reverts,
            reach_errors,
        }
    }

    pub async fn maintain(mut self) {
        let mut last_error = None;
        loop {
            let (leads, watchlist) =
                (self.inputs.leadership.may_write().is_ok(), self.suspects.watchlist(&self.inputs.reviewer));
            match self.install(leads, &watchlist).await {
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
                let latest = self.suspects.watchlist(&self.inputs.reviewer);
                let has_new_pods = || !Arc::ptr_eq(&latest, &watchlist) && !latest.uids.is_subset(&watchlist.uids);
                let has_news = || self.inputs.leadership.may_write().is_ok() && (!leads || has_new_pods());
                if checked.elapsed() >= CHECK_EVERY || has_news() {
                    break;
                }
            }
        }
    }

    fn publish_reach(&mut self) {
        if self.inputs.leadership.can_serve().is_err() {
            self.reach.start_over(Instant::now());
        }
        self.inputs.gate.reachable.set(self.reach.is_ready(Instant::now()));
    }

    async fn install(&mut self, leads: bool, watchlist: &Watchlist) -> Result<(), ClusterError> {
        let (reviewer, cluster) = (self.inputs.reviewer.clone(), self.inputs.cluster.clone());
        let user = reviewer.user.get_or_try_init(|| our_user_name(&cluster)).await?;
        let read = |kind| Configuration::read(&cluster, kind, &self.settings.name);
        let (mut mutating, mut validating) =
            futures::try_join!(read("MutatingWebhookConfiguration"), read("ValidatingWebhookConfiguration"))?;
        let is_missing = mutating.webhook(GATE_WEBHOOK).is_none();
        if is_missing && self.inputs.gate.in_force.set(false) {
            tracing::warn!("the webhooks have been removed; installing them again");
        }
        if !self.has_sought_owner || is_missing {
            (self.owner, self.has_sought_owner) = (find_owner(&cluster, &self.settings.name).await?, true);
        }
        let bundle = mutating.bundle_of(GATE_WEBHOOK);
        if let Err(error) = self.certificates.renew(&bundle, Instant::now()) {
            tracing::warn!(error = with_causes(&error), "cannot renew the admission certificate");
        }
        let bundle = self.certificates.join(&bundle);

        // Replicas differ while a config change spreads, so the rules are the leader's alone.
        if leads || is_missing {
            let keeps_selector = self.concedes(mutating.namespace_selector().or(validating.namespace_selector()));
            let rules = Rules { settings: &self.settings, extenders: &reviewer.settings.current(), user };
            let callers = json!(self.inputs.binders.keys()).to_string();
            let writes = [
                (&mut validating, rules.validating(), None),
                (&mut mutating, rules.mutating(watchlist), Some(callers)),
            ];
            for (configuration, mut webhooks, callers) in writes {
                if let Some(selector) = configuration.namespace_selector().filter(|_| keeps_selector) {
                    webhooks.iter_mut().for_each(|webhook| webhook.namespace_selector = Some(selector.clone()));
                }
                let edit = |metadata: &mut ObjectMeta| {
                    if let Some(owner) = &self.owner {
                        metadata.owner_references = Some(vec![owner.clone()]);
                    }
                    if let Some(callers) = callers {
                        metadata.annotations.get_or_insert_default().insert(CALLERS.into(), callers);
                    }
                };
                configuration.write(&cluster, webhooks, &bundle, edit).await?;
            }
        } else {
            for configuration in [&mut mutating, &mut validating] {
                configuration.write(&cluster, configuration.webhooks().to_vec(), &bundle, |_| {}).await?;
            }
        }
        self.inputs.gate.narrowed.set(mutating.namespace_selector().or(validating.namespace_selector()).is_some());
        let callers = mutating.annotation(CALLERS).and_then(|callers| serde_json::from_str(callers).ok());
        reviewer.callers.note_published(callers.unwrap_or_default());

        if self.policy_applied.is_none_or(|at| at.elapsed() > POLICY_EVERY) {
            apply_policies(&cluster, &self.settings.name, user).await?;
            self.policy_applied = Some(Instant::now());
        }
        self.confirm(
            [&mutating, &validating].map(|configuration| configuration.selected_label(PROBE_WEBHOOK, PROBE_LABEL)),
        )
        .await?;
        self.inputs.gate.in_force.set(true);
        self.inputs.gate.watched.store(Arc::new(if leads { watchlist.uids.clone() } else { Default::default() }));
        watchlist.releasable.iter().for_each(|uid| reviewer.ledger.announce(&Change::PendingPod(uid.as_str().into())));
        Ok(())
    }

    /// Whether to leave someone else's namespace selector in place.
    fn concedes(&mut self, selector: Option<&LabelSelector>) -> bool {
        self.reverts.retain(|at| at.elapsed() < REVERTS_COUNT_FOR);
        let Some(selector) = selector.map(|selector| json!(selector).to_string()) else { return false };
        if self.reverts.len() < MAX_REVERTS {
            tracing::warn!(
                selector,
                "a namespaceSelector on the webhooks would let device pods skip them; removing it"
            );
            self.reverts.push(Instant::now());
            return false;
        }
        if !self.inputs.gate.narrowed.get() {
            tracing::error!(
                selector,
                "something keeps adding a namespaceSelector to the webhooks; device pods outside it are not guarded"
            );
        }
        true
    }

    async fn confirm(&mut self, digests: [Option<String>; 2]) -> Result<(), ClusterError> {
        let known = self.probed.as_ref().filter(|_| self.inputs.gate.in_force.get());
        let is_current = known.is_some_and(|(known, at)| *known == digests && at.elapsed() < PROBE_EVERY);
        if is_current && !self.reach.is_failing() {
            return Ok(());
        }
        let mut call = probe(&self.inputs.cluster, &self.inputs.namespace, digests[0].as_deref()).await?;
        if call.is_ok() && digests[1].is_some() && known.is_none_or(|(known, _)| known[1] != digests[1]) {
            call = probe(&self.inputs.cluster, &self.inputs.namespace, digests[1].as_deref()).await?;
        }
        match &call {
            Err(why) if self.reach_errors.is_due() => {
                let error = why.replace(&gate_path(&self.inputs.reviewer.settings.current().config), "/bindings");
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
}
