//! The Binding gate: how a Volcano that has no bind verb comes to commit.

use std::sync::Arc;

use extenders::{
    agents::Agents,
    objects::{Meta, Text},
};
use serde::Deserialize;

use super::review::{Admitted, ReviewRequest};
use crate::{
    cluster::PodRef,
    scheduling::{CommitRoute, Committed, Scheduling, commit},
};

/// The pod that `registration` pretends to bind, to learn that the gate is in force.
pub const PROBE_POD: &str = "extender-gateway-probe";
pub const PROBE_ANSWER: &str = "the gate is in force";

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
    let request = ReviewRequest::<Binding>::read(body).ok()?;
    (request.dry_run && request.object.metadata.name == PROBE_POD).then(|| request.answer(Err(PROBE_ANSWER.into())))
}

pub async fn review_binding(
    scheduling: &Arc<Scheduling>,
    body: &[u8],
    is_trusted: bool,
) -> Result<Vec<u8>, serde_json::Error> {
    let request = ReviewRequest::<Binding>::read(body)?;
    let Binding { metadata, target } = &request.object;
    if target.name.is_empty() {
        return Ok(request.answer(Err("the Binding names no node".into())));
    }
    let pod = PodRef { namespace: request.namespace.clone(), name: metadata.name.clone(), uid: metadata.uid.clone() };
    let outcome =
        commit(scheduling, pod, target.name.clone(), CommitRoute::Gate { dry_run: request.dry_run, is_trusted }).await;
    let agents = scheduling.settings.current().hosting.agents;
    Ok(request
        .answer(outcome.map(|committed| complete(metadata, committed, agents)).map_err(|denial| denial.reason.clone())))
}

fn complete(binding: &Meta, committed: Committed, agents: Agents) -> Admitted {
    let changes = committed.annotations.into_iter().map(|(key, value)| {
        // A Binding cannot remove an annotation from the pod, so one that we did not grant is emptied.
        let is_present = binding.annotation(key).is_some() || committed.on_pod.contains(&key);
        let guarded = agents.guarded_keys().find(|guarded| guarded.name == key).filter(|_| is_present);
        (key, value.or(guarded.map(|guarded| guarded.blank.into())))
    });
    let mut admitted = Admitted::default();
    admitted.annotate(&binding.annotations, changes.collect());
    admitted.set(&["metadata", "uid"], committed.uid);
    // The admission policy takes either as the sign of a Binding that has been here.
    match committed.version {
        Some(version) => admitted.set(&["metadata", "resourceVersion"], version),
        None => admitted.set(&["target", "fieldPath"], "extender-gateway"),
    }
    admitted
}
