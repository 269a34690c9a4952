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

/// A remote that is sent whole nodes is first asked about this many of the best.
const FIRST_BATCH: usize = 100;

/// With the reason for one of the nodes that they refused. `candidates` has the best first.
pub async fn ask_for_advice(
    remotes: &[&Arc<RemoteExtender>],
    question: &Question<'_>,
    candidates: &[ChosenNode],
) -> (Advice, Verdict) {
    let take_names = remotes.iter().all(|it| it.config.remote().is_some_and(|remote| remote.node_cache_capable));
    let (first, rest) =
        candidates.split_at(if take_names { candidates.len() } else { FIRST_BATCH.min(candidates.len()) });
    let (mut advice, mut denial) = (Advice::default(), None);
    for batch in [first, rest].into_iter().filter(|batch| !batch.is_empty()) {
        let verdicts = ask_remotes(remotes, &Question { nodes: &named(batch), ..question.clone() }).await;
        denial = denial.or_else(|| verdicts.iter().flatten().next().cloned());
        let passed: Vec<_> = batch.iter().zip(verdicts).filter(|(_, it)| it.is_none()).map(|(node, _)| node).collect();
        if passed.is_empty() {
            continue;
        }
        let question = Question { nodes: &named(passed.iter().copied()), ..question.clone() };
        let answers = join_all(remotes.iter().map(|remote| remote.client.score(&question))).await;
        let mut totals = vec![0.0; passed.len()];
        answers.into_iter().flatten().flatten().for_each(|scores| scores.add_to(&mut totals));
        passed.iter().zip(totals).for_each(|(node, total)| advice.pass(node.position, total));
        break;
    }
    (advice, denial)
}

fn named<'a>(nodes: impl IntoIterator<Item = &'a ChosenNode>) -> Vec<NodeRef<'a>> {
    nodes.into_iter().map(|node| NodeRef { name: &node.name, json: None }).collect()
}
