//! Ends open commits: by seeing the Binding land, or by making sure that it never can.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{ledger::Stage, objects::Pod};
use gateway_config::Protocol;

use crate::{
    cluster::{ClusterError, PodRef, WRITE_LIFETIME},
    scheduling::{
        call::Call,
        context::Scheduling,
        open_commit::{OpenCommit, Progress},
        pod_locks::PodLock,
        question::{NodeRef, Question},
    },
};

const FENCE_ATTEMPTS: usize = 5;
const FENCE_AGAIN_AFTER: Duration = Duration::from_secs(2);

/// Closes the commits that have landed or been overtaken, and abandons those that have expired, or all.
pub fn settle_due(scheduling: &Arc<Scheduling>, abandon_all: bool) {
    let now = Instant::now();
    for mut lock in scheduling.locks.idle_commits() {
        let Some(open) = lock.as_mut() else { continue };
        let ledger = scheduling.ledger.read();
        let uid = open.pod.metadata.uid.as_str();
        match ledger.claim_of(uid) {
            Some((node, Stage::Bound, _)) if node == open.node => {
                *lock = None;
                continue;
            }
            Some((_, Stage::Committing, _)) if now < open.expires && (open.is_abandoned() || !abandon_all) => continue,
            Some((_, Stage::Committing, _)) => {}
            // The pod is gone or bound elsewhere, or a new leader will fence it, so we need not. It may
            // have reached the node before it went, and then the node's lock is the agent's to remove.
            claim => {
                if claim.is_none() && ledger.facts(uid).is_some() {
                    open.told.clear();
                }
                (open.progress, open.node_lock) = (Progress::Claimed, None);
            }
        }
        let scheduling = scheduling.clone();
        tokio::spawn(async move {
            if let Err(error) = abandon(&scheduling, &mut lock).await {
                tracing::warn!(%error, "could not fence an unused Binding; its devices stay held until we can");
            }
        });
    }
}

/// Gives up the pod's open commit, unless its Binding turns out to have landed, in which case it returns true.
/// On error the commit and its devices stay, because the Binding may still land.
pub(super) async fn abandon(scheduling: &Scheduling, lock: &mut PodLock) -> Result<bool, ClusterError> {
    let Some(open) = lock.as_mut() else { return Ok(false) };
    let abandoned_at = match open.progress {
        Progress::Claimed => None,
        Progress::Sent | Progress::BoundByRemote => Some(Instant::now()),
        Progress::Abandoned(at) => Some(at),
    };
    let (target, mut has_landed) = (PodRef::of(&open.pod), false);
    if let Some(at) = abandoned_at {
        (open.progress, open.expires) = (Progress::Abandoned(at), Instant::now() + FENCE_AGAIN_AFTER);
        match fence_unless_bound(scheduling, &target, at.elapsed() < WRITE_LIFETIME).await? {
            Some(pod) => {
                has_landed = pod.spec.node_name == open.node;
                scheduling.ledger.refresh_pod(pod);
            }
            None => {
                open.node_lock = None;
                scheduling.ledger.forget_pod(&target.uid);
            }
        }
    }
    scheduling.claims.release(&target.uid);
    if let Some(open) = lock.take().filter(|_| !has_landed) {
        undo(scheduling, &open).await;
    }
    Ok(has_landed)
}

/// The pod as it then is, or None if it is gone. A fence that is no longer needed may fail.
async fn fence_unless_bound(
    scheduling: &Scheduling,
    target: &PodRef,
    is_needed: bool,
) -> Result<Option<Arc<Pod>>, ClusterError> {
    let agents = scheduling.settings.current().hosting.agents;
    for _ in 0..FENCE_ATTEMPTS {
        let fenced = match scheduling.cluster.read_pod(target).await {
            Ok(found) if !target.is(&found.pod) => return Ok(None),
            Ok(found) if found.pod.is_bound() => Ok(found.pod),
            // A successor may have recorded an allocation of its own on this pod.
            Ok(_) if scheduling.leadership.term().is_none() => {
                return Err(ClusterError::Refused("this replica no longer leads".into()));
            }
            Ok(found) if is_needed => scheduling.cluster.fence(&found.pod, agents).await,
            Ok(found) => Ok(scheduling.cluster.fence(&found.pod, agents).await.unwrap_or(found.pod)),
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

/// Frees the node's lock, and tells the remotes in reverse order.
async fn undo(scheduling: &Scheduling, open: &OpenCommit) {
    if let Some(lock) = &open.node_lock
        && let Err(error) = scheduling.cluster.unlock_node(&open.node, lock).await
    {
        tracing::warn!(node = open.node.as_str(), %error, "could not remove the node's lock after a failed commit");
    }
    let node = [NodeRef { name: &open.node, json: None }];
    let call = Call::new(scheduling, Protocol::Volcano, open.pod.clone(), &open.pod_json, &node);
    let question = Question { deadline: None, ..call.question };
    for remote in open.told.iter().rev() {
        if let Err(failure) = remote.client.unreserve(&question).await {
            tracing::warn!(pod = %PodRef::of(&open.pod), %failure, "a remote extender could not undo its bindTask");
        }
    }
}
