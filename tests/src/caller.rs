//! Calls the gateway as the schedulers do, for tests that need to control the order of events.

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use crate::api::{ApiResult, annotation, http_client, items, name, send, text};
use crate::wait::eventually;

/// Volcano's task states.
pub const PENDING: u32 = 1;
pub const ALLOCATED: u32 = 2;

#[derive(Clone)]
pub struct Caller {
    pub url: String,
    token: Option<String>,
    client: reqwest::Client,
}

impl Caller {
    pub fn new(url: String, token: Option<&str>) -> Self {
        let client = http_client().timeout(Duration::from_secs(60)).build().expect("an HTTP client");
        Self { url, token: token.map(str::to_owned), client }
    }

    pub async fn get(&self, path: &str) -> ApiResult<String> {
        Ok(send(self.request(Method::GET, path)).await?.text().await?)
    }

    pub async fn try_post(&self, path: &str, body: &Value) -> ApiResult {
        Ok(send(self.request(Method::POST, path).json(body)).await?.json().await?)
    }

    pub async fn post(&self, path: &str, body: &Value) -> Value {
        self.try_post(path, body).await.unwrap_or_else(|error| panic!("{path}: {error}"))
    }

    /// The whole answer to kube-scheduler's filter.
    pub async fn filter(&self, pod: &Value, nodes: &[&str]) -> Value {
        self.post("/kube/filter", &json!({"Pod": pod, "NodeNames": nodes})).await
    }

    /// Whether kube-scheduler's filter passes the node, or else the whole answer.
    pub async fn fits(&self, pod: &Value, node: &str) -> Result<(), Value> {
        let answer = self.filter(pod, &[node]).await;
        if items(&answer["NodeNames"]) == [node] { Ok(()) } else { Err(answer) }
    }

    /// kube-scheduler's bind.
    pub async fn bind(&self, pod: &Value, node: &str) -> Result<(), String> {
        let uid = &pod["metadata"]["uid"];
        let body = json!({"PodName": name(pod), "PodNamespace": "default", "PodUID": uid, "Node": node});
        refusal(self.try_post("/kube/bind", &body).await, "Error")
    }

    /// Waits until the pod fits on the node, then binds it as kube-scheduler would.
    pub async fn place(&self, pod: &Value, node: &str) {
        eventually(&format!("{} fits on {node}", name(pod)), async || self.fits(pod, node).await).await;
        self.bind(pod, node).await.unwrap_or_else(|error| panic!("bind {}: {error}", name(pod)));
    }

    /// Volcano's predicate. `tentative` are the pods that this session has already placed on the node.
    pub async fn predicate(&self, pod: &Value, node: &str, tentative: &[&Value]) -> Result<(), String> {
        let tasks = tentative.iter().map(|pod| (format!("default/{}", name(pod)), task(pod, node, ALLOCATED)));
        let node = json!({"Name": node, "Node": {"metadata": {"name": node}}, "Tasks": tasks.collect::<Value>()});
        let body = json!({"task": task(pod, "", PENDING), "node": node});
        refusal(self.try_post("/volcano/predicate", &body).await, "status")
    }

    /// Volcano's `allocateFunc`, `deallocateFunc` or `bindTask`.
    pub async fn notify(&self, verb: &str, pod: &Value, node: &str, status: u32) -> Result<(), String> {
        let body = json!({"task": task(pod, node, status)});
        refusal(self.try_post(&format!("/volcano/{verb}"), &body).await, "errorMessage")
    }

    fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        let request = self.client.request(method, format!("{}{path}", self.url));
        match &self.token {
            Some(token) => request.bearer_auth(token),
            None => request,
        }
    }
}

/// A TaskInfo as Volcano 1.10 and later send it, less the fields that no extender needs.
pub fn task(pod: &Value, node: &str, status: u32) -> Value {
    let group = annotation(pod, "scheduling.k8s.io/group-name").unwrap_or(name(pod));
    json!({
        "UID": pod["metadata"]["uid"], "Name": name(pod), "Namespace": "default", "Job": format!("default/{group}"),
        "TaskRole": "", "NodeName": node, "Status": status, "Pod": pod,
    })
}

fn refusal(answer: ApiResult, key: &str) -> Result<(), String> {
    match text(&answer.map_err(|error| error.to_string())?[key]) {
        "" => Ok(()),
        reason => Err(reason.to_owned()),
    }
}
