//! Volcano's extender verbs. Every answer is sent with HTTP 200: on any other status Volcano
//! crashes (prioritize), binds anyway (bindTask) or prints its URL, credential included.

use std::sync::Arc;

use bytes::Bytes;
use extenders::{
    ledger::{Evictor, SessionTask},
    objects::{Pod, PodFacts},
};
use gateway_config::{Protocol, Verb};
use serde_json::json;

use super::{
    codes::{ERROR, UNRESOLVABLE, UNSCHEDULABLE},
    request::{JobRequest, Task, TaskRequest},
};
use crate::{
    cluster::PodRef,
    protocol::{bodies::read_pod, service::SchedulerService},
    scheduling::{
        self, Call, CommitRoute, Eviction, Job, Outlook, Victim, Vote, align_with_session, allowed_victims, filter,
        open_to_eviction, score, vote_of_all, vote_on_job,
    },
    support::{
        json::{to_json, write_json, write_list, write_name},
        skim::{JsonError, Result, Skim},
    },
};

pub async fn answer_volcano(service: &SchedulerService, verb: Verb, body: &Bytes) -> Result<Vec<u8>> {
    match verb {
        Verb::JobEnqueueable | Verb::JobEnqueued | Verb::JobReady => answer_job(service, verb, body).await,
        Verb::QueueOverused | Verb::OnSessionOpen | Verb::OnSessionClose => {
            Skim::document(body, |_, _| Ok(()))?;
            Ok(vote_answer(verb, &vote_of_all(&service.scheduling.settings.current(), verb, body).await))
        }
        _ => answer_task(service, verb, body).await,
    }
}

/// The safest answer that every release can take when a call cannot be served.
pub fn volcano_failure(verb: Option<Verb>, why: &str, body: &[u8]) -> Vec<u8> {
    match verb {
        Some(Verb::Predicate) => {
            let mentions = |key: &[u8]| memchr::memmem::find(body, key).is_some();
            rejection(mentions(b"\"TaskRole\"") || !mentions(b"\"Resreq\""), ERROR, why)
        }
        // Volcano crashes on `errorMessage` here, and ignores keys that it does not know.
        Some(Verb::Prioritize) => to_json(&json!({"nodeScore": {}, "reason": why})),
        Some(verb) => vote_answer(verb, &Vote::Reject(why.into())),
        None => to_json(&json!({"nodeScore": {}, "status": why, "code": ERROR})),
    }
}

async fn answer_task(service: &SchedulerService, verb: Verb, body: &Bytes) -> Result<Vec<u8>> {
    let request = TaskRequest::read(body)?;
    let TaskRequest { task, nodes, .. } = &request;
    let pod = Arc::new(read_pod(task.pod)?);
    let call = Call::new(&service.scheduling, Protocol::Volcano, pod, task.pod, nodes).with_original(body);
    service.scheduling.volcano.note(task.has_role && !task.has_pod_volumes);

    Ok(match verb {
        Verb::Predicate => predicate(&call, &request).await?,
        Verb::Prioritize => {
            let scores = score(&call).await;
            let mut out = Vec::new();
            write_list(&mut out, r#"{"nodeScore":{"#, nodes.iter().zip(scores), "}}", |out, (node, score)| {
                write_name(out, node.name);
                out.push(b':');
                write_json(out, &score);
            });
            out
        }
        Verb::Preemptable | Verb::Reclaimable => victims(&call, verb, &request).await,
        _ if task.node_name.is_empty() => return Err(JsonError::Missing("the task's NodeName")),
        Verb::BindTask => {
            service.introduce(&call.applicant.pod, task.pod);
            let route = CommitRoute::BindTask { original: body.clone(), copy: call.applicant.pod.clone() };
            match service.bind(PodRef::of(&call.applicant.pod), task.node_name, route).await {
                Ok(()) => b"{}".into(),
                Err(error) => volcano_failure(Some(verb), &error, body),
            }
        }
        _ => vote_answer(verb, &scheduling::session_event(&call, verb, task.node_name, task.status.in_session()).await),
    })
}

async fn predicate(call: &Call<'_>, request: &TaskRequest<'_>) -> Result<Vec<u8>> {
    let [node] = call.nodes else { return Err(JsonError::Missing("the node")) };
    let tasks: Vec<(&str, SessionTask)> = request.unsettled.iter().map(|(task, state)| (task.uid, *state)).collect();
    align_with_session(call, node.name, &tasks, |at| read_pod(request.unsettled[at].0.pod).ok());
    Ok(match filter(call).await.pop().flatten() {
        None => b"{}".into(),
        Some(denial) => {
            // Only an unschedulable node stays a candidate for eviction, which cannot mend a failure.
            let code = match denial.outlook {
                Outlook::Full => UNSCHEDULABLE,
                Outlook::Never => UNRESOLVABLE,
                Outlook::Failed | Outlook::Outage => ERROR,
            };
            rejection(request.task.has_role, code, &denial.reason)
        }
    })
}

/// 1.10 and later read `status` as text, 1.8 and 1.9 as a list, and 1.7 reads `errorMessage`.
fn rejection(status_is_text: bool, code: i64, why: &str) -> Vec<u8> {
    to_json(&if status_is_text {
        json!({"status": why, "code": code, "errorMessage": why})
    } else {
        json!({"status": [{"Code": code, "Reason": why}], "errorMessage": why})
    })
}

async fn victims(call: &Call<'_>, verb: Verb, request: &TaskRequest<'_>) -> Vec<u8> {
    let pods: Vec<Pod> = request.evictees.iter().map(|evictee| read_pod(evictee.pod).unwrap_or_default()).collect();
    let open = request.evictees.iter().zip(open_to_eviction(call, verb, &pods));
    let candidates: Vec<&Task> = open.filter_map(|(evictee, is_open)| is_open.then_some(evictee)).collect();
    // Volcano sends the evictees of one node in each call, but the protocol does not promise that.
    let mut evictions: Vec<Eviction> = Vec::new();
    for evictee in &request.evictees {
        if evictions.iter().all(|eviction| eviction.node != evictee.node_name) {
            evictions.push(Eviction { node: evictee.node_name, victims: Vec::new() });
        }
    }
    for eviction in &mut evictions {
        let on_node = candidates.iter().filter(|evictee| evictee.node_name == eviction.node);
        eviction.victims =
            on_node.map(|evictee| Victim { uid: evictee.uid.into(), pod_json: Some(evictee.pod) }).collect();
    }
    let allowed = allowed_victims(call, verb, evictions, Evictor::UntilTotalsFit).await;
    let is_allowed = |evictee: &&Task| match &allowed {
        Some(allowed) => allowed.iter().flat_map(|it| &it.victims).any(|victim| &*victim.uid == evictee.uid),
        // PR 2683 goes by the list even when the status abstains.
        None => !request.task.has_role,
    };
    let open = if allowed.is_some() { r#"{"status":1,"victims":["# } else { r#"{"status":0,"victims":["# };
    let mut out = Vec::new();
    // Volcano may evict the objects that it decodes from us, so they go back untouched.
    write_list(&mut out, open, request.evictees.iter().filter(is_allowed), "]}", |out, evictee| {
        out.extend_from_slice(evictee.json)
    });
    out
}

async fn answer_job(service: &SchedulerService, verb: Verb, body: &Bytes) -> Result<Vec<u8>> {
    let request = JobRequest::read(body)?;
    let members = request.pods.iter().map(|pod| Ok(Arc::new(PodFacts::of(&read_pod(pod)?))));
    let job = Job {
        min_member: request.min_available.max(0) as usize,
        members: members.collect::<Result<_>>()?,
        min_resources: request.min_resources,
    };
    Ok(vote_answer(verb, &vote_on_job(&service.scheduling.settings.current(), verb, &job, body).await))
}

fn vote_answer(verb: Verb, vote: &Vote) -> Vec<u8> {
    let (number, objection) = match vote {
        Vote::Permit => (1, None),
        Vote::Abstain => (0, None),
        Vote::Reject(why) => (-1, Some(why)),
    };
    let mut answer = match verb {
        Verb::JobEnqueueable | Verb::Preemptable | Verb::Reclaimable => json!({"status": number}),
        Verb::JobReady => json!({"status": objection.is_none()}),
        Verb::QueueOverused => json!({"overused": objection.is_some()}),
        _ => json!({}),
    };
    if let Some(why) = objection {
        answer["errorMessage"] = json!(why);
    }
    to_json(&answer)
}
