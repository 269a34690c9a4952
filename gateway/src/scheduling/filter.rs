//! predicate and filter: every extender must pass the node.

use std::sync::Arc;

use extenders::{ledger::Change, objects::MANAGED};
use futures::future::join_all;
use gateway_config::Protocol;
use smallvec::SmallVec;

use super::{
    call::Call,
    denial::{Cause, Denial, Outlook, Verdict},
    extenders::RemoteExtender,
    hosted::filter_hosted,
    involved::Involved,
    question::{NodeRef, Question},
};
use crate::telemetry::Metrics;

pub async fn filter(call: &Call<'_>) -> Vec<Verdict> {
    // Read the count of openings before asking, so that a card freed while a remote answers still wakes the pod.
    let (scheduling, openings) = (call.scheduling, call.ledger.read().openings());
    let verdicts = match ready_to_ask(call) {
        Ok(involved) if !involved.has_hosted() && involved.remotes.is_empty() => return vec![None; call.nodes.len()],
        Ok(involved) => {
            let mut verdicts = ask(call, &involved).await;
            // Volcano asks about one node at a time, so there such a filter must wait for commit.
            if call.caller == Protocol::Kube {
                for remote in involved.remotes.iter().filter(|remote| remote.config.filter_reserves()) {
                    ask_about_survivors(call, remote, &mut verdicts).await;
                }
            }
            verdicts
        }
        Err(denial) => vec![Some(denial); call.nodes.len()],
    };
    count_refusals(&scheduling.metrics, &verdicts);
    if scheduling.history.record_filter(call, &verdicts, openings) {
        call.ledger.announce(&Change::PendingPod(call.uid().clone()));
    }
    // A handover that began during this call has not passed on the offer, so the next leader would refuse its Binding.
    match scheduling.may_write() {
        Err(outage) if call.caller == Protocol::Volcano && call.is_managed() => {
            verdicts.into_iter().map(|verdict| verdict.or_else(|| Some(outage.clone()))).collect()
        }
        _ => verdicts,
    }
}

/// What `filter` would say, with nothing reserved or remembered.
pub async fn dry_filter(call: &Call<'_>) -> Vec<Verdict> {
    match ready_to_ask(call) {
        Ok(involved) => ask(call, &involved).await,
        Err(denial) => vec![Some(denial); call.nodes.len()],
    }
}

/// The extenders to ask, unless a pod that passed them could not be committed.
pub(super) fn ready_to_ask<'a>(call: &'a Call) -> Result<Involved<'a>, Arc<Denial>> {
    let involved = call.involved()?;
    // A pod that asks for nothing managed is still scheduled while we are unable to commit.
    if involved.has_hosted() || involved.has_remote(|remote| !remote.takes_every_pod()) {
        call.scheduling.may_write()?;
    }
    let needs_commit = involved.has_hosted() || involved.has_remote(|remote| remote.is_told_at_commit());
    if call.caller == Protocol::Volcano && needs_commit {
        check_volcano_can_commit(call)?;
    }
    Ok(involved)
}

fn check_volcano_can_commit(call: &Call) -> Result<(), Arc<Denial>> {
    let (config, pod) = (&call.extenders.config, &call.applicant.pod);
    if config.volcano.sends_bind_task || !call.is_managed() {
        return Ok(());
    }
    let why = match (&config.admission, call.scheduling.gate.in_force.get()) {
        (None, _) => {
            "Volcano would bind this pod with no devices. Set `admission` in the gateway's config, \
             or `volcano.sendsBindTask: true` if this Volcano build calls bindTask"
        }
        (Some(_), false) => {
            "the Binding gate is not in force, so Volcano would bind this pod with no devices; see the gateway's log"
        }
        // Volcano copies its snapshot's annotations into the Binding, and the gate goes by those.
        (Some(_), true) if pod.metadata.annotation(MANAGED).is_none() => {
            "the pod is about to be marked for the Binding gate"
        }
        (Some(_), true) => return Ok(()),
    };
    Err(Denial::ours(Cause::NoCommitPath, Outlook::Never, why))
}

async fn ask(call: &Call<'_>, involved: &Involved<'_>) -> Vec<Verdict> {
    let hosted = involved.hosted_after.map(|position| (position, filter_hosted(call)));
    let mut answers = answers_of(&involved.remotes, call).await;
    hosted.into_iter().for_each(|(position, verdicts)| answers.insert(position, verdicts));
    let mut verdicts = merge_all(answers, call.nodes.len());
    for (node, denial) in call.scheduling.history.recent_refusals(call.uid()) {
        if let Some(at) = call.nodes.iter().position(|asked| asked.name == node) {
            merge(&mut verdicts[at], Some(denial));
        }
    }
    verdicts
}

/// The merged verdicts of the remotes whose filter reserves nothing.
pub(super) async fn ask_remotes(remotes: &[&Arc<RemoteExtender>], question: &Question<'_>) -> Vec<Verdict> {
    merge_all(answers_of(remotes, question).await, question.nodes.len())
}

/// A remote whose filter reserves is not asked, and has an empty answer.
async fn answers_of(remotes: &[&Arc<RemoteExtender>], question: &Question<'_>) -> Vec<Vec<Verdict>> {
    let answer_of = |remote: &&Arc<RemoteExtender>| {
        let remote = Arc::clone(remote);
        async move {
            if remote.config.filter_reserves() {
                Vec::new()
            } else {
                without_ignored(&remote, remote.client.filter(question).await)
            }
        }
    };
    join_all(remotes.iter().map(answer_of)).await
}

fn merge_all(answers: Vec<Vec<Verdict>>, nodes: usize) -> Vec<Verdict> {
    let mut answers = answers.into_iter().filter(|answer| !answer.is_empty());
    let mut verdicts = answers.next().unwrap_or_else(|| vec![None; nodes]);
    for answer in answers {
        verdicts.iter_mut().zip(answer).for_each(|(merged, verdict)| merge(merged, verdict));
    }
    verdicts
}

/// A filter that reserves must choose among nodes that everyone else has passed.
async fn ask_about_survivors(call: &Call<'_>, remote: &RemoteExtender, verdicts: &mut [Verdict]) {
    let survivors: Vec<NodeRef> =
        call.nodes.iter().zip(&*verdicts).filter(|(_, verdict)| verdict.is_none()).map(|(node, _)| *node).collect();
    if survivors.is_empty() {
        return;
    }
    let original = call.original.filter(|_| survivors.len() == call.nodes.len());
    let narrowed = Question { nodes: &survivors, original, ..call.question.clone() };
    let answer = without_ignored(remote, remote.client.filter(&narrowed).await);
    verdicts.iter_mut().filter(|verdict| verdict.is_none()).zip(answer).for_each(|(merged, verdict)| *merged = verdict);
}

fn without_ignored(remote: &RemoteExtender, mut verdicts: Vec<Verdict>) -> Vec<Verdict> {
    if remote.config.is_ignorable() {
        verdicts.iter_mut().for_each(|verdict| drop(verdict.take_if(|denial| denial.outlook == Outlook::Failed)));
    }
    verdicts
}

/// The first denial stands, unless a later one says that the pod can never fit.
fn merge(merged: &mut Verdict, verdict: Verdict) {
    let Some(denial) = verdict else { return };
    if merged.as_ref().is_none_or(|first| denial.is_unresolvable() && !first.is_unresolvable()) {
        *merged = Some(denial);
    }
}

pub(super) fn count_refusals(metrics: &Metrics, verdicts: &[Verdict]) {
    let mut counts: SmallVec<[(&Arc<Denial>, u64); 8]> = SmallVec::new();
    for denial in verdicts.iter().flatten() {
        let is_alike = |known: &Arc<Denial>| {
            Arc::ptr_eq(known, denial) || (known.cause, &known.denier) == (denial.cause, &denial.denier)
        };
        match counts.iter_mut().find(|(known, _)| is_alike(known)) {
            Some((_, count)) => *count += 1,
            None => counts.push((denial, 1)),
        }
    }
    counts
        .into_iter()
        .for_each(|(denial, count)| metrics.nodes_refused(denial.denier.name(), denial.cause.label(), count));
}
