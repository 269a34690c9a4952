//! A programmable remote extender that speaks both dialects and records its calls.

use std::collections::HashMap;
use std::future::pending;
use std::sync::Arc;

use parking_lot::Mutex;
use serde_json::{Value, json};

use crate::api::{Api, items, merge, name, text};
use crate::server::{Server, json_response};

#[derive(Clone, Debug, Default)]
pub enum Behaviour {
    /// Accepts every node. The `bind` verb really creates the Binding.
    #[default]
    Accept,
    /// Refuses this node, in the verb's own way, and accepts the others.
    RefuseNode(&'static str),
    /// As a filter, leaves out every other node.
    PassOnly(&'static str),
    /// Answers 500.
    Fail,
    /// Never answers.
    Hang,
    /// Never answers a call that names this node.
    HangOnNode(&'static str),
    /// Does what [`Behaviour::Accept`] does, but never answers.
    ActThenHang,
}

/// The reason given with [`Behaviour::RefuseNode`].
pub const REFUSAL: &str = "the mock says no";

#[derive(Clone, Debug)]
pub struct Call {
    pub verb: String,
    pub pod: String,
    pub nodes: Vec<String>,
}

#[derive(Default)]
struct Script {
    behaviours: HashMap<String, Behaviour>,
    calls: Vec<Call>,
}

pub struct Mock {
    server: Server,
    script: Arc<Mutex<Script>>,
}

impl Mock {
    /// `api` is the client with which it creates Bindings.
    pub async fn start(api: Api) -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let shared = script.clone();
        let server = Server::http(move |request| {
            let body: Value = serde_json::from_slice(request.body()).unwrap_or_default();
            let call = read_call(request.uri().path().trim_start_matches('/'), &body);
            let mut script = shared.lock();
            script.calls.push(call.clone());
            let (behaviour, api) = (script.behaviours.get(&call.verb).cloned().unwrap_or_default(), api.clone());
            async move {
                let refused = match behaviour {
                    Behaviour::Fail => return json_response(500, &json!({})),
                    Behaviour::PassOnly(node) => {
                        let passed = Vec::from_iter(call.nodes.iter().filter(|named| *named == node));
                        return json_response(200, &json!({"NodeNames": passed}));
                    }
                    Behaviour::Hang => pending().await,
                    Behaviour::HangOnNode(node) if call.nodes.iter().any(|named| named == node) => pending().await,
                    Behaviour::RefuseNode(node) => call.nodes.iter().any(|named| named == node).then_some(node),
                    _ => None,
                };
                let answer = answer(&api, &call, &body, refused).await;
                if matches!(behaviour, Behaviour::ActThenHang) {
                    pending::<()>().await;
                }
                json_response(200, &answer)
            }
        });
        Self { server: server.await, script }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    pub fn set(&self, verb: &str, behaviour: Behaviour) {
        self.script.lock().behaviours.insert(verb.to_owned(), behaviour);
    }

    pub fn calls(&self, verb: &str) -> Vec<Call> {
        self.script.lock().calls.iter().filter(|call| call.verb == verb).cloned().collect()
    }

    /// The pod of each call of `verb`, sorted.
    pub fn pods(&self, verb: &str) -> Vec<String> {
        let mut pods: Vec<_> = self.calls(verb).into_iter().map(|call| call.pod).collect();
        pods.sort();
        pods
    }

    /// Its entry in the gateway's config as a kube-dialect binder of `resource`, with `overrides` merged in.
    pub fn kube_entry(&self, resource: &str, overrides: Value) -> Value {
        let verbs = json!({"protocol": "kube", "filterVerb": "filter", "bindVerb": "bind", "nodeCacheCapable": true});
        self.entry(resource, verbs, overrides)
    }

    /// Its entry as a Volcano-dialect extender of `resource`, with `overrides` merged in.
    pub fn volcano_entry(&self, resource: &str, overrides: Value) -> Value {
        let verbs = json!({
            "predicateVerb": "predicate", "bindTaskVerb": "bindTask", "deallocateFuncVerb": "deallocateFunc",
            "supportMultiMachine": true,
        });
        self.entry(resource, verbs, overrides)
    }

    fn entry(&self, resource: &str, verbs: Value, overrides: Value) -> Value {
        let mut entry =
            json!({"urlPrefix": self.url(), "managedResources": [resource], "prioritizeVerb": "prioritize"});
        merge(&mut entry, verbs);
        merge(&mut entry, overrides);
        entry
    }
}

fn read_call(verb: &str, body: &Value) -> Call {
    let pod = [text(&body["task"]["Name"]), name(&body["Pod"]), text(&body["PodName"])].concat();
    let single = [&body["node"]["Name"], &body["task"]["NodeName"], &body["Node"]];
    let listed = items(&body["nodes"]).iter().map(|node| &node["Name"]).chain(items(&body["NodeNames"]));
    let nodes = single.into_iter().chain(listed).map(text).filter(|node| !node.is_empty()).map(str::to_owned);
    Call { verb: verb.to_owned(), pod, nodes: nodes.collect() }
}

async fn answer(api: &Api, call: &Call, body: &Value, refused: Option<&str>) -> Value {
    let accepted = || call.nodes.iter().filter(|node| Some(node.as_str()) != refused);
    match (call.verb.as_str(), refused) {
        ("filter", _) => {
            let failed: Value = refused.iter().map(|node| (*node, REFUSAL)).collect();
            json!({"NodeNames": accepted().collect::<Vec<_>>(), "FailedNodes": failed})
        }
        ("prioritize", _) if body["task"].is_null() => {
            accepted().map(|node| json!({"Host": node, "Score": 5})).collect()
        }
        ("prioritize", _) => json!({"nodeScore": accepted().map(|node| (node, 50)).collect::<Value>()}),
        ("bind", Some(_)) => json!({"Error": REFUSAL}),
        ("bind", None) => {
            let pod = json!({"metadata": {"name": call.pod, "uid": body["PodUID"]}});
            json!({"Error": api.try_bind(&pod, text(&body["Node"])).await.err().map(|error| error.to_string())})
        }
        ("predicate", Some(_)) => json!({"status": REFUSAL, "code": 2}),
        (_, Some(_)) => json!({"errorMessage": REFUSAL}),
        (_, None) => json!({}),
    }
}
