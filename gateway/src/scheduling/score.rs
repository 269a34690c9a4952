//! prioritize: a weighted sum, from which a failing scorer is left out.

use futures::future::join_all;
use gateway_config::Protocol;

use super::{call::Call, denial::Verdict, filter::filter, hosted::score_hosted, question::NodeRef};

const ONE_SCORER: f32 = 100.0;

/// A finite, non-negative score for each node, whatever goes wrong.
pub async fn score(call: &Call<'_>) -> Vec<f32> {
    let mut totals = vec![0.0; call.nodes.len()];
    let Ok(involved) = call.involved() else { return totals };
    let may_decide = call.scheduling.leadership.may_write().is_ok();
    let hosted = (may_decide && involved.has_hosted()).then(|| score_hosted(call)).flatten();
    let answers = join_all(involved.remotes.iter().map(|remote| remote.client.score(call))).await;
    hosted.into_iter().chain(answers.into_iter().flatten().flatten()).for_each(|scores| scores.add_to(&mut totals));
    if call.caller == Protocol::Volcano && call.applicant.pod.has_preferences() {
        yield_to_preferences(&mut totals);
    }
    if may_decide && call.caller == Protocol::Kube && call.applicant.request.is_some() {
        expect_on_best(call, &mut totals);
    }
    totals
}

/// Volcano adds our sum to its own scores, where a pod's soft rule is worth 200. Several extenders or
/// larger weights must not outbid that.
fn yield_to_preferences(totals: &mut [f32]) {
    let scale = ONE_SCORER / totals.iter().copied().fold(ONE_SCORER, f32::max);
    totals.iter_mut().for_each(|total| *total *= scale);
}

/// kube-scheduler asks about the next pod before it binds this one. Without a guess at where this
/// one goes, a packing strategy would send both to the same last gap and one bind would fail.
fn expect_on_best(call: &Call, totals: &mut [f32]) {
    let Some(at) = best_of(totals) else { return };
    if call.scheduling.claims.guess(&call.applicant, call.nodes[at].name) {
        // The scheduler breaks ties at random, which would make the guess wrong.
        totals[at] *= 1.001;
    }
}

/// What `filter_or_choose` found.
pub enum Filtered<'a> {
    Chosen(NodeRef<'a>),
    Verdicts(Vec<Verdict>),
}

/// Filter for a kube-scheduler that lets us answer with the best node alone.
pub async fn filter_or_choose<'a>(call: &Call<'a>) -> Filtered<'a> {
    // Something that we cannot see may have refused our first choice, so a retry gets every node.
    let is_first_try = call.scheduling.history.last_asked(call.uid()).is_none();
    let verdicts = filter(call).await;
    let chosen = if is_first_try { choose(call, &verdicts).await } else { None };
    chosen.map_or(Filtered::Verdicts(verdicts), Filtered::Chosen)
}

/// The best of the nodes that passed, if the scheduler's own scoring may be skipped for this pod.
/// Offered one node, kube-scheduler neither scores nor calls prioritize: its form of nomination.
async fn choose<'a>(call: &Call<'a>, verdicts: &[Verdict]) -> Option<NodeRef<'a>> {
    let pod = &call.applicant.pod;
    // The scheduler spreads replicas over nodes and zones unasked.
    let is_replica = call.applicant.facts.presence.workload.is_some() && call.extenders.config.spread_replicas;
    if !call.extenders.config.nomination.enabled
        || call.applicant.request.is_none()
        || pod.has_further_rules()
        || is_replica
    {
        return None;
    }
    let candidates: Vec<NodeRef> = {
        let ledger = call.ledger.read();
        // Only a PreferNoSchedule taint can be left by now, and only scoring would heed it.
        let is_welcome = |node: &NodeRef| {
            ledger.node(node.name).is_none_or(|node| node.spec.taints.iter().all(|taint| pod.tolerates(taint)))
        };
        call.nodes
            .iter()
            .zip(verdicts)
            .filter(|(node, verdict)| verdict.is_none() && is_welcome(node))
            .map(|(node, _)| *node)
            .collect()
    };
    let totals = score(&call.clone().about(&candidates)).await;
    best_of(&totals).map(|at| candidates[at])
}

/// The first of equals.
fn best_of(totals: &[f32]) -> Option<usize> {
    (0..totals.len()).reduce(|best, next| if totals[next] > totals[best] { next } else { best })
}
