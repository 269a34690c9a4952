//! A commit whose Binding has not been seen yet.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use extenders::{
    agents::NodeLock,
    objects::{Pod, Text},
};

use super::extenders::RemoteExtender;

pub struct OpenCommit {
    pub pod: Arc<Pod>,
    /// Empty until a remote needs it.
    pub pod_json: Bytes,
    pub node: Text,
    /// The remotes that must hear of it if it is abandoned.
    pub told: Vec<Arc<RemoteExtender>>,
    /// The node agent's lock, once we may have set it.
    pub node_lock: Option<NodeLock>,
    pub progress: Progress,
    /// When to abandon it, or to try that again.
    pub expires: Instant,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// The devices are claimed, and nothing that could bind the pod has left this process.
    Claimed,
    /// A write or a Binding may be on its way, so the pod must be fenced before its devices are freed.
    Sent,
    /// A remote has created the Binding.
    BoundByRemote,
    /// It was given up then, and the pod has not been fenced yet.
    Abandoned(Instant),
}

impl OpenCommit {
    pub(super) fn new(pod: Arc<Pod>, node: &str) -> Self {
        let (pod_json, told, node_lock) = Default::default();
        Self { pod, pod_json, node: node.into(), told, node_lock, progress: Progress::Claimed, expires: Instant::now() }
    }

    pub(super) fn mark_sent(&mut self) {
        if self.progress == Progress::Claimed {
            self.progress = Progress::Sent;
        }
    }

    pub(super) fn is_abandoned(&self) -> bool {
        matches!(self.progress, Progress::Abandoned(_))
    }
}
