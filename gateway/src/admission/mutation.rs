//! Pod creation, first step: normalise device requests, mark the pod, and gate it where needed. It
//! refuses nothing, since a later webhook may still change the pod, and it may be called again then.

use std::sync::Arc;

use extenders::{
    ledger::Hosting,
    objects::{MANAGED, NOMINATED, Pod, Text},
};
use serde_json::json;

use super::{
    provider::{Provider, provider},
    review::{Admitted, ReviewRequest},
    reviewer::Reviewer,
};
use crate::{
    cluster::Annotations,
    scheduling::{Extenders, Occasion, nominable},
    support::keys::{CALLER_GATE, NOMINATION_GATE},
};

pub fn mutate_pod(reviewer: &Reviewer, body: &[u8]) -> Result<Vec<u8>, serde_json::Error> {
    let request = ReviewRequest::read(body)?;
    let pod = request.pod()?;
    let admitted = if reviewer.is_exempt(&request, &pod) { Admitted::default() } else { mutate(reviewer, pod) };
    Ok(request.answer(Ok(admitted)))
}

fn mutate(reviewer: &Reviewer, mut pod: Pod) -> Admitted {
    let extenders = reviewer.settings.current();
    let mut admitted = Admitted::default();
    let is_whole = pod.flaw.is_none();
    if !pod.is_bound() {
        // A manifest copied from a running pod carries these, and the node agent would obey them.
        let keys = extenders.hosting.agents.guarded_keys().map(|key| key.name).chain([NOMINATED]);
        let mut changes: Annotations = keys.map(|key| (key, None)).collect();
        changes.extend((is_whole && extenders.config.is_managed(&pod)).then(|| (MANAGED, Some("true".into()))));
        admitted.annotate(&pod.metadata.annotations, changes);
    }
    if is_whole {
        expand_containers(&extenders.hosting, &mut pod, &mut admitted);
        set_scheduling_gates(reviewer, &extenders, &Arc::new(pod), &mut admitted);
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
            admitted.set(&["spec", list, &at.to_string(), "resources", "requests"], &container.resources.requests);
            admitted.set(&["spec", list, &at.to_string(), "resources", "limits"], &container.resources.limits);
        }
    }
}

fn set_scheduling_gates(reviewer: &Reviewer, extenders: &Extenders, pod: &Arc<Pod>, admitted: &mut Admitted) {
    let config = &extenders.config;
    let written = || pod.spec.scheduling_gates.iter().map(|gate| gate.name.clone());
    let mut gates: Vec<Text> = written().filter(|name| name != NOMINATION_GATE && name != CALLER_GATE).collect();
    if !pod.is_bound() {
        if reviewer.callers.needs_watching(extenders, pod)
            && provider(&reviewer.ledger, &extenders.hosting, pod) != Provider::Vendor
        {
            gates.push(CALLER_GATE.into());
        } else if config.nomination.hold_new_pods.unwrap_or_else(|| reviewer.volcano.sends_predicates())
            && gates.is_empty()
            && nominable(extenders, &reviewer.volcano, pod, Occasion::Ahead).is_some()
        {
            gates.push(NOMINATION_GATE.into());
        }
    }
    if !written().eq(gates.iter().cloned()) {
        admitted.set(&["spec", "schedulingGates"], Vec::from_iter(gates.iter().map(|name| json!({"name": name}))));
    }
}
