//! kube-scheduler's extender verbs. Failures are sent with HTTP 200, because on any other status
//! the scheduler drops our reason and prints its URL, credential included.

use std::sync::Arc;

use bytes::Bytes;
use extenders::ledger::Evictor;
use gateway_config::{Protocol, Verb};
use serde_json::{Map, json};

use super::request::{NodeSet, PodRequest, VictimSets, read_binding};
use crate::{
    protocol::{bodies::read_pod, service::SchedulerService},
    scheduling::{
        Call, CommitRoute, Denial, Filtered, NodeRef, Verdict, allowed_victims, filter, filter_or_choose, score,
    },
    support::{
        json::{to_json, write_json, write_list, write_name},
        skim::Result,
    },
};

const TOP_SCORE: u8 = 10;

/// With the query `choose`, filter may answer with just the best node.
pub async fn answer_kube(service: &SchedulerService, verb: Verb, query: Option<&str>, body: &Bytes) -> Result<Vec<u8>> {
    if verb == Verb::Bind {
        let (pod, node) = read_binding(body)?;
        let outcome = service.bind(pod, node, CommitRoute::Bind { original: body.clone() }).await;
        return Ok(to_json(&json!({"Error": outcome.err().unwrap_or_default()})));
    }

    let PodRequest { pod: pod_json, nodes, victims } = PodRequest::read(body)?;
    let call = Call::new(&service.scheduling, Protocol::Kube, Arc::new(read_pod(pod_json)?), pod_json, &nodes.nodes)
        .with_original(body);
    service.introduce(&call.applicant.pod, pod_json);
    Ok(match verb {
        Verb::Filter => {
            let verdicts = match query {
                Some("choose") => match filter_or_choose(&call).await {
                    Filtered::Chosen(best) => {
                        return Ok(filter_answer(&NodeSet { nodes: vec![best], whole: nodes.whole }, &[None]));
                    }
                    Filtered::Verdicts(verdicts) => verdicts,
                },
                _ => filter(&call).await,
            };
            match verdicts.first().and_then(Option::as_deref).filter(|denial| denial.is_outage()) {
                // An error is retried within seconds, while a refused pod waits for a cluster event.
                Some(outage) => kube_failure(Some(verb), &outage.reason),
                None => filter_answer(&nodes, &verdicts),
            }
        }
        Verb::Prioritize => priorities(call.nodes, &score(&call).await),
        _ => preempt(&call, victims).await,
    })
}

pub fn kube_failure(verb: Option<Verb>, why: &str) -> Vec<u8> {
    match verb {
        // The answer is a bare list, with no place for a reason.
        Some(Verb::Prioritize) => b"[]".into(),
        _ => to_json(&json!({"Error": why})),
    }
}

fn filter_answer(set: &NodeSet, verdicts: &[Verdict]) -> Vec<u8> {
    let judged = || set.nodes.iter().zip(verdicts);
    let survivors = judged().filter(|(_, verdict)| verdict.is_none()).map(|(node, _)| node);
    let size = |(node, verdict): (&NodeRef, &Verdict)| match verdict {
        Some(denial) => node.name.len() + denial.reason.len() + 8,
        None => node.json.map_or(node.name.len() + 2, <[u8]>::len) + 1,
    };
    let mut out = Vec::with_capacity(judged().map(size).sum::<usize>() + 128);
    if set.whole {
        write_list(&mut out, r#"{"Nodes":{"items":["#, survivors, "]}", |out, node| {
            out.extend(node.json.unwrap_or_default())
        });
    } else {
        write_list(&mut out, r#"{"NodeNames":["#, survivors, "]", |out, node| write_name(out, node.name));
    }

    for (open, unresolvable) in [(r#","FailedNodes":{"#, false), (r#","FailedAndUnresolvableNodes":{"#, true)] {
        let failed = judged().filter_map(|(node, verdict)| Some((node, verdict.as_deref()?)));
        // Most nodes share a reason, so the last one is copied instead of escaped again.
        let mut last: Option<(&Denial, std::ops::Range<usize>)> = None;
        let failed = failed.filter(|(_, denial)| denial.is_unresolvable() == unresolvable);
        write_list(&mut out, open, failed, "}", |out, (node, denial)| {
            write_name(out, node.name);
            out.push(b':');
            match &last {
                Some((written, range)) if std::ptr::eq(*written, denial) => out.extend_from_within(range.clone()),
                _ => {
                    let start = out.len();
                    write_json(out, &denial.reason);
                    last = Some((denial, start..out.len()));
                }
            }
        });
    }
    out.push(b'}');
    out
}

/// Maps scores onto 0 to 10 so that only the best get 10.
fn priorities(nodes: &[NodeRef], scores: &[f32]) -> Vec<u8> {
    let best = scores.iter().copied().fold(0.0, f32::max);
    let mut out = Vec::with_capacity(nodes.len() * 48);
    write_list(&mut out, "[", nodes.iter().zip(scores), "]", |out, (node, &score)| {
        let points = match score {
            _ if best <= 0.0 => 0,
            _ if score >= best => TOP_SCORE,
            _ => ((f32::from(TOP_SCORE) * score / best) as u8).min(TOP_SCORE - 1),
        };
        out.extend_from_slice(br#"{"Host":"#);
        write_name(out, node.name);
        out.extend_from_slice(br#","Score":"#);
        write_json(out, &points);
        out.push(b'}');
    });
    out
}

async fn preempt(call: &Call<'_>, proposed: VictimSets<'_>) -> Vec<u8> {
    let evictor = Evictor::All { may_substitute: true };
    let allowed = allowed_victims(call, Verb::Preempt, proposed.evictions.clone(), evictor).await;
    let violations: foldhash::HashMap<&str, i64> = proposed.budget_violations.into_iter().collect();
    let mut nodes = Map::new();
    // The scheduler treats a node with no victims as an error.
    for eviction in allowed.unwrap_or(proposed.evictions).into_iter().filter(|eviction| !eviction.victims.is_empty()) {
        let pods: Vec<_> = eviction.victims.iter().map(|victim| json!({"UID": victim.uid})).collect();
        nodes.insert(
            eviction.node.into(),
            json!({"Pods": pods, "NumPDBViolations": violations.get(eviction.node).unwrap_or(&0)}),
        );
    }
    to_json(&json!({"NodeNameToMetaVictims": nodes}))
}
