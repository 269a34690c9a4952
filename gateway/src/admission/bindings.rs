//! The Binding gate: the door to commit for a Volcano that has no bind verb.

use std::sync::Arc;

use extenders::{
    agents::koordlet::DEVICE_ALLOCATED,
    objects::{Meta, Text},
};
use serde::Deserialize;

use super::{Admitted, Request};
use crate::{
    cluster::PodRef,
    dispatch::commit::{self, Committed, Door},
    gateway::Gateway,
};

/// The pod that `registration` pretends to bind, to learn that the gate is in force.
pub(super) const PROBE_POD: &str = "extender-gateway-probe";
pub(super) const PROBE_ANSWER: &str = "the gate is in force";

#[derive(Default, Deserialize)]
#[serde(default)]
struct Binding {
    metadata: Meta,
    target: Target,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Target {
    name: Text,
}

/// Any replica answers the probe, leader or not.
pub fn answer_probe(body: &[u8]) -> Option<Vec<u8>> {
    memchr::memmem::find(body, PROBE_POD.as_bytes())?;
    let request = Request::<Binding>::read(body).ok()?;
    (request.dry_run && request.object.metadata.name == PROBE_POD).then(|| request.answer(Err(PROBE_ANSWER.into())))
}

pub async fn review(gateway: &Arc<Gateway>, body: &[u8], is_trusted: bool) -> Result<Vec<u8>, serde_json::Error> {
    let request = Request::<Binding>::read(body)?;
    let Binding { metadata, target } = &request.object;
    if target.name.is_empty() {
        return Ok(request.answer(Err("the Binding names no node".into())));
    }
    let pod = PodRef { namespace: request.namespace.clone(), name: metadata.name.clone(), uid: metadata.uid.clone() };
    let outcome =
        commit::commit(gateway, pod, target.name.clone(), Door::Gate { dry_run: request.dry_run, is_trusted }).await;
    Ok(request.answer(outcome.map(|committed| complete(metadata, committed)).map_err(|denial| denial.reason.clone())))
}

fn complete(binding: &Meta, committed: Committed) -> Admitted {
    let changes = committed.annotations.into_iter().map(|(key, value)| {
        // A Binding cannot remove an annotation from the pod, so one that we did not grant is emptied.
        let is_present = binding.annotation(key).is_some() || committed.on_pod.contains(&key);
        (key, value.or(is_present.then(|| if key == DEVICE_ALLOCATED { "{}" } else { "" }.into())))
    });
    let mut admitted = Admitted::default();
    admitted.annotate(&binding.annotations, changes.collect());
    admitted.set("/metadata/uid", committed.uid);
    // The admission policy takes either as the sign of a Binding that has been here.
    match committed.version {
        Some(version) => admitted.set("/metadata/resourceVersion", version),
        None => admitted.set("/target/fieldPath", "extender-gateway"),
    }
    admitted
}
