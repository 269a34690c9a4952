//! The one function behind bindTask, `/kube/bind` and the Binding gate.
//!
//! Whatever makes a commit take effect is conditional on a version of the pod that was read while
//! this replica led. To take a promise back, we or our successor need only change the pod.

mod attempt;
mod settle;
mod turns;

use std::sync::Arc;

use bytes::Bytes;
use extenders::{
    ledger::Stage,
    objects::{Pod, Text},
};
use gateway_config::Protocol;
pub use settle::settle_due;
use tracing::Instrument;
pub use turns::Turns;

use super::{Call, Denial, Outlook};
use crate::{
    cluster::{Annotations, ClusterError, PodRef},
    gateway::Gateway,
};

pub enum Door {
    /// Volcano creates the Binding afterwards, from its own copy of the pod.
    BindTask { original: Bytes, copy: Arc<Pod> },
    /// We create the Binding.
    Bind { original: Bytes },
    /// The API server is admitting a Binding. A reviewer that we cannot identify may commit only
    /// what a scheduler with the credential has been offered.
    Gate { dry_run: bool, is_trusted: bool },
}

/// What the pod's Binding must carry.
#[derive(Default)]
pub struct Committed {
    pub uid: Text,
    /// The pod version that the Binding must be conditional on; None when the pod is bound already.
    pub version: Option<Text>,
    pub annotations: Annotations,
    /// Which of those annotations the pod has now.
    pub on_pod: Vec<&'static str>,
}

type Outcome<T> = Result<T, Arc<Denial>>;

pub async fn commit(gateway: &Arc<Gateway>, target: PodRef, node: Text, door: Door) -> Outcome<Committed> {
    let gateway = gateway.clone();
    // In its own task, so that a caller who hangs up cannot leave it half done.
    let task = async move {
        let outcome = commit_in_turn(&gateway, &target, &node, &door).await;
        if !matches!(door, Door::Gate { dry_run: true, .. }) {
            gateway.metrics.commit_ended(door.name(), outcome.as_ref().err().map(|denial| denial.cause));
        }
        outcome
    };
    tokio::spawn(task.in_current_span())
        .await
        .unwrap_or_else(|error| Err(Denial::ours("internal", Outlook::Failed, error)))
}

async fn commit_in_turn(gateway: &Arc<Gateway>, target: &PodRef, node: &str, door: &Door) -> Outcome<Committed> {
    let uid = match &target.uid {
        uid if uid.is_empty() => {
            gateway.cluster.read_pod(target).await.map_err(cluster_denial)?.pod.metadata.uid.clone()
        }
        uid => uid.clone(),
    };
    let target = PodRef { uid, ..target.clone() };
    // A remote binder's Binding arrives while the commit that asked for it still has the turn.
    if matches!(door, Door::Gate { .. }) && gateway.turns.is_delegated(&target.uid, node) {
        return Ok(as_recorded(gateway, &target));
    }

    let mut turn = gateway.turns.take(&target.uid).await;
    if let Some(outcome) = if_bound(gateway, &target, node) {
        return outcome;
    }
    let pod = current_pod(gateway, &target).await?;
    if let Some(outcome) = if_bound(gateway, &target, node) {
        return outcome;
    }
    if let Door::Gate { is_trusted, .. } = door {
        let stake = stake_in(gateway, &pod, node);
        if stake == Stake::Nothing && turn.is_none() {
            return Ok(attempt::committed(&pod, attempt::allocation_annotations(None)));
        }
        if stake == Stake::Devices && !is_trusted && !gateway.notes.was_offered(&target.uid, node) {
            let why = format_args!(
                "no scheduler has asked the current leader about this pod and node; is {} set up to call it?",
                pod.spec.scheduler_name
            );
            return Err(Denial::ours("unasked", Outlook::Failed, why));
        }
    }

    let outcome = attempt::attempt(gateway, &mut turn, pod.clone(), node, door).await;
    if let Err(denial) = &outcome
        && !matches!(door, Door::Gate { dry_run: true, .. })
    {
        report(gateway, pod, node, denial);
    } else if matches!(door, Door::Bind { .. }) {
        gateway.callers.note_bind(&gateway.roster().config, &pod);
    }
    outcome
}

#[derive(PartialEq)]
enum Stake {
    /// A pod stays marked when a change of config leaves no extender for it, and then no scheduler asks about it.
    Nothing,
    /// The vendor's plugin serves it on this node, so a commit only counts it.
    Load,
    Devices,
}

fn stake_in(gateway: &Gateway, pod: &Arc<Pod>, node: &str) -> Stake {
    let call = Call::new(gateway, Protocol::Volcano, pod.clone(), &[], &[]);
    let Ok(panel) = call.panel() else { return Stake::Devices };
    let has_remote =
        panel.iter().any(|seat| !seat.is_hosted() && (seat.is_told_at_commit() || !seat.takes_every_pod()));
    match &call.applicant.request {
        None if !has_remote => Stake::Nothing,
        Some(request) if !has_remote && gateway.ledger.read().leaves_to_vendor(request, node) => Stake::Load,
        _ => Stake::Devices,
    }
}

/// The pod as the API server has it, never as the caller describes it.
async fn current_pod(gateway: &Gateway, target: &PodRef) -> Outcome<Arc<Pod>> {
    let is_bindable =
        |pod: &Arc<Pod>| pod.spec.scheduling_gates.is_empty() && pod.metadata.deletion_timestamp.is_none();
    let cached = gateway.ledger.read().pending_pod(&target.uid).cloned();
    let is_named = |pod: &Arc<Pod>| (&pod.metadata.namespace, &pod.metadata.name) == (&target.namespace, &target.name);
    if let Some(pod) = cached.filter(is_named).filter(is_bindable) {
        return Ok(pod);
    }
    let pod = gateway.cluster.read_pod(target).await.map_err(cluster_denial)?.pod;
    let objection = if !target.is(&pod) {
        "has been replaced by another of the same name"
    } else if pod.is_finished() || !(pod.is_bound() || is_bindable(&pod)) {
        "has finished, is being deleted or has a scheduling gate"
    } else {
        gateway.ledger.write().refresh_pod(pod.clone());
        return Ok(pod);
    };
    Err(Denial::ours("pod_unbindable", Outlook::Never, format_args!("pod {target} {objection}")))
}

fn if_bound(gateway: &Gateway, target: &PodRef, node: &str) -> Option<Outcome<Committed>> {
    let bound_to: Text = match gateway.ledger.read().claim_of(&target.uid)? {
        (bound_to, Stage::Bound, _) => bound_to.into(),
        _ => return None,
    };
    Some(if bound_to == node {
        Ok(as_recorded(gateway, target))
    } else {
        Err(Denial::ours("pod_unbindable", Outlook::Never, format_args!("pod {target} is already bound to {bound_to}")))
    })
}

fn as_recorded(gateway: &Gateway, target: &PodRef) -> Committed {
    let ledger = gateway.ledger.read();
    let grant = ledger.claim_of(&target.uid).and_then(|(_, _, grant)| grant);
    Committed { uid: target.uid.clone(), annotations: attempt::allocation_annotations(grant), ..Committed::default() }
}

/// Volcano writes no event for a refused Binding, and would retry the same node for ever.
fn report(gateway: &Arc<Gateway>, pod: Arc<Pod>, node: &str, denial: &Arc<Denial>) {
    // The ledger's own refusals need no reminder: the next predicate repeats them while they hold.
    let steer = !(denial.is_outage() || denial.extender.starts_with("hosted:") || denial.cause == attempt::POD_CHANGED);
    tracing::debug!(pod = %PodRef::of(&pod), node, %denial, "commit refused");
    if gateway.notes.record_refusal(&pod.metadata.uid.as_str().into(), node, denial, steer) {
        let (gateway, message) = (gateway.clone(), format!("Not bound to {node}: {denial}"));
        tokio::spawn(async move {
            if let Err(error) = gateway.cluster.warn(&pod, "FailedBinding", &message).await {
                tracing::warn!(%error, "could not write a pod event");
            }
        });
    }
}

fn cluster_denial(error: ClusterError) -> Arc<Denial> {
    match error {
        ClusterError::NotFound(_) => Denial::ours("pod_unbindable", Outlook::Never, error),
        ClusterError::Conflict(_) => Denial::ours(attempt::POD_CHANGED, Outlook::Failed, error),
        _ => Denial::ours("api_server", Outlook::Failed, error),
    }
}

impl Door {
    fn name(&self) -> &'static str {
        match self {
            Self::BindTask { .. } => "bindTask",
            Self::Bind { .. } => "bind",
            Self::Gate { .. } => "gate",
        }
    }
}
