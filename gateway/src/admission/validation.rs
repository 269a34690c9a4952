//! Pod creation, last step: refuse a pod that could never run, or would run with no allocation.

use std::sync::Arc;

use extenders::{
    ledger::Applicant,
    model::RequestError,
    objects::{Node, Pod},
};

use super::{
    callers::{Standing, listed_schedulers},
    provider::{Provider, provider},
    review::{Admitted, ReviewRequest},
    reviewer::Reviewer,
};
use crate::{scheduling::Extenders, support::keys::CALLER_GATE};

pub fn validate_pod(reviewer: &Reviewer, body: &[u8]) -> Result<Vec<u8>, serde_json::Error> {
    let request = ReviewRequest::read(body)?;
    let pod = request.pod()?;
    let warnings = if reviewer.is_exempt(&request, &pod) { Ok(Vec::new()) } else { check(reviewer, &Arc::new(pod)) };
    Ok(request.answer(warnings.map(Admitted::with_warnings)))
}

fn check(reviewer: &Reviewer, pod: &Arc<Pod>) -> Result<Vec<String>, String> {
    let extenders = reviewer.settings.current();
    let config = &extenders.config;
    if let Some(flaw) = pod.flaw.as_ref().filter(|_| extenders.config.is_managed(pod)) {
        return Err(flaw.to_string());
    }
    let refusal = |error: RequestError| format!("{}: {error}", error.kind().extender());
    if let Err(error @ RequestError::NotGranted { .. }) = Applicant::new(pod.clone(), &extenders.hosting) {
        return Err(refusal(error));
    }
    let mut warnings = Vec::new();
    if config.admission.as_ref().is_none_or(|admission| admission.validate) {
        warnings = extenders.hosting.agents.validate(pod, &|name| extenders.hosting.hosts(name)).map_err(refusal)?;
    }
    if pod.is_bound() { check_placed(reviewer, &extenders, pod) } else { check_scheduler(reviewer, &extenders, pod) }?;
    Ok(warnings)
}

fn check_placed(reviewer: &Reviewer, extenders: &Extenders, pod: &Pod) -> Result<(), String> {
    let node = &pod.spec.node_name;
    if provider(&reviewer.ledger, &extenders.hosting, pod) != Provider::Vendor {
        return Err(format!(
            "a pod with spec.nodeName bypasses scheduling and would get no device allocation; \
             use the node selector kubernetes.io/hostname: {node} instead"
        ));
    }
    // A kubelet overlooks a name that its node lacks, so the pod would run, and close the node's cards.
    let shared_node = {
        let ledger = reviewer.ledger.read();
        ledger.inventory(node).and(ledger.node(node)).cloned()
    };
    let is_lacking = |name: &str| {
        let is_offered = |node: &Node| node.status.allocatable.get(name).is_some_and(|amount| amount.value() != Ok(0));
        extenders.hosting.agents.is_foreign_gpu(name) && shared_node.as_deref().is_some_and(|node| !is_offered(node))
    };
    if pod.asks_for(is_lacking) {
        Err(format!("{node} does not offer the GPU resource that the pod names"))
    } else {
        Ok(())
    }
}

fn check_scheduler(reviewer: &Reviewer, extenders: &Extenders, pod: &Pod) -> Result<(), String> {
    if reviewer.callers.standing(extenders, pod) >= Standing::Borderline {
        return Ok(());
    }
    let scheduler = &pod.spec.scheduler_name;
    let listed = listed_schedulers(&extenders.config);
    let is_gated = pod.has_scheduling_gate(CALLER_GATE);
    match provider(&reviewer.ledger, &extenders.hosting, pod) {
        Provider::Vendor => Ok(()),
        Provider::Unknown if is_gated => Ok(()),
        Provider::Gateway if is_gated && listed.is_empty() => Ok(()),
        _ if listed.is_empty() => Err(format!(
            "{scheduler} is not known to call extender-gateway, and a later webhook changed the pod after we had \
             seen it, so it might get no device allocation; add {scheduler} to admission.schedulerNames if it does"
        )),
        _ => Err(format!(
            "{scheduler} does not call extender-gateway, so the pod would get no device allocation; \
             set spec.schedulerName to {}, or add it to admission.schedulerNames if it does",
            listed.join(" or ")
        )),
    }
}
