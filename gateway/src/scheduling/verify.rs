//! Checks the one node that Volcano has chosen, when it calls no predicate.

use std::sync::Arc;

use extenders::{
    ledger::{Change, SessionTask, Stage},
    objects::Text,
};

use super::{
    call::Call,
    denial::{Cause, Denial, Outlook, Verdict},
    eligibility::{Occasion, is_scored_by_remote, nominable},
    filter::{ask_remotes, count_refusals, ready_to_ask},
    hosted::filter_hosted,
    involved::Involved,
    question::{NodeRef, Question},
};

/// Of the best node's 100. Under the default strategy, it allows one percent of a card more waste.
const GOOD_ENOUGH: f32 = 50.0;

/// What predicate would have refused, apart from devices that claiming the node checks again.
pub(super) async fn verify_choice(call: &Call<'_>, node: &str, task: SessionTask) -> Result<(), Arc<Denial>> {
    let feedback = &call.scheduling.feedback;
    let involved = ready_to_ask(call).inspect_err(|denial| note_refusal(call, None, denial))?;
    let nominated = &*call.applicant.pod.status.nominated_node_name;
    if task == SessionTask::Pipelined {
        if nominated != node && feedback.awaits_nomination(&call.applicant.facts) {
            return Err(awaiting_nomination());
        }
        // The pods that it waits for are still there, so a remote may well find the node full.
        let denial = judged_by_remotes(call, &involved, node).await.filter(|denial| denial.outlook != Outlook::Full);
        return denial.map_or(Ok(()), Err).inspect_err(|denial| note_refusal(call, Some(node), denial));
    }

    feedback.note_choice(call.uid(), nominated, node);
    let nodes = [NodeRef { name: node, json: None }];
    let mut denial = filter_hosted(&call.clone().about(&nodes)).pop().flatten();
    if denial.is_none() {
        denial = judged_by_remotes(call, &involved, node).await;
    }
    if denial.is_none() && nominated != node && is_worth_a_session(call, node) {
        feedback.note_steered(call.uid());
        denial = Some(awaiting_nomination());
    }
    denial.map_or(Ok(()), Err).inspect_err(|denial| note_refusal(call, Some(node), denial))
}

/// Whether evicting pods from the node could let the pod run there, as far as its devices do not decide that.
pub(super) async fn may_evict_on(call: &Call<'_>, node: &str) -> bool {
    let Ok(involved) = ready_to_ask(call) else { return false };
    !call.scheduling.feedback.awaits_nomination(&call.applicant.facts)
        && judged_by_remotes(call, &involved, node).await.is_none_or(|denial| denial.outlook == Outlook::Full)
}

/// `node` is None if any would have been refused.
pub(super) fn note_refusal(call: &Call, node: Option<&str>, denial: &Arc<Denial>) {
    let (scheduling, nominated) = (call.scheduling, &call.applicant.pod.status.nominated_node_name);
    count_refusals(&scheduling.metrics, &[Some(denial.clone())]);
    scheduling.history.record_denial(call.uid(), denial);
    if !denial.is_outage() {
        scheduling.feedback.note_refusal(&call.applicant.facts, nominated, node, denial);
        call.ledger.announce(&Change::Refused(call.uid().clone()));
    }
}

/// It includes what a remote said at the last attempt to bind.
async fn judged_by_remotes(call: &Call<'_>, involved: &Involved<'_>, node: &str) -> Verdict {
    let mut refusals = call.scheduling.history.recent_refusals(call.uid()).into_iter();
    if let Some((_, denial)) = refusals.find(|(refused, _)| refused == node) {
        return Some(denial);
    }
    let nodes = [NodeRef { name: node, json: None }];
    let question = Question { nodes: &nodes, ..call.question.clone() }.into_our_own();
    ask_remotes(&involved.remotes, &question).await.pop().flatten()
}

/// A pod may reach Volcano's snapshot just before its nomination, or have it passed over. Waiting for the next pays if
/// the node is clearly worse, or may be.
fn is_worth_a_session(call: &Call, node: &str) -> bool {
    let (scheduling, applicant) = (call.scheduling, &call.applicant);
    if !scheduling.feedback.may_steer(call.uid())
        || nominable(&call.extenders, &scheduling.volcano, &applicant.pod, Occasion::Ahead).is_none()
    {
        return false;
    }
    let ledger = call.ledger.read();
    let planned = match ledger.claim_of(call.uid()) {
        _ if ledger.group_of(&applicant.facts).is_some_and(|group| group.has_topology) => return false,
        Some((planned, Stage::Planned, _)) => Some(planned),
        Some(_) => return false,
        None => None,
    };
    // Volcano has scored the node without the remotes, and without the pods that are nominated to it.
    if applicant.pod.has_preferences() || is_scored_by_remote(&call.extenders, &applicant.pod) {
        return planned != Some(node);
    }
    if !applicant.pod.status.nominated_node_name.is_empty() {
        return false;
    }
    let best = planned.or_else(|| ledger.best_node(applicant).map(Text::as_str));
    best.is_some_and(|best| best != node && ledger.scores(applicant, [best, node])[1] < GOOD_ENOUGH)
}

fn awaiting_nomination() -> Arc<Denial> {
    Denial::ours(Cause::AwaitsNomination, Outlook::Full, "a better node is about to be nominated")
}
