//! What Volcano does within a session, before anything is committed.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Applicant, SessionTask, Stage},
    objects::Pod,
};
use gateway_config::Verb;

use super::{Call, Denial, Vote, votes::poll};
use crate::nominate::{PLAN_LIFETIME, our_nomination};

/// Ends a hold whose callback was lost. Any predicate on the node renews or drops it sooner.
const TENTATIVE_LIFETIME: Duration = Duration::from_secs(30);

/// Makes the ledger count the tasks that this session has put on the node, and no others.
pub fn reconcile(call: &Call, node: &str, tasks: &[(&str, SessionTask)], pod_at: impl Fn(usize) -> Option<Pod>) {
    if call.applicant.request.is_none() || call.gateway.authority().is_err() {
        return;
    }
    let applicant_at = |at| Applicant::new(Arc::new(pod_at(at)?), &call.roster.hosting).ok();
    call.gateway.ledger.write().align_with_session(node, tasks, Instant::now() + TENTATIVE_LIFETIME, applicant_at);
}

/// allocateFunc and deallocateFunc. `state` is the task's state after the event.
pub async fn session_event(call: &Call<'_>, verb: Verb, node: &str, state: Option<SessionTask>) -> Vote {
    let is_placement = verb == Verb::AllocateFunc && state.is_some();
    let panel = match call.panel() {
        Ok(panel) => panel,
        Err(denial) if is_placement => return Vote::Reject(denial.reason.clone()),
        // An eviction or a rollback is a fact, whatever we think of the pod.
        Err(_) => Vec::new(),
    };
    match state.filter(|_| is_placement) {
        Some(task) => {
            if let Err(denial) = hold(call, node, task) {
                return Vote::Reject(denial.reason.clone());
            }
        }
        None => {
            let mut ledger = call.gateway.ledger.write();
            ledger.set_evicting(call.uid(), state == Some(SessionTask::Leaving));
            ledger.drop_soft_at(call.uid(), Stage::Tentative);
            // Volcano will try the nominated node again, so no other plan should take its place meanwhile.
            if ledger.pending_pod(call.uid()).is_some_and(|pod| our_nomination(pod) == Some(node)) {
                ledger.plan_on(&call.applicant, node, Instant::now() + PLAN_LIFETIME).ok();
            }
        }
    }

    let vote = poll(&panel, verb, &call.original.cloned().unwrap_or_default(), call.deadline).await;
    if is_placement {
        match vote {
            Vote::Reject(_) => call.gateway.ledger.write().drop_soft_at(call.uid(), Stage::Tentative),
            _ => call.gateway.notes.record_offer(call.uid(), node),
        }
    }
    vote
}

fn hold(call: &Call, node: &str, task: SessionTask) -> Result<(), Arc<Denial>> {
    let Some(request) = &call.applicant.request else { return Ok(()) };
    call.gateway.authority()?;
    let held = call.gateway.ledger.write().assume(&call.applicant, node, task, Instant::now() + TENTATIVE_LIFETIME);
    held.map_err(|rejection| Denial::hosted(&rejection, request, ""))
}
