//! One question about one pod, as an extender is asked it.

use std::sync::Arc;

use bytes::Bytes;
use extenders::ledger::Applicant;
use gateway_config::Protocol;
use tokio::time::Instant;

use crate::cluster::SharedLedger;

#[derive(Clone, Copy, Default)]
pub struct NodeRef<'a> {
    pub name: &'a str,
    /// The Node object, when the caller sent it.
    pub json: Option<&'a [u8]>,
}

#[derive(Clone)]
pub struct Question<'a> {
    /// For what a remote's dialect needs and the caller did not send.
    pub ledger: &'a SharedLedger,
    pub caller: Protocol,
    pub applicant: Applicant,
    pub pod_json: &'a [u8],
    pub nodes: &'a [NodeRef<'a>],
    /// The caller's body, for remotes that speak its dialect.
    pub original: Option<&'a Bytes>,
    /// When remotes are given up on, so that the caller hears from us before its own timeout.
    pub deadline: Option<Instant>,
}

impl Question<'_> {
    /// The caller's own bytes, if it speaks `protocol`.
    pub fn original_in(&self, protocol: Protocol) -> Option<Bytes> {
        self.original.filter(|_| self.caller == protocol).cloned()
    }

    /// One that no scheduler has asked in this form. Like kube-scheduler's, it is about just the nodes that it names.
    pub fn into_our_own(self) -> Self {
        Self { caller: Protocol::Kube, original: None, ..self }
    }

    pub fn uid(&self) -> &Arc<str> {
        &self.applicant.facts.uid
    }
}
