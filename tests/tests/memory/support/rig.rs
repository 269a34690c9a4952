//! `serve --cluster` as a child process.

use std::collections::BTreeMap;
use std::fs;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use harness::api::http_client;
use harness::caller::Caller;
use harness::ports::free_address;
use harness::process::Process;
use tempfile::TempDir;

use harness::prelude::*;

use super::decode::{self, Answer, Release};
use super::values::*;
use super::volcano::*;
use harness::caller::task;

pub struct Rig {
    pub process: Process,
    pub caller: Caller,
    pub address: SocketAddr,
    pub config: PathBuf,
    pub client: reqwest::Client,
    token: Option<String>,
    _folder: TempDir,
}

impl Rig {
    pub async fn start(settings: Value, objects: Vec<Value>) -> Self {
        let write = |config: &Path| fs::write(config, settings.to_string()).unwrap();
        Self::start_with(write, settings["auth"]["token"].as_str(), objects).await
    }

    /// `write_config` is given the path at which the gateway will look for its config.
    pub async fn start_with(write_config: impl FnOnce(&Path), token: Option<&str>, objects: Vec<Value>) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let (config, manifests) = (folder.path().join("gateway.yaml"), folder.path().join("cluster.json"));
        write_config(&config);
        fs::write(&manifests, json!({"apiVersion": "v1", "kind": "List", "items": objects}).to_string()).unwrap();

        let address = free_address();
        let mut command = harness::gateway::command();
        command.args(["serve", "--listen", &address.to_string()]).env("RUST_LOG", "extender_gateway=debug");
        command.arg("--config").arg(&config).arg("--cluster").arg(manifests);
        let mut process = Process::spawn(&mut command, folder.path().join("gateway.log"));
        let caller = Caller::new(format!("http://{address}"), token);
        eventually("the gateway is ready", async || {
            process.assert_running();
            caller.get("/readyz").await
        })
        .await;
        let client = http_client().timeout(harness::wait::DEADLINE).build().unwrap();
        Self { process, caller, address, config, client, token: token.map(String::from), _folder: folder }
    }

    pub fn url(&self, path: &str) -> String {
        format!("http://{}/{path}", self.address)
    }

    /// Posts to a scheduler's verb, such as `kube/filter`, which must answer 200 whatever it is sent.
    pub async fn send(&self, path: &str, body: impl Into<Bytes>) -> Bytes {
        let mut request = self.client.post(self.url(path)).body(body.into());
        if let Some(token) = &self.token {
            request = request.bearer_auth(token);
        }
        let response = request.send().await.unwrap_or_else(|error| panic!("{path}: {error:?}"));
        assert_eq!(response.status(), 200, "{path}");
        response.bytes().await.unwrap()
    }

    /// The answer as `release` understands it.
    pub async fn ask_as(&self, release: Release, verb: &str, body: impl Into<Bytes>) -> Answer {
        let answer = self.send(&release.path(verb), body).await;
        let decoded = release.decode(verb, &answer);
        decoded.unwrap_or_else(|why| panic!("{release:?} {verb}: {why}: {:.600}", String::from_utf8_lossy(&answer)))
    }

    pub async fn kube(&self, verb: &str, body: Value) -> Answer {
        self.ask_as(Release::Kube, verb, body.to_string()).await
    }

    pub async fn filter(&self, pod: &Value, nodes: &[&str]) -> decode::Filtered {
        self.kube("filter", json!({"Pod": pod, "NodeNames": nodes})).await.filtered()
    }

    pub async fn kube_scores(&self, pod: &Value, nodes: &[&str]) -> Vec<f64> {
        self.kube("prioritize", json!({"Pod": pod, "NodeNames": nodes})).await.scores_of(nodes)
    }

    pub async fn bind(&self, pod: &Value, node: &str) -> Result<(), String> {
        self.caller.bind(pod, node).await
    }

    /// Commits through `bindTask` or `bind`.
    pub async fn commit(&self, door: &str, pod: &Value, node: &str) -> Result<(), String> {
        if door == "bind" { self.bind(pod, node).await } else { self.notify(door, pod, node, PLACED).await }
    }

    pub async fn get(&self, path: &str) -> Value {
        serde_json::from_str(&self.caller.get(path).await.unwrap()).unwrap()
    }

    /// Every node's report, once it is checked that no device is over capacity.
    pub async fn ledger(&self) -> Value {
        let nodes = self.get("/api/nodes").await;
        for device in items(&nodes).iter().flat_map(|node| items(&node["pool"]["devices"])) {
            for (dimension, total) in device["total"].as_object().unwrap() {
                assert!(
                    device["used"][dimension].as_i64().unwrap() <= total.as_i64().unwrap(),
                    "over capacity: {device}"
                );
            }
            assert!(device["vfsUsed"].as_u64().unwrap() <= device["vfsTotal"].as_u64().unwrap(), "{device}");
        }
        nodes
    }

    /// The GiB that committed pods use on each card of the node.
    pub async fn gib_used(&self, node: &str) -> Vec<i64> {
        let ledger = self.ledger().await;
        let report = items(&ledger).iter().find(|report| report["name"] == node).expect("the node");
        let cards = items(&report["pool"]["devices"]).iter().filter(|device| device["kind"] == "gpu");
        cards.map(|card| card["used"]["memory"].as_i64().unwrap() / GIB).collect()
    }

    /// The claim of each pod that holds a device, even tentatively, by pod name.
    pub async fn claims(&self) -> BTreeMap<String, Value> {
        let ledger = self.ledger().await;
        let claims = items(&ledger).iter().flat_map(|node| items(&node["pods"]));
        claims.map(|claim| (text(&claim["pod"]).trim_start_matches("default/").to_owned(), claim.clone())).collect()
    }

    pub async fn holders(&self) -> Vec<String> {
        self.claims().await.into_keys().collect()
    }

    /// The sum of the samples whose line contains each of `words`.
    pub async fn metric(&self, words: &[&str]) -> f64 {
        let page = self.caller.get("/metrics").await.unwrap();
        let lines = page.lines().filter(|line| !line.starts_with('#') && words.iter().all(|word| line.contains(word)));
        lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap()).sum()
    }
}

impl Rig {
    pub async fn volcano(&self, verb: &str, body: Value) -> Answer {
        self.ask_as(Release::Volcano1_10, verb, body.to_string()).await
    }

    pub async fn predicate(&self, pod: &Value, node: &str, tasks: &[(&Value, u32)]) -> Answer {
        self.volcano("predicate", json!({"task": task(pod, "", PENDING), "node": node_info(node, tasks)})).await
    }

    pub async fn volcano_scores(&self, pod: &Value, nodes: &[&str]) -> Vec<f64> {
        let infos: Vec<_> = nodes.iter().map(|node| node_info(node, &[])).collect();
        self.volcano("prioritize", json!({"task": task(pod, "", PENDING), "nodes": infos})).await.scores_of(nodes)
    }

    pub async fn notify(&self, verb: &str, pod: &Value, node: &str, status: u32) -> Result<(), String> {
        self.caller.notify(verb, pod, node, status).await
    }
}
