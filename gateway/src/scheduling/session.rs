//! What Volcano does within a session, before anything is committed.

use std::sync::Arc;

use bytes::Bytes;
use extenders::{
    ledger::{Applicant, SessionTask},
    objects::Pod,
};
use gateway_config::Verb;

use super::{
    call::Call,
    denial::Denial,
    remote::Vote,
    verify::{note_refusal, verify_choice},
    votes::{gather_votes, hear_remotes},
};

/// Makes the ledger count the tasks that this session has put on the node, and no others.
pub fn align_with_session(
    call: &Call,
    node: &str,
    tasks: &[(&str, SessionTask)],
    pod_at: impl Fn(usize) -> Option<Pod>,
) {
    if call.applicant.request.is_some() && call.scheduling.leadership.may_write().is_ok() {
        let applicant_at = |at| Applicant::new(Arc::new(pod_at(at)?), &call.extenders.hosting).ok();
        call.scheduling.claims.align_with_session(node, tasks, applicant_at);
    }
}

/// allocateFunc and deallocateFunc. `state` is the task's state after the event.
pub async fn session_event(call: &Call<'_>, verb: Verb, node: &str, state: Option<SessionTask>) -> Vote {
    let body = call.original.cloned().unwrap_or_default();
    if let Some(task) = state.filter(|_| verb == Verb::AllocateFunc) {
        return place(call, node, task, &body)
            .await
            .map_or_else(|denial| Vote::Reject(denial.reason.clone()), |()| Vote::Abstain);
    }
    // An eviction or a rollback is a fact, whatever we think of the pod.
    call.scheduling.claims.take_off(&call.applicant, node, state == Some(SessionTask::Leaving));
    gather_votes(&call.involved().unwrap_or_default().remotes, verb, &body, call.deadline).await
}

async fn place(call: &Call<'_>, node: &str, task: SessionTask, body: &Bytes) -> Result<(), Arc<Denial>> {
    let scheduling = call.scheduling;
    let is_unchecked = !scheduling.history.is_predicated(call.uid()) && call.is_managed();
    if is_unchecked {
        scheduling.volcano.note_no_predicate();
        verify_choice(call, node, task).await?;
    }
    let involved = call.involved()?;
    let refused = |denial: &Arc<Denial>| {
        if is_unchecked && task == SessionTask::Placed {
            note_refusal(call, Some(node), denial);
        }
    };
    assume(call, node, task).inspect_err(refused)?;
    if let Err(denial) = hear_remotes(&involved.remotes, Verb::AllocateFunc, body, call.deadline).await {
        scheduling.claims.drop_tentative(call.uid());
        return Err(denial).inspect_err(refused);
    }
    scheduling.history.record_offer(call.uid(), node);
    // A handover that began during this call has not passed on the offer, so the next leader would refuse its Binding.
    if is_unchecked { scheduling.may_write().map(drop) } else { Ok(()) }
}

fn assume(call: &Call, node: &str, task: SessionTask) -> Result<(), Arc<Denial>> {
    let Some(request) = &call.applicant.request else { return Ok(()) };
    call.scheduling.may_write()?;
    call.scheduling
        .claims
        .assume(&call.applicant, node, task)
        .map_err(|rejection| Denial::hosted(&rejection, request, ""))
}
