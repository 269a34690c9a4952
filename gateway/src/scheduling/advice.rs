//! Asks the remotes about the nodes that a plan could choose.

use std::sync::Arc;

use extenders::ledger::{Advice, ChosenNode};
use futures::future::join_all;

use super::{
    denial::Verdict,
    extenders::RemoteExtender,
    filter::ask_remotes,
    question::{NodeRef, Question},
};

/// The remotes are asked about this many of the best nodes, and about the rest only if none passes. Both schedulers
/// also score only a sample of a large cluster.
const FIRST_BATCH: usize = 250;

/// With the reason for one of the nodes that they refused. `best` lists up to so many candidates, the best first.
pub async fn ask_for_advice(
    remotes: &[&Arc<RemoteExtender>],
    question: &Question<'_>,
    best: impl Fn(usize) -> Vec<ChosenNode>,
) -> (Advice, Verdict) {
    let first = best(FIRST_BATCH);
    let (advice, denial) = ask_about(remotes, question, &first).await;
    match advice {
        None if first.len() == FIRST_BATCH => {
            let mut rest = best(usize::MAX);
            rest.retain(|node| first.iter().all(|asked| asked.position != node.position));
            let (advice, _) = ask_about(remotes, question, &rest).await;
            (advice.unwrap_or_default(), denial)
        }
        _ => (advice.unwrap_or_default(), denial),
    }
}

/// There is no advice if no node passes.
async fn ask_about(
    remotes: &[&Arc<RemoteExtender>],
    question: &Question<'_>,
    nodes: &[ChosenNode],
) -> (Option<Advice>, Verdict) {
    if nodes.is_empty() {
        return (None, None);
    }
    let verdicts = ask_remotes(remotes, &Question { nodes: &named(nodes), ..question.clone() }).await;
    let denial = verdicts.iter().flatten().next().cloned();
    let passed: Vec<_> = nodes.iter().zip(verdicts).filter(|(_, it)| it.is_none()).map(|(node, _)| node).collect();
    if passed.is_empty() {
        return (None, denial);
    }
    let question = Question { nodes: &named(passed.iter().copied()), ..question.clone() };
    let answers = join_all(remotes.iter().map(|remote| remote.client.score(&question))).await;
    let (mut advice, mut totals) = (Advice::default(), vec![0.0; passed.len()]);
    answers.into_iter().flatten().flatten().for_each(|scores| scores.add_to(&mut totals));
    passed.iter().zip(totals).for_each(|(node, total)| advice.pass(node.position, total));
    (Some(advice), denial)
}

fn named<'a>(nodes: impl IntoIterator<Item = &'a ChosenNode>) -> Vec<NodeRef<'a>> {
    nodes.into_iter().map(|node| NodeRef { name: &node.name, json: None }).collect()
}
