//! Ends promises: by seeing the Binding land, or by making sure that it never can.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{ledger::Stage, objects::Pod};
use gateway_config::Protocol;

use super::turns::{Promise, Turn};
use crate::{
    cluster::{ClusterError, PodRef, WRITE_LIFETIME},
    dispatch::{Call, NodeRef},
    gateway::Gateway,
};

const FENCE_ATTEMPTS: usize = 5;
const FENCE_AGAIN_AFTER: Duration = Duration::from_secs(2);

/// Closes the promises that were kept or overtaken, and abandons those that have expired, or all.
pub fn settle_due(gateway: &Arc<Gateway>, abandon_all: bool) {
    let now = Instant::now();
    for mut turn in gateway.turns.idle_promises() {
        let Some(promise) = turn.as_mut() else { continue };
        let ledger = gateway.ledger.read();
        let uid = promise.pod.metadata.uid.as_str();
        match ledger.claim_of(uid) {
            Some((node, Stage::Bound, _)) if node == promise.node => *turn = None,
            Some((_, Stage::Committing, _))
                if now < promise.expires && (promise.abandoned.is_some() || !abandon_all) => {}
            claim => {
                // Without a committing claim the pod is gone, bound elsewhere or a new leader's care.
                promise.exposed &= matches!(claim, Some((_, Stage::Committing, _)));
                if claim.is_none() && ledger.facts(uid).is_some() {
                    promise.told.clear();
                }
                let gateway = gateway.clone();
                tokio::spawn(async move {
                    if let Err(error) = abandon(&gateway, &mut turn).await {
                        tracing::warn!(%error, "could not fence an unused Binding; its devices stay held until we can");
                    }
                });
            }
        }
    }
}

/// Gives up the turn's promise, unless it turns out to have been kept, in which case it returns true.
/// On error the promise and its devices stay, because the Binding may still land.
pub(super) async fn abandon(gateway: &Gateway, turn: &mut Turn) -> Result<bool, ClusterError> {
    let Some(promise) = turn.as_mut() else { return Ok(false) };
    let may_still_land = promise.abandoned.get_or_insert_with(Instant::now).elapsed() < WRITE_LIFETIME;
    promise.expires = Instant::now() + FENCE_AGAIN_AFTER;
    let uid = promise.pod.metadata.uid.clone();
    let mut kept = false;
    if promise.exposed {
        match fence_unless_bound(gateway, &PodRef::of(&promise.pod), may_still_land).await? {
            Some(pod) => {
                kept = pod.spec.node_name == promise.node;
                gateway.ledger.write().refresh_pod(pod);
            }
            None => gateway.ledger.write().forget_pod(&uid),
        }
    }
    gateway.ledger.write().release(&uid);
    if let Some(promise) = turn.take().filter(|_| !kept) {
        unreserve(gateway, &promise).await;
    }
    Ok(kept)
}

/// The pod as it then is, or None if it is gone. A fence that is no longer needed may fail.
async fn fence_unless_bound(
    gateway: &Gateway,
    target: &PodRef,
    is_needed: bool,
) -> Result<Option<Arc<Pod>>, ClusterError> {
    for _ in 0..FENCE_ATTEMPTS {
        let fenced = match gateway.cluster.read_pod(target).await {
            Ok(found) if !target.is(&found.pod) => return Ok(None),
            Ok(found) if found.pod.is_bound() => Ok(found.pod),
            // A successor may have recorded an allocation of its own on this pod.
            Ok(_) if gateway.term().is_none() => {
                return Err(ClusterError::Refused("this replica no longer leads".into()));
            }
            Ok(found) if is_needed => gateway.cluster.fence(&found.pod).await,
            Ok(found) => Ok(gateway.cluster.fence(&found.pod).await.unwrap_or(found.pod)),
            Err(error) => Err(error),
        };
        match fenced {
            Err(ClusterError::Conflict(_)) => {}
            Err(ClusterError::NotFound(_)) => return Ok(None),
            fenced => return fenced.map(Some),
        }
    }
    Err(ClusterError::Conflict(format!("pod {target} keeps changing")))
}

async fn unreserve(gateway: &Gateway, promise: &Promise) {
    let node = [NodeRef { name: &promise.node, json: None }];
    let call =
        Call { deadline: None, ..Call::new(gateway, Protocol::Volcano, promise.pod.clone(), &promise.pod_json, &node) };
    for seat in promise.told.iter().rev() {
        if let Err(failure) = seat.extender.unreserve(&call).await {
            tracing::warn!(pod = %PodRef::of(&promise.pod), %failure, "a remote extender could not undo its bindTask");
        }
    }
}
