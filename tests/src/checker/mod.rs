//! Judges every state that the cluster passes through, from the API server alone.
//!
//! It shares no code with the gateway, so that one mistake cannot hide in both.

mod request;
mod rules;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use parking_lot::Mutex;
use serde_json::{Value, json};
use tokio::task::JoinSet;

use crate::api::{ALL_PODS, Api, ApiResult, DEVICES, PODS, items, name, text};
use crate::objects::pod;
use crate::pace;
use crate::pods::{node_of, pod_path};
use crate::wait::eventually;

const GONE: u16 = 410;

#[derive(Default)]
struct Findings {
    /// Everything up to this revision of the store has been judged.
    revision: u64,
    violations: BTreeSet<String>,
}

pub struct Checker {
    api: Api,
    findings: Arc<Mutex<Findings>>,
    _task: JoinSet<()>,
}

impl Checker {
    pub async fn start(api: &Api) -> Self {
        Self::since(api, revision_of(&api.get(&format!("{PODS}?limit=1")).await))
    }

    /// Judges the state at `revision` and every later one.
    pub fn since(api: &Api, revision: u64) -> Self {
        let findings = Arc::<Mutex<Findings>>::default();
        let follower =
            Follower { api: api.clone(), findings: findings.clone(), nodes: HashMap::new(), devices: HashMap::new() };
        let mut task = JoinSet::new();
        task.spawn(follower.run(revision));
        Self { api: api.clone(), findings, _task: task }
    }

    /// Every violation up to now, however briefly it lasted.
    pub async fn violations(&self) -> Vec<String> {
        // A watch is ordered, so seeing this pod means having seen all that came before it.
        let sentinel = pod(format!("sentinel-{:x}", rand::random::<u32>()));
        let sentinel = self.api.create(sentinel.with(json!({"spec": {"schedulerName": "nobody"}}))).await;
        self.api.delete(&pod_path(name(&sentinel))).await;
        eventually("the checker catches up", async || self.findings.lock().revision >= revision_of(&sentinel)).await;
        self.findings.lock().violations.iter().cloned().collect()
    }

    pub async fn assert_clean(&self) {
        let violations = self.violations().await;
        assert!(violations.is_empty(), "{violations:#?}");
    }
}

pub fn revision_of(object: &Value) -> u64 {
    text(&object["metadata"]["resourceVersion"]).parse().expect("etcd's revisions are numbers")
}

struct Follower {
    api: Api,
    findings: Arc<Mutex<Findings>>,
    /// The bound pods of each node, by UID.
    nodes: HashMap<String, HashMap<String, Value>>,
    devices: HashMap<String, Value>,
}

impl Follower {
    async fn run(mut self, first: u64) {
        let mut snapshot = Some(first);
        loop {
            let step = match snapshot {
                Some(revision) => self.judge_snapshot(revision).await.map(|()| None),
                None => self.follow().await,
            };
            match step {
                Ok(next) => snapshot = next,
                Err(error) => {
                    assert_ne!(error.code, GONE, "the checker cannot read the store's history: {error}");
                    pace::between_rounds(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// Follows a watch to its end. A restarted API server cannot replay what came before it, but etcd still can,
    /// so in that case this returns the next revision, to be read as a snapshot.
    async fn follow(&mut self) -> ApiResult<Option<u64>> {
        let revision = self.findings.lock().revision;
        let mut watch = self.api.watch(ALL_PODS, &revision.to_string()).await?;
        while let Some(event) = watch.next().await {
            let pod = &event["object"];
            if event["type"] == "ERROR" {
                return Ok((pod["code"] == GONE).then(|| self.findings.lock().revision + 1));
            }
            if let Some(node) = node_of(pod) {
                if event["type"] == "DELETED" {
                    self.nodes.entry(node.to_owned()).or_default().remove(text(&pod["metadata"]["uid"]));
                } else {
                    self.insert(node, pod);
                    self.judge(node).await?;
                }
            }
            self.findings.lock().revision = revision_of(pod);
        }
        Ok(None)
    }

    async fn judge_snapshot(&mut self, revision: u64) -> ApiResult<()> {
        let path = format!("{ALL_PODS}?resourceVersion={revision}&resourceVersionMatch=Exact");
        let list = self.api.try_get(&path).await?;
        self.nodes.clear();
        for pod in items(&list["items"]) {
            if let Some(node) = node_of(pod) {
                self.insert(node, pod);
            }
        }
        for node in self.nodes.keys().cloned().collect::<Vec<_>>() {
            self.judge(&node).await?;
        }
        self.findings.lock().revision = revision;
        Ok(())
    }

    fn insert(&mut self, node: &str, pod: &Value) {
        self.nodes.entry(node.to_owned()).or_default().insert(text(&pod["metadata"]["uid"]).to_owned(), pod.clone());
    }

    async fn judge(&mut self, node: &str) -> ApiResult<()> {
        let pods: Vec<_> = self.nodes[node].values().collect();
        if self.devices.get(node).is_some_and(|device| rules::violations(node, device, &pods).is_empty()) {
            return Ok(());
        }
        // The Device is read at first need, and again before any blame in case it has changed.
        let device = match self.api.try_get(&format!("{DEVICES}/{node}")).await {
            Err(error) if error.code == 404 => Value::Null,
            other => other?,
        };
        self.findings.lock().violations.extend(rules::violations(node, &device, &pods));
        self.devices.insert(node.to_owned(), device);
        Ok(())
    }
}
