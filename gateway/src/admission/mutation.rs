//! Pod creation, first step: normalise device requests, mark the pod, and hold it where needed. It
//! refuses nothing, since a later webhook may still change the pod, and it may be called again then.

use std::sync::Arc;

use extenders::{
    agents::koordlet::{DEVICE_ALLOCATED, RESERVATION_ALLOCATED},
    ledger::Hosting,
    objects::{Pod, Text},
};
use serde_json::json;

use super::{
    Admitted, Request,
    callers::{Provider, needs_watching, provider},
    validation::is_exempt,
};
use crate::{
    annotations::{CALLER_GATE, MANAGED, NOMINATED, NOMINATION_GATE},
    dispatch::Roster,
    gateway::Gateway,
    nominate,
};

pub fn review(gateway: &Gateway, body: &[u8]) -> Result<Vec<u8>, serde_json::Error> {
    let request = Request::read(body)?;
    let pod = request.pod()?;
    let admitted = if is_exempt(gateway, &request, &pod) { Admitted::default() } else { mutate(gateway, pod) };
    Ok(request.answer(Ok(admitted)))
}

fn mutate(gateway: &Gateway, mut pod: Pod) -> Admitted {
    let roster = gateway.roster();
    let mut admitted = Admitted::default();
    let is_whole = pod.flaw.is_none();
    if !pod.is_bound() {
        // A manifest copied from a running pod carries these, and koordlet would obey them.
        let mut changes = Vec::from([DEVICE_ALLOCATED, RESERVATION_ALLOCATED, NOMINATED].map(|key| (key, None)));
        changes.extend((is_whole && roster.is_gated(&pod)).then(|| (MANAGED, Some("true".into()))));
        admitted.annotate(&pod.metadata.annotations, changes);
    }
    if is_whole {
        expand_containers(&roster.hosting, &mut pod, &mut admitted);
        set_scheduling_gates(gateway, &roster, &Arc::new(pod), &mut admitted);
    }
    admitted
}

fn expand_containers(hosting: &Hosting, pod: &mut Pod, admitted: &mut Admitted) {
    let written = pod.spec.clone();
    hosting.agents.mutate(pod, &|name| hosting.hosts(name));
    let lists = [
        ("containers", &written.containers, &pod.spec.containers),
        ("initContainers", &written.init_containers, &pod.spec.init_containers),
    ];
    for (list, written, expanded) in lists {
        let changed = written.iter().zip(expanded).enumerate().filter(|(_, (old, new))| old.resources != new.resources);
        for (at, (_, container)) in changed {
            admitted.set(&format!("/spec/{list}/{at}/resources/requests"), &container.resources.requests);
            admitted.set(&format!("/spec/{list}/{at}/resources/limits"), &container.resources.limits);
        }
    }
}

fn set_scheduling_gates(gateway: &Gateway, roster: &Roster, pod: &Arc<Pod>, admitted: &mut Admitted) {
    let config = &roster.config;
    let written = || pod.spec.scheduling_gates.iter().map(|gate| gate.name.clone());
    let mut gates: Vec<Text> = written().filter(|name| name != NOMINATION_GATE && name != CALLER_GATE).collect();
    if !pod.is_bound() {
        if needs_watching(gateway, config, pod) && provider(gateway, config, pod) != Provider::Vendor {
            gates.push(CALLER_GATE.into());
        } else if config.nomination.hold_new_pods
            && gates.is_empty()
            && nominate::applicant(gateway, roster, pod).is_some()
        {
            gates.push(NOMINATION_GATE.into());
        }
    }
    if !written().eq(gates.iter().cloned()) {
        admitted.set("/spec/schedulingGates", Vec::from_iter(gates.iter().map(|name| json!({"name": name}))));
    }
}
