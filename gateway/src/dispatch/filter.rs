//! predicate and filter: every extender must pass the node.

use std::sync::Arc;

use futures::future::join_all;
use gateway_config::Protocol;

use super::{Call, Denial, NodeRef, Outlook, Seat, Verdict};
use crate::annotations::MANAGED;

pub async fn filter(call: &Call<'_>) -> Vec<Verdict> {
    // Counted first, so that a card freed while a remote is answering still wakes the pod.
    let openings = call.gateway.ledger.read().openings();
    let verdicts = match admitted_panel(call) {
        Ok(panel) if panel.is_empty() => return vec![None; call.nodes.len()],
        Ok(panel) => {
            let mut verdicts = ask(call, &panel).await;
            // Volcano asks about one node at a time, so there such a filter must wait for commit.
            if call.caller == Protocol::Kube {
                for seat in panel.iter().filter(|seat| seat.filter_reserves()) {
                    ask_about_survivors(call, seat, &mut verdicts).await;
                }
            }
            verdicts
        }
        Err(denial) => vec![Some(denial); call.nodes.len()],
    };
    call.gateway.metrics.nodes_refused(&verdicts);
    call.gateway.notes.record_filter(call, &verdicts, openings);
    // An offer that was recorded after a handover began is not handed over, and its Binding would be refused.
    match call.gateway.authority() {
        Err(outage) if call.caller == Protocol::Volcano && call.roster.is_gated(&call.applicant.pod) => {
            verdicts.into_iter().map(|verdict| verdict.or_else(|| Some(outage.clone()))).collect()
        }
        _ => verdicts,
    }
}

/// What `filter` would say, with nothing reserved or remembered.
pub async fn rehearse(call: &Call<'_>) -> Vec<Verdict> {
    match admitted_panel(call) {
        Ok(panel) => ask(call, &panel).await,
        Err(denial) => vec![Some(denial); call.nodes.len()],
    }
}

fn admitted_panel<'a>(call: &'a Call) -> Result<Vec<&'a Arc<Seat>>, Arc<Denial>> {
    let panel = call.panel()?;
    // A pod that asks for nothing managed is still scheduled while we are unable to commit.
    if panel.iter().any(|seat| !seat.takes_every_pod()) {
        call.gateway.authority()?;
    }
    let needs_commit = panel.iter().any(|seat| seat.is_hosted() || seat.is_told_at_commit());
    if call.caller == Protocol::Volcano && needs_commit {
        check_volcano_can_commit(call)?;
    }
    Ok(panel)
}

fn check_volcano_can_commit(call: &Call) -> Result<(), Arc<Denial>> {
    let (config, pod) = (&call.roster.config, &call.applicant.pod);
    if config.volcano.sends_bind_task || call.gateway.cluster.is_in_memory() || !call.roster.is_gated(pod) {
        return Ok(());
    }
    let why = match (&config.admission, call.gateway.gate.is_in_force()) {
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
    Err(Denial::ours("no_commit_path", Outlook::Never, why))
}

async fn ask(call: &Call<'_>, panel: &[&Arc<Seat>]) -> Vec<Verdict> {
    let asked = || panel.iter().filter(|seat| !seat.filter_reserves());
    let answers = join_all(asked().map(|seat| seat.extender.filter(call))).await;
    let mut answers = asked().zip(answers).map(|(seat, answer)| without_ignored(seat, answer));
    let mut verdicts = answers.next().unwrap_or_else(|| vec![None; call.nodes.len()]);
    for answer in answers {
        verdicts.iter_mut().zip(answer).for_each(|(merged, verdict)| merge(merged, verdict));
    }
    for (node, denial) in call.gateway.notes.recent_refusals(call.uid()) {
        if let Some(at) = call.nodes.iter().position(|asked| asked.name == node) {
            merge(&mut verdicts[at], Some(denial));
        }
    }
    verdicts
}

/// A filter that reserves must choose among nodes that everyone else has passed.
async fn ask_about_survivors(call: &Call<'_>, seat: &Seat, verdicts: &mut [Verdict]) {
    let survivors: Vec<NodeRef> =
        call.nodes.iter().zip(&*verdicts).filter(|(_, verdict)| verdict.is_none()).map(|(node, _)| *node).collect();
    if survivors.is_empty() {
        return;
    }
    let original = call.original.filter(|_| survivors.len() == call.nodes.len());
    let narrowed = Call { nodes: &survivors, original, ..call.clone() };
    let answer = without_ignored(seat, seat.extender.filter(&narrowed).await);
    verdicts.iter_mut().filter(|verdict| verdict.is_none()).zip(answer).for_each(|(merged, verdict)| *merged = verdict);
}

fn without_ignored(seat: &Seat, mut verdicts: Vec<Verdict>) -> Vec<Verdict> {
    if seat.is_ignorable() {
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
