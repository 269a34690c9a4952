//! Trial Bindings, which show whether the API server has taken up the webhooks and can reach them.

use std::time::{Duration, Instant};

use extenders::objects::MANAGED;
use gateway_config::{Admission, AdmissionEndpoint};
use serde_json::json;

use super::rules::{GATE_WEBHOOK, PROBE_LABEL, PROBE_WEBHOOK};
use crate::{
    admission::bindings::{PROBE_ANSWER, PROBE_POD},
    cluster::{ApiPath, ClusterClient, ClusterError, WriteKind},
};

const PAUSE: Duration = Duration::from_millis(50);
const ATTEMPTS: usize = 30;
/// How long calls may fail, after they have worked, before we say that we are not ready.
const GRACE: Duration = Duration::from_secs(5);
/// Long enough for a readiness probe to pass and for a Service to start routing to us.
const TRIAL: Duration = Duration::from_secs(15);
const BETWEEN_TRIALS: Duration = Duration::from_secs(60);

/// The API server called the webhook, and this came of it.
pub type ProbeOutcome = Result<(), String>;

/// The API server takes up a configuration a moment after storing it. With no digest to go by, this
/// waits for the gate itself.
pub async fn probe(
    cluster: &ClusterClient,
    namespace: &str,
    digest: Option<&str>,
) -> Result<ProbeOutcome, ClusterError> {
    let path = ApiPath::pod(namespace, PROBE_POD, Some("binding"))?.with_query(&[("dryRun", "All")]);
    let (webhook, metadata) = match digest {
        Some(digest) => (PROBE_WEBHOOK, json!({"name": PROBE_POD, "labels": {PROBE_LABEL: digest}})),
        None => (GATE_WEBHOOK, json!({"name": PROBE_POD, "annotations": {MANAGED: "true"}})),
    };
    let binding = json!({"apiVersion": "v1", "kind": "Binding", "target": {"kind": "Node", "name": "none"}, "metadata": metadata});
    let mut answer = String::new();
    for _ in 0..ATTEMPTS {
        answer = match cluster.send(WriteKind::Create, &path, &binding).await {
            Err(error @ ClusterError::Unreachable(_)) => return Err(error),
            outcome => outcome.err().map(|error| error.to_string()).unwrap_or_default(),
        };
        if answer.contains(PROBE_ANSWER) {
            return Ok(Ok(()));
        }
        // Our certificate may be as new as the configuration.
        if answer.contains(webhook) && !answer.contains("x509") {
            break;
        }
        tokio::time::sleep(PAUSE).await;
    }
    if answer.contains(webhook) {
        return Ok(Err(answer));
    }
    Err(ClusterError::Refused(format!("a trial Binding did not reach the gate: {answer}")))
}

/// Turns the outcomes of probes into readiness. Where the only way to us leads through something
/// that waits for readiness, we must claim it now and then to find out.
pub struct Reach {
    needs_no_trial: bool,
    is_service: bool,
    has_worked: bool,
    /// Since when calls have failed, and whether in the way that they do with no endpoint.
    failing: Option<(Instant, bool)>,
}

impl Reach {
    pub fn new(settings: &Admission) -> Self {
        let is_direct =
            matches!(&settings.endpoint, AdmissionEndpoint::Url(url) if *url == format!("https://{}", settings.listen));
        Self {
            needs_no_trial: is_direct || settings.probe_endpoint.is_some(),
            is_service: matches!(settings.endpoint, AdmissionEndpoint::Service { .. }),
            has_worked: false,
            failing: None,
        }
    }

    pub fn note(&mut self, outcome: &ProbeOutcome, now: Instant) {
        self.has_worked |= outcome.is_ok();
        self.failing = outcome.as_ref().err().map(|why| {
            let says = |signs: &[&str]| signs.iter().any(|sign| why.contains(sign));
            let lacks_endpoint =
                says(&["no endpoints", "EOF", "reset"]) || self.is_service && says(&["refused", "not permitted"]);
            self.failing.unwrap_or((now, lacks_endpoint))
        });
    }

    /// Failures say nothing while we are unready for another reason.
    pub fn start_over(&mut self, now: Instant) {
        self.failing.iter_mut().for_each(|(since, _)| *since = now);
    }

    pub fn is_failing(&self) -> bool {
        self.failing.is_some()
    }

    pub fn is_ready(&self, now: Instant) -> bool {
        let Some((since, lacks_endpoint)) = self.failing else { return self.has_worked };
        if self.needs_no_trial {
            return self.has_worked && now - since < GRACE;
        }
        let head_start = if self.has_worked || lacks_endpoint { Duration::ZERO } else { TRIAL };
        (now - since + head_start).as_secs() % (TRIAL + BETWEEN_TRIALS).as_secs() < TRIAL.as_secs()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ready_at(settings: &Admission, failure: &str) -> [bool; 4] {
        let (mut reach, start) = (Reach::new(settings), Instant::now());
        reach.note(&Err(failure.into()), start);
        [1, 20, 65, 80].map(|seconds| reach.is_ready(start + Duration::from_secs(seconds)))
    }

    #[test]
    fn readiness_is_claimed_on_trial_only_where_nothing_else_could_prove_it() {
        let service = AdmissionEndpoint::Service { namespace: "a".into(), name: "b".into(), port: 443 };
        let mut settings = Admission::new(service.clone());
        assert_eq!(ready_at(&settings, "no endpoints available"), [true, false, false, true]);
        assert_eq!(ready_at(&settings, "context deadline exceeded"), [false, false, true, false]);
        settings.probe_endpoint = Some(service);
        assert_eq!(ready_at(&settings, "no endpoints available"), [false; 4]);
    }
}
