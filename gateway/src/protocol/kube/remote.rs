//! A remote that speaks kube-scheduler's dialect, to a caller of either.

use std::{error::Error, sync::Arc, time::Duration};

use bytes::Bytes;
use extenders::objects::Text;
use foldhash::HashMap;
use futures::{FutureExt, future::BoxFuture};
use gateway_config::{Protocol, Verb};
use parking_lot::Mutex;
use serde::Deserialize;
use serde_json::json;
use tokio::{sync::OnceCell, time::Instant};

use super::request::{NodeSet, VictimSets};
use crate::{
    protocol::{client::Client, scores::bounded, stand_ins},
    scheduling::{Answer, Eviction, Failure, NodeRef, Outlook, Question, Remote, Scores, Verdict},
    support::{
        json::{envelope, to_json, write_json, write_list},
        skim::Skim,
    },
};

/// A pause this long ends one of Volcano's scans of the nodes; its next session is a second away.
const SCAN_GAP: Duration = Duration::from_millis(500);
const SCAN_LIMIT: Duration = Duration::from_secs(5);
/// How HAMi says that the node's last pod has not reached its device plugin yet.
const LOCK_CONTENTION: &str = "node lock contention";
const LOCK_RETRY: Duration = Duration::from_millis(200);

pub struct KubeRemote {
    client: Client,
    weight: u32,
    takes_names: bool,
    filter_reserves: bool,
    scans: Mutex<HashMap<Arc<str>, Scan>>,
}

/// One filter over every node, which answers all of Volcano's predicates for a pod.
struct Scan {
    started: Instant,
    used: Instant,
    verdicts: Arc<OnceCell<HashMap<Text, Verdict>>>,
}

#[derive(Deserialize)]
struct HostPriority {
    #[serde(rename = "Host", alias = "host")]
    host: Text,
    #[serde(rename = "Score", alias = "score", default)]
    score: f64,
}

impl KubeRemote {
    pub fn new(client: Client, weight: u32, remote: &gateway_config::Remote) -> Self {
        let filter_reserves = remote.filter_reserves;
        // Given whole nodes, HAMi only simulates and reserves nothing.
        Self {
            client,
            weight,
            takes_names: remote.node_cache_capable || filter_reserves,
            filter_reserves,
            scans: Mutex::default(),
        }
    }

    fn arguments(&self, question: &Question) -> Bytes {
        let sent_names = question.nodes.iter().all(|node| node.json.is_none());
        if let Some(original) = question.original_in(Protocol::Kube).filter(|_| sent_names == self.takes_names) {
            return original;
        }
        let mut nodes = Vec::new();
        if self.takes_names {
            write_list(&mut nodes, "[", question.nodes, "]", |out, node| write_json(out, node.name));
        } else {
            let ledger = question.ledger.read();
            write_list(&mut nodes, r#"{"items":["#, question.nodes, "]}", |out, node| {
                out.extend_from_slice(&stand_ins::node(&ledger, node))
            });
        }
        envelope(&[("Pod", question.pod_json), (if self.takes_names { "NodeNames" } else { "Nodes" }, &nodes)])
    }

    async fn filter_nodes(&self, question: &Question<'_>) -> Vec<Verdict> {
        let answer = self.client.call(
            Verb::Filter,
            question.deadline,
            || self.arguments(question),
            |body| self.read_verdicts(question.nodes, body),
        );
        match answer.await {
            Ok(verdicts) => verdicts.unwrap_or_else(|| vec![None; question.nodes.len()]),
            Err(failure) => vec![Some(failure); question.nodes.len()],
        }
    }

    /// Only the list of survivors passes a node: HAMi leaves the losers out of `FailedNodes`.
    fn read_verdicts(&self, nodes: &[NodeRef], body: &[u8]) -> Result<Vec<Verdict>, Box<dyn Error>> {
        let (mut survivors, mut error) = (NodeSet::default(), String::new());
        let (mut full, mut never) = (HashMap::<Text, String>::default(), HashMap::<Text, String>::default());
        Skim::document(body, |key, value| {
            match () {
                () if key.is("Error") => error = value.read()?,
                () if key.is("FailedNodes") => full = value.read()?,
                () if key.is("FailedAndUnresolvableNodes") => never = value.read()?,
                () => survivors.read_member(key, value)?,
            }
            Ok(())
        })?;
        if !error.is_empty() {
            return Err(error.into());
        }
        let survivors: foldhash::HashSet<&str> = survivors.nodes.iter().map(|node| node.name).collect();
        let mut denials = HashMap::default();
        let verdict = |node: &NodeRef| {
            let is_final = never.contains_key(node.name);
            let why =
                never.get(node.name).or_else(|| full.get(node.name)).map_or("did not choose this node", String::as_str);
            let outlook = if is_final { Outlook::Never } else { Outlook::Full };
            let is_refused = is_final || !survivors.contains(node.name);
            is_refused.then(|| {
                Arc::clone(denials.entry((is_final, why)).or_insert_with(|| self.client.refusal(outlook, why)))
            })
        };
        Ok(nodes.iter().map(verdict).collect())
    }

    /// None for a node that we do not know, which no batch covers.
    async fn predicate(&self, question: &Question<'_>, node: &str) -> Option<Verdict> {
        let verdicts = self.scan_for(question.uid());
        let scan = || async {
            let names: Vec<Text> = question.ledger.read().node_names().cloned().collect();
            if !names.iter().any(|name| name == node) {
                return Err(());
            }
            let nodes: Vec<NodeRef> = names.iter().map(|name| NodeRef { name, json: None }).collect();
            let verdicts = self.filter_nodes(&Question { nodes: &nodes, ..question.clone() }).await;
            Ok(names.into_iter().zip(verdicts).collect())
        };
        let verdict = verdicts.get_or_try_init(scan).await.ok()?.get(node).cloned();
        // The time spent waiting for the remote is no pause in Volcano's scan.
        self.scans.lock().entry(question.uid().clone()).and_modify(|scan| scan.used = Instant::now());
        verdict
    }

    fn scan_for(&self, uid: &Arc<str>) -> Arc<OnceCell<HashMap<Text, Verdict>>> {
        let now = Instant::now();
        let mut scans = self.scans.lock();
        scans.retain(|_, scan| {
            now < scan.started + SCAN_LIMIT && (now < scan.used + SCAN_GAP || !scan.verdicts.initialized())
        });
        scans
            .entry(uid.clone())
            .or_insert_with(|| Scan { started: now, used: now, verdicts: Arc::default() })
            .verdicts
            .clone()
    }

    fn preemption_arguments(&self, question: &Question, proposed: &[Eviction]) -> Bytes {
        let sent_uids = proposed.iter().flat_map(|eviction| &eviction.victims).all(|victim| victim.pod_json.is_none());
        if let Some(original) = question.original_in(Protocol::Kube).filter(|_| sent_uids == self.takes_names) {
            return original;
        }
        let ledger = question.ledger.read();
        let mut nodes = Vec::new();
        write_list(&mut nodes, "{", proposed, "}", |out, eviction| {
            write_json(out, eviction.node);
            write_list(out, r#":{"Pods":["#, &eviction.victims, "]}", |out, victim| match self.takes_names {
                true => write_json(out, &json!({"UID": victim.uid})),
                false => out.extend_from_slice(&stand_ins::victim_pod(&ledger, victim, eviction.node)),
            });
        });
        envelope(&[
            ("Pod", question.pod_json),
            (if self.takes_names { "NodeNameToMetaVictims" } else { "NodeNameToVictims" }, &nodes),
        ])
    }

    async fn bind_once(&self, question: &Question<'_>) -> Result<(), Failure> {
        let (pod, node) = (&question.applicant.facts, question.nodes.first().map_or("", |node| node.name));
        let translated = || {
            to_json(&json!({"PodName": pod.name, "PodNamespace": pod.namespace, "PodUID": pod.uid, "Node": node}))
                .into()
        };
        let read = |body: &[u8]| {
            let mut error = String::new();
            Skim::document(
                body,
                |key, value| if key.is("Error") { value.read().map(|text| error = text) } else { Ok(()) },
            )?;
            Ok(error)
        };
        let error = self
            .client
            .call(Verb::Bind, None, || question.original_in(Protocol::Kube).unwrap_or_else(translated), read)
            .await?;
        error.filter(|error| !error.is_empty()).map_or(Ok(()), |error| Err(self.client.refusal(Outlook::Full, &error)))
    }
}

impl Remote for KubeRemote {
    fn filter<'a>(&'a self, question: &'a Question<'a>) -> BoxFuture<'a, Vec<Verdict>> {
        async move {
            if let (Protocol::Volcano, [node]) = (question.caller, question.nodes)
                && self.client.has(Verb::Filter)
                && let Some(verdict) = self.predicate(question, node.name).await
            {
                return vec![verdict];
            }
            self.filter_nodes(question).await
        }
        .boxed()
    }

    fn score<'a>(&'a self, question: &'a Question<'a>) -> Answer<'a, Option<Scores>> {
        let read = |body: &[u8]| {
            let listed: Option<Vec<HostPriority>> = serde_json::from_slice(body)?;
            let scores: HashMap<Text, f64> =
                listed.into_iter().flatten().map(|entry| (entry.host, entry.score * 10.0)).collect();
            Ok(Scores {
                weight: self.weight,
                values: bounded(question.nodes.iter().map(|node| scores.get(node.name).copied().unwrap_or(0.0))),
            })
        };
        self.client.call(Verb::Prioritize, question.deadline, || self.arguments(question), read).boxed()
    }

    fn victims<'a>(
        &'a self,
        question: &'a Question<'a>,
        _verb: Verb,
        proposed: &'a [Eviction<'a>],
    ) -> Answer<'a, Option<Vec<Arc<str>>>> {
        let read = |body: &[u8]| {
            let mut allowed = VictimSets::default();
            Skim::document(body, |key, value| allowed.read_member(key, value))?;
            Ok(allowed.evictions.into_iter().flat_map(|eviction| eviction.victims).map(|victim| victim.uid).collect())
        };
        self.client
            .call(Verb::Preempt, question.deadline, || self.preemption_arguments(question, proposed), read)
            .boxed()
    }

    /// A filter that reserves is given the one chosen node, so that it reserves there.
    fn reserve<'a>(&'a self, question: &'a Question<'a>) -> Answer<'a, ()> {
        async move {
            if !self.filter_reserves {
                return Ok(());
            }
            self.filter_nodes(&Question { original: None, ..question.clone() })
                .await
                .pop()
                .flatten()
                .map_or(Ok(()), Err)
        }
        .boxed()
    }

    fn bind<'a>(&'a self, question: &'a Question<'a>) -> Answer<'a, ()> {
        async move {
            // Half of the timeout, so that the last try still ends before the caller gives up.
            let last_try = Instant::now() + self.client.timeout / 2;
            loop {
                match self.bind_once(question).await {
                    Err(failure) if failure.reason.contains(LOCK_CONTENTION) && Instant::now() < last_try => {
                        tokio::time::sleep(LOCK_RETRY).await;
                    }
                    outcome => return outcome,
                }
            }
        }
        .boxed()
    }
}
