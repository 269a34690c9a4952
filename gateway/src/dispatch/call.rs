use std::sync::Arc;

use bytes::Bytes;
use extenders::{
    ledger::Applicant,
    model::RequestError,
    objects::{Pod, PodFacts},
};
use gateway_config::Protocol;
use tokio::time::Instant;

use super::Roster;
use crate::gateway::Gateway;

#[derive(Clone, Copy, Default)]
pub struct NodeRef<'a> {
    pub name: &'a str,
    /// The Node object, when the caller sent it.
    pub json: Option<&'a [u8]>,
}

/// One question about one pod. It sees a single config from start to end.
#[derive(Clone)]
pub struct Call<'a> {
    pub gateway: &'a Gateway,
    pub roster: Arc<Roster>,
    pub caller: Protocol,
    pub applicant: Applicant,
    /// Why the pod's request for hosted devices cannot be read. The applicant then has none.
    pub invalid: Option<RequestError>,
    pub pod_json: &'a [u8],
    pub nodes: &'a [NodeRef<'a>],
    /// The caller's body, for remotes that speak its dialect.
    pub original: Option<&'a Bytes>,
    /// When remotes are given up on, so that the caller hears from us before its own timeout.
    pub deadline: Option<Instant>,
}

impl<'a> Call<'a> {
    pub fn new(
        gateway: &'a Gateway,
        caller: Protocol,
        pod: Arc<Pod>,
        pod_json: &'a [u8],
        nodes: &'a [NodeRef<'a>],
    ) -> Self {
        let roster = gateway.roster();
        let (applicant, invalid) = match Applicant::new(pod.clone(), &roster.hosting) {
            Ok(applicant) => (applicant, None),
            Err(error) => (Applicant { facts: Arc::new(PodFacts::of(&pod)), pod, request: None }, Some(error)),
        };
        let deadline = roster.deadline_for(caller);
        Self { gateway, roster, caller, applicant, invalid, pod_json, nodes, original: None, deadline }
    }

    pub fn with_original(self, body: &'a Bytes) -> Self {
        Self { original: Some(body), ..self }
    }

    /// The caller's own bytes, if it speaks `protocol`.
    pub fn original_in(&self, protocol: Protocol) -> Option<Bytes> {
        self.original.filter(|_| self.caller == protocol).cloned()
    }

    pub fn uid(&self) -> &Arc<str> {
        &self.applicant.facts.uid
    }
}
