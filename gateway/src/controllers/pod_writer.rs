//! Controllers' writes to pending pods. Each leaves alone a pod that is being committed, since any change would fail its Binding.

use std::sync::Arc;

use extenders::objects::Pod;

use crate::{
    cluster::{ClusterClient, ClusterError, SharedLedger},
    scheduling::{PodLocks, our_nomination},
};

#[derive(Clone)]
pub struct PodWriter {
    pub ledger: SharedLedger,
    pub cluster: ClusterClient,
    pub locks: Arc<PodLocks>,
}

impl PodWriter {
    pub fn pending(&self, uid: &str) -> Option<Arc<Pod>> {
        self.ledger.read().pending_pod(uid).cloned()
    }

    pub async fn annotate(&self, uid: &str, key: &'static str, value: String) -> Result<(), ClusterError> {
        let open_commit = self.locks.lock(uid).await;
        let Some(pod) = self.pending(uid).filter(|_| open_commit.is_none()) else { return Ok(()) };
        self.ledger.refresh_pod(self.cluster.annotate(&pod, &vec![(key, Some(value))]).await?);
        Ok(())
    }

    /// A gated pod cannot be bound, so no commit is in the way.
    pub async fn lift_gate(&self, uid: &str, gate: &str) -> Result<(), ClusterError> {
        let _lock = self.locks.lock(uid).await;
        let Some(pod) = self.pending(uid).filter(|pod| pod.has_scheduling_gate(gate)) else { return Ok(()) };
        self.ledger.refresh_pod(self.cluster.lift_scheduling_gate(&pod, gate).await?);
        Ok(())
    }

    /// Returns whether it wrote. The scheduler's own nomination is never replaced.
    pub async fn nominate(&self, uid: &str, node: Option<&str>) -> Result<bool, ClusterError> {
        let open_commit = self.locks.lock(uid).await;
        let is_ours_to_change =
            |pod: &Arc<Pod>| pod.status.nominated_node_name.is_empty() || our_nomination(pod).is_some();
        let Some(pod) = self.pending(uid).filter(|pod| open_commit.is_none() && is_ours_to_change(pod)) else {
            return Ok(false);
        };
        self.ledger.refresh_pod(self.cluster.nominate(&pod, node).await?);
        Ok(true)
    }
}
