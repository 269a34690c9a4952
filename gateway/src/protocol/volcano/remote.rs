//! A remote that speaks Volcano's dialect, to a caller of either.

use std::{error::Error, sync::Arc};

use bytes::Bytes;
use extenders::objects::{Pod, PodFacts};
use foldhash::HashMap;
use futures::{FutureExt, StreamExt, TryStreamExt, future::BoxFuture, stream};
use gateway_config::{Protocol, Verb};
use serde::{Deserialize, Deserializer, de::Error as _};
use serde_json::{Value, value::RawValue};
use tokio::time::Instant;

use super::codes::UNRESOLVABLE;
use crate::{
    protocol::{
        client::{Client, quote},
        scores::bounded,
        stand_ins,
        task_status::TaskStatus,
    },
    scheduling::{Answer, Eviction, Failure, NodeRef, Outlook, Question, Remote, Scores, Verdict, Vote},
    support::json::{envelope, write_list},
};

/// Calls under way at once when kube-scheduler's one call becomes one for each node.
const PARALLEL_CALLS: usize = 16;
const MAX_STATUS: usize = 64 << 10;

pub struct VolcanoRemote {
    pub client: Client,
    pub weight: u32,
}

/// Every verb's answer in one. A Go struct with no JSON tags writes its keys in capitals.
#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Reply {
    #[serde(alias = "Status", deserialize_with = "short_value")]
    status: Value,
    #[serde(alias = "Code")]
    code: Option<i64>,
    #[serde(alias = "ErrorMessage")]
    error_message: Option<String>,
    #[serde(alias = "NodeScore")]
    node_score: Option<HashMap<String, f64>>,
    #[serde(alias = "Victims")]
    victims: Option<Vec<NamedTask>>,
    #[serde(alias = "Overused")]
    overused: Option<bool>,
}

#[derive(Deserialize)]
struct NamedTask {
    #[serde(rename = "UID", alias = "uid")]
    uid: Arc<str>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct ListedStatus {
    #[serde(alias = "Code")]
    code: i64,
    #[serde(alias = "Reason")]
    reason: String,
}

/// A `Value` can take thirty times the memory of its JSON.
fn short_value<'de, D: Deserializer<'de>>(from: D) -> Result<Value, D::Error> {
    let json = <&RawValue>::deserialize(from)?.get();
    if json.len() > MAX_STATUS && !json.starts_with('"') {
        return Err(D::Error::custom(format_args!("its status is longer than {MAX_STATUS} bytes")));
    }
    serde_json::from_str(json).map_err(D::Error::custom)
}

impl Reply {
    fn read(body: &[u8]) -> Result<Self, Box<dyn Error>> {
        Ok(serde_json::from_slice(body)?)
    }

    fn error(&self) -> Option<&str> {
        self.error_message.as_deref().filter(|message| !message.is_empty())
    }

    /// The code and reason of a refusing predicate, in any release's form.
    fn objection(&self) -> Result<Option<(i64, String)>, Box<dyn Error>> {
        let stated = match &self.status {
            Value::Null => None,
            Value::String(why) => (!why.is_empty()).then(|| (self.code.unwrap_or(0), why.clone())),
            listed => {
                let statuses = Vec::<Option<ListedStatus>>::deserialize(listed)?;
                let refusals = statuses.into_iter().flatten().filter(|status| status.code != 0);
                refusals.min_by_key(|status| status.code != UNRESOLVABLE).map(|status| (status.code, status.reason))
            }
        };
        Ok(stated.or_else(|| self.error().map(|why| (self.code.unwrap_or(0), why.into()))))
    }

    fn vote(&self, verb: Verb) -> Vote {
        let reject = |why: &str| Vote::Reject(quote(self.error().unwrap_or(why)));
        match (verb, self.status.as_i64().unwrap_or(0)) {
            (Verb::JobReady, _) if self.status != true => reject("the job is not ready"),
            (Verb::QueueOverused, _) if self.overused == Some(true) => reject("the queue is overused"),
            (Verb::JobEnqueueable, ..=-1) => reject("the job may not be enqueued"),
            (Verb::JobEnqueueable, 1..) => Vote::Permit,
            (Verb::AllocateFunc | Verb::DeallocateFunc | Verb::BindTask, _) if self.error().is_some() => reject(""),
            _ => Vote::Abstain,
        }
    }
}

impl VolcanoRemote {
    async fn predicate(&self, question: &Question<'_>, task: &[u8], node: &NodeRef<'_>) -> Verdict {
        let translated = || envelope(&[("task", task), ("node", &stand_ins::node_info(&question.ledger.read(), node))]);
        let body = || question.original_in(Protocol::Volcano).unwrap_or_else(translated);
        match self.client.call(Verb::Predicate, question.deadline, body, |body| Reply::read(body)?.objection()).await {
            Ok(objection) => objection.flatten().map(|(code, why)| {
                self.client.refusal(if code == UNRESOLVABLE { Outlook::Never } else { Outlook::Full }, &why)
            }),
            Err(failure) => Some(failure),
        }
    }

    /// None when it abstains.
    async fn allowed(
        &self,
        question: &Question<'_>,
        verb: Verb,
        body: impl FnOnce() -> Bytes,
    ) -> Result<Option<Vec<Arc<str>>>, Failure> {
        let reply = self.client.call(verb, question.deadline, body, Reply::read).await?;
        let vote = reply.filter(|reply| reply.status.as_i64().is_some_and(|status| status != 0));
        Ok(vote.map(|reply| reply.victims.into_iter().flatten().map(|task| task.uid).collect()))
    }

    /// Whether it voted, and whom it allows to be evicted from one node.
    async fn allowed_on(
        &self,
        question: &Question<'_>,
        eviction: &Eviction<'_>,
    ) -> Result<(bool, Vec<Arc<str>>), Failure> {
        let body = || {
            let ledger = question.ledger.read();
            let mut evictees = Vec::new();
            write_list(&mut evictees, "[", &eviction.victims, "]", |out, victim| {
                let pod = stand_ins::victim_pod(&ledger, victim, eviction.node);
                let facts = PodFacts::of(&serde_json::from_slice::<Pod>(&pod).unwrap_or_default());
                out.extend(stand_ins::task_info(&facts, &pod, eviction.node, TaskStatus::RUNNING));
            });
            envelope(&[("evictor", &task(question, "", TaskStatus::PENDING)), ("evictees", &evictees)])
        };
        let allowed = self.allowed(question, Verb::Preemptable, body).await?;
        Ok((
            allowed.is_some(),
            allowed.unwrap_or_else(|| eviction.victims.iter().map(|victim| victim.uid.clone()).collect()),
        ))
    }

    async fn tell(&self, question: &Question<'_>, verb: Verb, status: TaskStatus) -> Result<(), Failure> {
        let node = question.nodes.first().map_or("", |node| node.name);
        let body = question
            .original_in(Protocol::Volcano)
            .unwrap_or_else(|| envelope(&[("task", &task(question, node, status))]));
        match self.vote(verb, body, question.deadline).await? {
            Vote::Reject(why) => Err(self.client.refusal(Outlook::Full, &why)),
            _ => Ok(()),
        }
    }
}

impl Remote for VolcanoRemote {
    fn filter<'a>(&'a self, question: &'a Question<'a>) -> BoxFuture<'a, Vec<Verdict>> {
        async move {
            let is_translated = question.original_in(Protocol::Volcano).is_none();
            let task = if is_translated { task(question, "", TaskStatus::PENDING) } else { Vec::new() };
            let calls =
                stream::iter(0..question.nodes.len()).map(|at| self.predicate(question, &task, &question.nodes[at]));
            calls.buffered(PARALLEL_CALLS).collect().await
        }
        .boxed()
    }

    fn score<'a>(&'a self, question: &'a Question<'a>) -> Answer<'a, Option<Scores>> {
        let translated = || {
            let ledger = question.ledger.read();
            let mut nodes = Vec::new();
            write_list(&mut nodes, "[", question.nodes, "]", |out, node| {
                out.extend(stand_ins::node_info(&ledger, node))
            });
            envelope(&[("task", &task(question, "", TaskStatus::PENDING)), ("nodes", &nodes)])
        };
        let read = |body: &[u8]| {
            let reply = Reply::read(body)?;
            if let Some(error) = reply.error() {
                return Err(error.into());
            }
            let scores = reply.node_score.ok_or("it has no nodeScore")?;
            let values = bounded(question.nodes.iter().map(|node| scores.get(node.name).copied().unwrap_or(0.0)));
            Ok(Scores { weight: self.weight, values })
        };
        self.client
            .call(
                Verb::Prioritize,
                question.deadline,
                move || question.original_in(Protocol::Volcano).unwrap_or_else(translated),
                read,
            )
            .boxed()
    }

    fn victims<'a>(
        &'a self,
        question: &'a Question<'a>,
        verb: Verb,
        proposed: &'a [Eviction<'a>],
    ) -> Answer<'a, Option<Vec<Arc<str>>>> {
        async move {
            if let Some(original) = question.original_in(Protocol::Volcano) {
                return self.allowed(question, verb, || original).await;
            }
            let calls = stream::iter(0..proposed.len()).map(|at| self.allowed_on(question, &proposed[at]));
            let answers: Vec<_> = calls.buffered(PARALLEL_CALLS).try_collect().await?;
            let voted = answers.iter().any(|(voted, _)| *voted);
            Ok(voted.then(|| answers.into_iter().flat_map(|(_, allowed)| allowed).collect()))
        }
        .boxed()
    }

    fn vote(&self, verb: Verb, body: Bytes, deadline: Option<Instant>) -> Answer<'_, Vote> {
        let read = move |body: &[u8]| match verb {
            // Volcano reads no answer to these, so remotes often send none.
            Verb::OnSessionOpen | Verb::OnSessionClose | Verb::JobEnqueued => Ok(Vote::Abstain),
            _ => Ok(Reply::read(body)?.vote(verb)),
        };
        async move { Ok(self.client.call(verb, deadline, || body, read).await?.unwrap_or(Vote::Abstain)) }.boxed()
    }

    fn reserve<'a>(&'a self, question: &'a Question<'a>) -> Answer<'a, ()> {
        self.tell(question, Verb::BindTask, TaskStatus::ALLOCATED).boxed()
    }

    fn unreserve<'a>(&'a self, question: &'a Question<'a>) -> Answer<'a, ()> {
        self.tell(question, Verb::DeallocateFunc, TaskStatus::PENDING).boxed()
    }
}

fn task(question: &Question, node: &str, status: TaskStatus) -> Vec<u8> {
    stand_ins::task_info(&question.applicant.facts, question.pod_json, node, status)
}
