//! Pod creation: normalise and validate device requests, and mark the pod for the Binding gate.

use std::sync::Arc;

use extenders::{
    allocation::{DEVICE_ALLOCATED, RESERVATION_ALLOCATED},
    kind::{GPU_CORE, GPU_MEMORY_RATIO, GPU_SHARED},
    objects::{Node, Pod},
    request::{
        Request as DeviceRequest,
        admission::{expand_pod, validate},
    },
};
use gateway_config::Config;
use serde_json::json;

use super::{Admitted, Request};
use crate::{
    annotations::{MANAGED, NOMINATED, NOMINATION_GATE},
    gateway::Gateway,
    nominate,
};

pub fn review(gateway: &Gateway, body: &[u8]) -> Result<Vec<u8>, serde_json::Error> {
    let mut request = Request::<Pod>::read(body)?;
    let pod = std::mem::take(&mut request.object);
    let user = request.user_info.username.as_str();
    // A static pod runs whether or not its mirror is admitted, and the mirror is how we learn of it.
    let is_mirror =
        user.starts_with("system:node:") && pod.metadata.annotation("kubernetes.io/config.mirror").is_some();
    let is_exempt = pod.is_bound() && (is_mirror || gateway.user.get().is_some_and(|ours| ours == user));
    Ok(request.answer(if is_exempt { Ok(Admitted::default()) } else { admit(gateway, pod) }))
}

fn admit(gateway: &Gateway, mut pod: Pod) -> Result<Admitted, String> {
    let roster = gateway.roster();
    let config = &roster.config;
    let mut admitted = Admitted::default();
    if [GPU_CORE, GPU_MEMORY_RATIO, GPU_SHARED].iter().all(|name| config.hosts(name)) {
        expand_containers(&mut pod, &mut admitted);
    }
    if config.admission.as_ref().is_none_or(|admission| admission.validate) {
        admitted.warnings = validate(&pod, |name| config.hosts(name))
            .map_err(|error| format!("{}: {error}", error.kind().extender()))?;
    }
    check_reaches_us(gateway, config, &pod)?;
    if pod.is_bound() {
        return Ok(admitted);
    }

    // A manifest copied from a running pod carries these, and koordlet would obey them.
    let mut annotations = pod.metadata.annotations.clone();
    annotations.retain(|key, _| ![DEVICE_ALLOCATED, RESERVATION_ALLOCATED, NOMINATED].contains(&key));
    if roster.is_gated(&pod) {
        annotations.insert(MANAGED, "true".into());
    }
    admitted.set_annotations(&annotations);

    if config.nomination.hold_new_pods
        && pod.spec.scheduling_gates.is_empty()
        && nominate::applicant(gateway, &roster, &Arc::new(pod)).is_some()
    {
        admitted.set("/spec/schedulingGates", json!([{"name": NOMINATION_GATE}]));
    }
    Ok(admitted)
}

fn expand_containers(pod: &mut Pod, admitted: &mut Admitted) {
    let written = pod.spec.clone();
    expand_pod(pod);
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

/// Refuses a pod that would come to run without our being asked, and so with no devices.
fn check_reaches_us(gateway: &Gateway, config: &Config, pod: &Pod) -> Result<(), String> {
    let (node, scheduler) = (&pod.spec.node_name, &pod.spec.scheduler_name);
    let callers = config.admission.as_ref().map_or(&[][..], |admission| &admission.scheduler_names);
    let why = if pod.is_bound() {
        format!(
            "a pod with spec.nodeName bypasses scheduling and would get no device allocation; \
             use the node selector kubernetes.io/hostname: {node} instead"
        )
    } else if callers.is_empty() || callers.iter().any(|caller| caller == scheduler) {
        return Ok(());
    } else {
        format!(
            "{scheduler} does not call extender-gateway, so the pod would get no device allocation; \
             set spec.schedulerName to {}, or add it to admission.schedulerNames if it does",
            callers.join(" or ")
        )
    };
    let is_left_to_vendor = |request: &DeviceRequest| {
        let ledger = gateway.ledger.read();
        let may_land = |candidate: &&Arc<Node>| {
            if pod.is_bound() { candidate.metadata.name == *node } else { pod.selects(candidate) }
        };
        request.is_vendor_only()
            && ledger.is_synced()
            && ledger.nodes().filter(may_land).all(|node| ledger.inventory(&node.metadata.name).is_none())
    };
    match DeviceRequest::of(pod, |name| config.hosts(name)) {
        Ok(request) if request.as_ref().is_none_or(is_left_to_vendor) => Ok(()),
        _ => Err(why),
    }
}
