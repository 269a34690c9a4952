//! Writing to Nodes. All of it goes through the status subresource, the only part that we have the right to patch.

use std::collections::BTreeMap;

use extenders::{
    agents::NodeLock,
    objects::{Node, Quantity},
};
use serde_json::json;

use super::{
    backend::WriteKind,
    client::{ClusterClient, conditional_annotations},
    error::ClusterError,
    path::ApiPath,
};
use crate::support::keys::PUBLISHED;

/// A Node changes with every heartbeat, so a conditional write may have to be made again.
const ATTEMPTS: usize = 3;

impl ClusterClient {
    /// Sets capacity and allocatable alike; None removes a name. `ours` lists the names that we then publish.
    pub async fn publish_totals(
        &self,
        node: &str,
        totals: &BTreeMap<String, Option<Quantity>>,
        ours: Option<String>,
    ) -> Result<(), ClusterError> {
        let status = json!({"capacity": totals, "allocatable": totals});
        let patch = json!({"metadata": {"annotations": {PUBLISHED: ours}}, "status": status});
        self.send(WriteKind::MergePatch, &ApiPath::core(&["nodes", node, "status"])?, &patch).await.map(drop)
    }

    /// False if someone else has the lock.
    pub async fn lock_node(&self, node: &str, lock: &NodeLock) -> Result<bool, ClusterError> {
        self.swap_annotation(node, lock.key, None, Some(&lock.value)).await
    }

    /// It leaves anyone else's lock alone.
    pub async fn unlock_node(&self, node: &str, lock: &NodeLock) -> Result<(), ClusterError> {
        self.swap_annotation(node, lock.key, Some(&lock.value), None).await.map(drop)
    }

    /// Whether the annotation now has the value `to`.
    async fn swap_annotation(
        &self,
        node: &str,
        key: &'static str,
        from: Option<&str>,
        to: Option<&str>,
    ) -> Result<bool, ClusterError> {
        let (object, status) = (ApiPath::core(&["nodes", node])?, ApiPath::core(&["nodes", node, "status"])?);
        for _ in 0..ATTEMPTS {
            let Node { metadata, .. } = self.get(&object).await?;
            if metadata.annotation(key) != from {
                return Ok(metadata.annotation(key) == to);
            }
            let metadata = conditional_annotations(&metadata.resource_version, &[(key, to.map(Into::into))]);
            match self.send(WriteKind::MergePatch, &status, &json!({"metadata": metadata})).await {
                Err(ClusterError::Conflict(_)) => {}
                written => return written.map(|_| true),
            }
        }
        Err(ClusterError::Conflict(format!("node {node} keeps changing")))
    }
}
