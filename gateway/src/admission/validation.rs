//! Pod creation, last step: refuse a pod that could never run, or would run with no allocation.

use std::sync::Arc;

use extenders::{
    agents::Agents,
    ledger::Applicant,
    model::RequestError,
    objects::{MIRROR, Node, Pod},
};
use gateway_config::Config;

use super::{
    Admitted, Request,
    callers::{Provider, Standing, provider},
};
use crate::{annotations::CALLER_GATE, gateway::Gateway};

pub fn review(gateway: &Gateway, body: &[u8]) -> Result<Vec<u8>, serde_json::Error> {
    let request = Request::read(body)?;
    let pod = request.pod()?;
    let warnings = if is_exempt(gateway, &request, &pod) { Ok(Vec::new()) } else { check(gateway, &Arc::new(pod)) };
    Ok(request.answer(warnings.map(|warnings| Admitted { warnings, ..Admitted::default() })))
}

/// A static pod runs whether or not its mirror is admitted, and the mirror is how we learn of it.
pub(super) fn is_exempt<T>(gateway: &Gateway, request: &Request<T>, pod: &Pod) -> bool {
    let user = request.user_info.username.as_str();
    let is_mirror = user.starts_with("system:node:") && pod.metadata.annotation(MIRROR).is_some();
    pod.is_bound() && (is_mirror || gateway.user.get().is_some_and(|ours| ours == user))
}

fn check(gateway: &Gateway, pod: &Arc<Pod>) -> Result<Vec<String>, String> {
    let roster = gateway.roster();
    let config = &roster.config;
    if let Some(flaw) = pod.flaw.as_ref().filter(|_| roster.is_gated(pod)) {
        return Err(flaw.to_string());
    }
    let refusal = |error: RequestError| format!("{}: {error}", error.kind().extender());
    if let Err(error @ RequestError::NotGranted { .. }) = Applicant::new(pod.clone(), &roster.hosting) {
        return Err(refusal(error));
    }
    let mut warnings = Vec::new();
    if config.admission.as_ref().is_none_or(|admission| admission.validate) {
        warnings = roster.hosting.agents.validate(pod, &|name| roster.hosting.hosts(name)).map_err(refusal)?;
    }
    if pod.is_bound() { check_placed(gateway, config, pod) } else { check_scheduler(gateway, config, pod) }?;
    Ok(warnings)
}

fn check_placed(gateway: &Gateway, config: &Config, pod: &Pod) -> Result<(), String> {
    let node = &pod.spec.node_name;
    if provider(gateway, config, pod) != Provider::Vendor {
        return Err(format!(
            "a pod with spec.nodeName bypasses scheduling and would get no device allocation; \
             use the node selector kubernetes.io/hostname: {node} instead"
        ));
    }
    // A kubelet overlooks a name that its node lacks, so the pod would run, and close the node's cards.
    let shared_node = {
        let ledger = gateway.ledger.read();
        ledger.inventory(node).and(ledger.node(node)).cloned()
    };
    let is_lacking = |name: &str| {
        let is_offered = |node: &Node| node.status.allocatable.get(name).is_some_and(|amount| amount.value() != Ok(0));
        Agents::INSTALLED.is_foreign_gpu(name) && shared_node.as_deref().is_some_and(|node| !is_offered(node))
    };
    if pod.asks_for(is_lacking) {
        Err(format!("{node} does not offer the GPU resource that the pod names"))
    } else {
        Ok(())
    }
}

fn check_scheduler(gateway: &Gateway, config: &Config, pod: &Pod) -> Result<(), String> {
    if gateway.callers.standing(config, pod) >= Standing::Borderline {
        return Ok(());
    }
    let scheduler = &pod.spec.scheduler_name;
    let listed = config.admission.as_ref().map_or(&[][..], |admission| &admission.scheduler_names);
    let is_held = pod.has_scheduling_gate(CALLER_GATE);
    match provider(gateway, config, pod) {
        Provider::Vendor => Ok(()),
        Provider::Unknown if is_held => Ok(()),
        Provider::Gateway if is_held && listed.is_empty() => Ok(()),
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
