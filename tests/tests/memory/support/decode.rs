//! Reads answers as each scheduler's Go structs do: keys in any case, unknown keys ignored, null as the zero
//! value, and a value of the wrong type an error. An answer that would crash its caller is an error too.

use std::collections::BTreeMap;

use anyhow::{Result, bail, ensure};
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::value::RawValue;

use super::volcano::ERROR;
use harness::prelude::*;

/// Each Volcano variant stands for the releases up to the next.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Release {
    Volcano1_7,
    Volcano1_8,
    Volcano1_10,
    Kube,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Answer {
    Yes,
    /// The code is None where the caller's struct has none.
    No(Option<i64>, String),
    Scores(BTreeMap<String, f64>),
    Vote(i64),
    Flag(bool),
    /// Volcano's victims as the bytes that were sent, or None for an abstention.
    Victims(Option<Vec<String>>),
    Filtered(Filtered),
    /// UIDs and the count of budget violations, by node.
    Preempted(BTreeMap<String, (Vec<String>, i64)>),
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Filtered {
    pub passed: Vec<String>,
    /// The survivors came as whole Node objects.
    pub whole: bool,
    pub retryable: BTreeMap<String, String>,
    pub unresolvable: BTreeMap<String, String>,
}

#[derive(Default, Deserialize)]
struct Struct(BTreeMap<String, Box<RawValue>>);

impl Struct {
    fn field<T: DeserializeOwned + Default>(&self, field: &str) -> Result<T> {
        let mut value = None;
        for (_, json) in self.0.iter().filter(|(key, _)| key.eq_ignore_ascii_case(field)) {
            value = serde_json::from_str(json.get())?;
        }
        Ok(value.unwrap_or_default())
    }

    fn refusal(&self, field: &str) -> Result<Answer> {
        let why: String = self.field(field)?;
        Ok(if why.is_empty() { Answer::Yes } else { Answer::No(None, why) })
    }
}

impl Release {
    pub fn path(self, verb: &str) -> String {
        format!("{}/{verb}", if self == Self::Kube { "kube" } else { "volcano" })
    }

    pub fn decode(self, verb: &str, body: &[u8]) -> Result<Answer> {
        if (self, verb) == (Self::Kube, "prioritize") {
            return host_priorities(serde_json::from_slice(body)?);
        }
        let answer: Struct = serde_json::from_slice(body)?;
        Ok(match verb {
            "predicate" => self.predicate(&answer)?,
            "prioritize" => node_scores(&answer)?,
            "preemptable" | "reclaimable" => {
                let victims: Vec<Box<RawValue>> = answer.field("victims")?;
                let votes = answer.field::<i64>("status")? != 0;
                Answer::Victims(votes.then(|| victims.iter().map(|victim| victim.get().to_owned()).collect()))
            }
            "jobEnqueueable" => Answer::Vote(answer.field("status")?),
            "jobReady" => Answer::Flag(answer.field("status")?),
            "queueOverused" => Answer::Flag(answer.field("overused")?),
            "bindTask" | "allocateFunc" | "deallocateFunc" => answer.refusal("errorMessage")?,
            "onSessionOpen" | "onSessionClose" | "jobEnqueued" => Answer::Yes,
            "bind" => answer.refusal("Error")?,
            "filter" => filtered(&answer)?,
            "preempt" => preempted(&answer)?,
            _ => bail!("no scheduler has the verb {verb}"),
        })
    }

    fn predicate(self, answer: &Struct) -> Result<Answer> {
        match self {
            Self::Volcano1_7 => answer.refusal("errorMessage"),
            Self::Volcano1_8 => {
                for status in answer.field::<Vec<Struct>>("status")? {
                    let (code, reason) = (status.field("Code")?, status.field("Reason")?);
                    if (1..=5).contains(&code) {
                        return Ok(Answer::No(Some(code), reason));
                    }
                }
                Ok(Answer::Yes)
            }
            _ => Ok(match (answer.refusal("status")?, answer.field("code")?) {
                (Answer::No(_, why), code @ 0..=5) => Answer::No(Some(code.max(ERROR)), why),
                _ => Answer::Yes,
            }),
        }
    }
}

fn node_scores(answer: &Struct) -> Result<Answer> {
    ensure!(answer.refusal("errorMessage")? == Answer::Yes, "an errorMessage crashes Volcano");
    let Some(scores) = answer.field::<Option<BTreeMap<String, f64>>>("nodeScore")? else {
        bail!("a missing nodeScore crashes Volcano")
    };
    ensure!(scores.values().all(|score| *score >= 0.0), "negative scores can crash Volcano");
    Ok(Answer::Scores(scores))
}

fn host_priorities(entries: Vec<Struct>) -> Result<Answer> {
    let read = |entry: &Struct| {
        let score: i64 = entry.field("Score")?;
        ensure!((0..=10).contains(&score), "{score} is beyond MaxExtenderPriority");
        Ok((entry.field("Host")?, score as f64))
    };
    entries.iter().map(read).collect::<Result<_>>().map(Answer::Scores)
}

fn filtered(answer: &Struct) -> Result<Answer> {
    if let refusal @ Answer::No(..) = answer.refusal("Error")? {
        return Ok(refusal);
    }
    let nodes: Option<Struct> = answer.field("Nodes")?;
    let passed = match &nodes {
        Some(nodes) => nodes.field::<Vec<Value>>("items")?.iter().map(|node| name(node).to_owned()).collect(),
        None => answer.field("NodeNames")?,
    };
    let (retryable, unresolvable) = (answer.field("FailedNodes")?, answer.field("FailedAndUnresolvableNodes")?);
    Ok(Answer::Filtered(Filtered { passed, whole: nodes.is_some(), retryable, unresolvable }))
}

fn preempted(answer: &Struct) -> Result<Answer> {
    let read = |(node, victims): (String, Struct)| {
        let pods: Vec<Struct> = victims.field("Pods")?;
        ensure!(!pods.is_empty(), "a node with no victims fails the preemption");
        let mut uids = pods.iter().map(|pod| pod.field("UID")).collect::<Result<Vec<String>>>()?;
        uids.sort();
        Ok((node, (uids, victims.field("NumPDBViolations")?)))
    };
    let nodes: BTreeMap<String, Struct> = answer.field("NodeNameToMetaVictims")?;
    nodes.into_iter().map(read).collect::<Result<_>>().map(Answer::Preempted)
}

impl Answer {
    /// The reason of a predicate that must have refused with `code`.
    #[track_caller]
    pub fn refused(self, code: i64) -> String {
        match self {
            Self::No(given, why) if given.is_none_or(|given| given == code) => why,
            other => panic!("expected a refusal with code {code}: {other:?}"),
        }
    }

    /// The reason of a refusal with any code.
    #[track_caller]
    pub fn reason(self) -> String {
        let Self::No(_, why) = self else { panic!("expected a refusal: {self:?}") };
        why
    }

    #[track_caller]
    pub fn filtered(self) -> Filtered {
        let Self::Filtered(filtered) = self else { panic!("expected a verdict for each node: {self:?}") };
        filtered
    }

    /// A node that is left out scores 0.
    #[track_caller]
    pub fn scores_of(&self, nodes: &[&str]) -> Vec<f64> {
        let Self::Scores(scores) = self else { panic!("expected scores: {self:?}") };
        nodes.iter().map(|node| scores.get(*node).copied().unwrap_or_default()).collect()
    }

    /// The names of Volcano's victims, sorted.
    #[track_caller]
    pub fn victims(&self) -> Vec<String> {
        let Self::Victims(Some(tasks)) = self else { panic!("expected a vote on victims: {self:?}") };
        let pod_name = |task: &String| name(&serde_json::from_str::<Value>(task).unwrap()["Pod"]).to_owned();
        let mut names: Vec<_> = tasks.iter().map(pod_name).collect();
        names.sort();
        names
    }

    /// Whether it lets nothing be placed, preferred, enqueued or evicted.
    pub fn grants_nothing(&self, verb: &str) -> bool {
        match self {
            Self::Yes => matches!(verb, "onSessionOpen" | "onSessionClose" | "jobEnqueued"),
            Self::No(..) => true,
            Self::Scores(scores) => scores.values().all(|score| *score == 0.0),
            Self::Vote(vote) => *vote <= 0,
            Self::Flag(flag) => *flag == (verb == "queueOverused"),
            Self::Victims(victims) => victims.as_ref().is_some_and(Vec::is_empty),
            Self::Filtered(filtered) => filtered.passed.is_empty(),
            Self::Preempted(nodes) => nodes.is_empty(),
        }
    }
}
