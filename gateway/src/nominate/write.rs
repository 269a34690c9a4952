//! The API calls behind a nomination.

use std::sync::Arc;

use extenders::{
    ledger::Stage,
    objects::{Pod, Text},
};
use futures::future::join_all;
use serde_json::{json, value::RawValue};
use tokio::sync::Semaphore;

use crate::{
    annotations::{NOMINATED, NOMINATION_GATE},
    cluster::{
        ClusterError,
        kubernetes::{Api, conditional_annotations, decode_pod, pod_path},
    },
    gateway::Gateway,
};

pub struct Writer {
    pub gateway: Arc<Gateway>,
    pub api: Api,
    pub permits: Semaphore,
}

#[derive(Clone, PartialEq)]
pub enum Change {
    Nominate(Text),
    Withdraw,
    /// Only lift our scheduling gate, as the other two also do.
    Release,
}

/// Changes to pods that Volcano should see together.
pub type Batch = Vec<(Arc<str>, Change)>;

pub fn is_held(pod: &Pod) -> bool {
    pod.has_scheduling_gate(NOMINATION_GATE)
}

/// The node that we nominated, unless the scheduler has since written its own.
pub fn our_nomination(pod: &Pod) -> Option<&str> {
    pod.metadata.annotation(NOMINATED).filter(|node| *node == pod.status.nominated_node_name)
}

impl Writer {
    /// Every nomination is written before any gate is lifted, so a gang appears whole.
    pub async fn write(&self, batch: Batch) -> Vec<(Arc<str>, Result<(), ClusterError>)> {
        // Held throughout, so that a pod whose nomination is written does not queue again for its gate.
        let _permit = self.permits.acquire().await;
        let mut outcomes = Vec::new();
        for pods in batch.chunks(super::PARALLEL_WRITES) {
            outcomes.extend(join_all(pods.iter().map(|(uid, change)| self.set_nomination(uid, change))).await);
        }
        let mut reports = Vec::new();
        let mut written = batch.into_iter().zip(outcomes).peekable();
        while written.peek().is_some() {
            let release = |((uid, _), outcome): ((Arc<str>, Change), Result<(), ClusterError>)| async move {
                let outcome = if outcome.is_ok() { self.release(&uid).await } else { outcome };
                (uid, outcome)
            };
            reports.extend(join_all(written.by_ref().take(super::PARALLEL_WRITES).map(release)).await);
        }
        reports
    }

    async fn set_nomination(&self, uid: &str, change: &Change) -> Result<(), ClusterError> {
        let (node, event) = match change {
            Change::Nominate(node) => (Some(node.to_string()), "written"),
            Change::Withdraw => (None, "withdrawn"),
            Change::Release => return Ok(()),
        };
        let turn = self.gateway.turns.take(uid).await;
        // A change would fail a Binding under way, and the scheduler's own nomination is never replaced.
        let may_change = |pod: &Arc<Pod>| {
            turn.is_none() && (pod.status.nominated_node_name.is_empty() || our_nomination(pod).is_some())
        };
        let Some(pod) = self.pending(uid).filter(may_change) else { return Ok(()) };
        let metadata = conditional_annotations(&pod.metadata, &vec![(NOMINATED, node.clone())]);
        let patch = json!({"metadata": metadata, "status": {"nominatedNodeName": node}});
        let pod = decode_pod(&self.api.merge::<Box<RawValue>>(&pod_path(&pod, Some("status"))?, &patch).await?)?;
        let mut ledger = self.gateway.ledger.write();
        ledger.refresh_pod(pod);
        if node.is_none() {
            ledger.drop_soft_at(uid, Stage::Planned);
        }
        self.gateway.metrics.nomination(event);
        Ok(())
    }

    async fn release(&self, uid: &str) -> Result<(), ClusterError> {
        let _turn = self.gateway.turns.take(uid).await;
        let Some(pod) = self.pending(uid).filter(|pod| is_held(pod)) else { return Ok(()) };
        let pod = self.api.lift_scheduling_gate(&pod, NOMINATION_GATE).await?;
        self.gateway.ledger.write().refresh_pod(pod);
        Ok(())
    }

    fn pending(&self, uid: &str) -> Option<Arc<Pod>> {
        self.gateway.ledger.read().pending_pod(uid).cloned()
    }
}
