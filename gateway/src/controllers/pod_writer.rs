//! Controllers' writes to pending pods. Each leaves alone a pod that is being committed, since any change would fail its Binding.

use std::sync::Arc;

use extenders::objects::Pod;

use crate::{
    cluster::{ClusterClient, ClusterError, SharedLedger},
    scheduling::PodLocks,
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

    /// Returns whether it wrote. It does only if the nomination still is what it `was`, and the pod has no node yet.
    pub async fn nominate(&self, uid: &str, was: &str, node: Option<&str>) -> Result<bool, ClusterError> {
        let open_commit = self.locks.lock(uid).await;
        let is_free = open_commit.is_none() && !self.ledger.read().is_placed(uid);
        let Some(pod) = self.pending(uid).filter(|pod| is_free && pod.status.nominated_node_name == was) else {
            return Ok(false);
        };
        self.ledger.refresh_pod(self.cluster.nominate(&pod, node).await?);
        Ok(true)
    }
}
