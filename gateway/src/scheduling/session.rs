//! What Volcano does within a session, before anything is committed.

use std::sync::Arc;

use extenders::{
    ledger::{Applicant, SessionTask},
    objects::Pod,
};
use gateway_config::Verb;

use super::{call::Call, denial::Denial, involved::Involved, remote::Vote, votes::gather_votes};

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
    let (scheduling, placement) = (call.scheduling, state.filter(|_| verb == Verb::AllocateFunc));
    let involved = match (call.involved(), placement) {
        (Ok(involved), _) => involved,
        (Err(denial), Some(_)) => return Vote::Reject(denial.reason.clone()),
        // An eviction or a rollback is a fact, whatever we think of the pod.
        (Err(_), None) => Involved::default(),
    };
    match placement.map(|task| assume(call, node, task)) {
        Some(Err(denial)) => return Vote::Reject(denial.reason.clone()),
        Some(Ok(())) => {}
        None => scheduling.claims.take_off(&call.applicant, node, state == Some(SessionTask::Leaving)),
    }

    let vote = gather_votes(&involved.remotes, verb, &call.original.cloned().unwrap_or_default(), call.deadline).await;
    match (placement, &vote) {
        (None, _) => {}
        (Some(_), Vote::Reject(_)) => scheduling.claims.drop_tentative(call.uid()),
        (Some(_), Vote::Permit | Vote::Abstain) => scheduling.history.record_offer(call.uid(), node),
    }
    vote
}

fn assume(call: &Call, node: &str, task: SessionTask) -> Result<(), Arc<Denial>> {
    let Some(request) = &call.applicant.request else { return Ok(()) };
    call.scheduling.may_write()?;
    call.scheduling
        .claims
        .assume(&call.applicant, node, task)
        .map_err(|rejection| Denial::hosted(&rejection, request, ""))
}
