//! Finds the pod that a commit is for, and answers at once where there is nothing to claim.

use std::sync::Arc;

use extenders::{
    agents::BindPlan,
    ledger::Stage,
    objects::{Pod, Text},
};
use gateway_config::Protocol;
use tracing::Instrument;

use super::{
    attempt::attempt,
    route::{CommitRoute, Committed, Outcome, cluster_denial, guarded_annotations},
};
use crate::{
    cluster::PodRef,
    scheduling::{
        call::Call,
        context::Scheduling,
        denial::{Cause, Denial, Denier, Outlook},
    },
};

pub async fn commit(
    scheduling: &Arc<Scheduling>,
    target: PodRef,
    node: Text,
    route: CommitRoute,
) -> Outcome<Committed> {
    let scheduling = scheduling.clone();
    // In its own task, so that a caller who hangs up cannot leave it half done.
    let task = async move {
        let outcome = commit_pod(&scheduling, &target, &node, &route).await;
        if !route.is_dry_run() {
            scheduling.metrics.commit_ended(route.name(), outcome.as_ref().err().map(|denial| denial.cause.label()));
        }
        outcome
    };
    tokio::spawn(task.in_current_span())
        .await
        .unwrap_or_else(|error| Err(Denial::ours(Cause::Internal, Outlook::Failed, error)))
}

async fn commit_pod(
    scheduling: &Arc<Scheduling>,
    target: &PodRef,
    node: &str,
    route: &CommitRoute,
) -> Outcome<Committed> {
    let uid = match &target.uid {
        uid if uid.is_empty() => {
            scheduling.cluster.read_pod(target).await.map_err(cluster_denial)?.pod.metadata.uid.clone()
        }
        uid => uid.clone(),
    };
    let target = PodRef { uid, ..target.clone() };
    // A remote binder's Binding arrives while the commit that asked for it still has the pod's lock.
    if matches!(route, CommitRoute::Gate { .. }) && scheduling.locks.is_delegated(&target.uid, node) {
        return Ok(Committed::as_recorded(&scheduling.ledger.read(), &target.uid));
    }

    let mut lock = scheduling.locks.lock(&target.uid).await;
    if let Some(outcome) = if_bound(scheduling, &target, node) {
        return outcome;
    }
    let pod = current_pod(scheduling, &target).await?;
    if let Some(outcome) = if_bound(scheduling, &target, node) {
        return outcome;
    }
    if let CommitRoute::Gate { is_trusted, .. } = route {
        let work = work_for(scheduling, &pod, node);
        if work == Work::Nothing && lock.is_none() {
            let nothing = guarded_annotations(scheduling.settings.current().hosting.agents, &BindPlan::default());
            return Ok(Committed::for_pending(&pod, nothing));
        }
        if work == Work::Devices && !is_trusted && !scheduling.history.was_offered(&target.uid, node) {
            let why = format_args!(
                "no scheduler has asked the current leader about this pod and node; is {} set up to call it?",
                pod.spec.scheduler_name
            );
            return Err(Denial::ours(Cause::Unasked, Outlook::Failed, why));
        }
    }

    let outcome = attempt(scheduling, &mut lock, pod.clone(), node, route).await;
    if let Err(denial) = &outcome
        && !route.is_dry_run()
    {
        report(scheduling, pod, node, denial);
    } else if matches!(route, CommitRoute::Bind { .. }) {
        scheduling.binders.note(&scheduling.settings.current(), &pod);
    }
    outcome
}

/// What committing a pod to a node involves.
#[derive(PartialEq)]
enum Work {
    /// A pod stays marked when a change of config leaves no extender for it, and then no scheduler asks about it.
    Nothing,
    /// The vendor's plugin serves it on this node, so a commit only counts it.
    Counting,
    Devices,
}

fn work_for(scheduling: &Scheduling, pod: &Arc<Pod>, node: &str) -> Work {
    let call = Call::new(scheduling, Protocol::Volcano, pod.clone(), &[], &[]);
    let Ok(involved) = call.involved() else { return Work::Devices };
    let has_remote = involved.has_remote(|remote| remote.is_told_at_commit() || !remote.takes_every_pod());
    match &call.applicant.request {
        None if !has_remote => Work::Nothing,
        Some(request) if !has_remote && scheduling.ledger.read().leaves_to_vendor(request, node) => Work::Counting,
        _ => Work::Devices,
    }
}

/// The pod as the API server has it, never as the caller describes it.
async fn current_pod(scheduling: &Scheduling, target: &PodRef) -> Outcome<Arc<Pod>> {
    let is_bindable =
        |pod: &Arc<Pod>| pod.spec.scheduling_gates.is_empty() && pod.metadata.deletion_timestamp.is_none();
    let cached = scheduling.ledger.read().pending_pod(&target.uid).cloned();
    let is_named = |pod: &Arc<Pod>| (&pod.metadata.namespace, &pod.metadata.name) == (&target.namespace, &target.name);
    if let Some(pod) = cached.filter(is_named).filter(is_bindable) {
        return Ok(pod);
    }
    let pod = scheduling.cluster.read_pod(target).await.map_err(cluster_denial)?.pod;
    let objection = if !target.is(&pod) {
        "has been replaced by another of the same name"
    } else if pod.is_finished() || !(pod.is_bound() || is_bindable(&pod)) {
        "has finished, is being deleted or has a scheduling gate"
    } else {
        scheduling.ledger.refresh_pod(pod.clone());
        return Ok(pod);
    };
    Err(Denial::ours(Cause::PodUnbindable, Outlook::Never, format_args!("pod {target} {objection}")))
}

fn if_bound(scheduling: &Scheduling, target: &PodRef, node: &str) -> Option<Outcome<Committed>> {
    let bound_to: Text = match scheduling.ledger.read().claim_of(&target.uid)? {
        (bound_to, Stage::Bound, _) => bound_to.into(),
        _ => return None,
    };
    Some(if bound_to == node {
        Ok(Committed::as_recorded(&scheduling.ledger.read(), &target.uid))
    } else {
        Err(Denial::ours(
            Cause::PodUnbindable,
            Outlook::Never,
            format_args!("pod {target} is already bound to {bound_to}"),
        ))
    })
}

/// Volcano writes no event for a refused Binding, and would retry the same node for ever.
fn report(scheduling: &Arc<Scheduling>, pod: Arc<Pod>, node: &str, denial: &Arc<Denial>) {
    // The ledger's refusals are not remembered, since the next predicate finds them again.
    let steer =
        !(denial.is_outage() || matches!(denial.denier, Denier::Hosted(_)) || denial.cause == Cause::PodChanged);
    tracing::debug!(pod = %PodRef::of(&pod), node, %denial, "commit refused");
    if scheduling.history.record_refusal(&pod.metadata.uid.as_str().into(), node, denial, steer) {
        let (scheduling, message) = (scheduling.clone(), format!("Not bound to {node}: {denial}"));
        tokio::spawn(async move {
            if let Err(error) = scheduling.cluster.warn(&pod, "FailedBinding", &message).await {
                tracing::warn!(%error, "could not write a pod event");
            }
        });
    }
}
