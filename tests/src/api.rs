//! A thin JSON client for the Kubernetes API. Methods without `try_` panic on failure.

use std::fmt;

use futures::{StreamExt, stream};
use http::Method;
use serde_json::{Value, json};

/// Pods live in the `default` namespace unless a test says otherwise.
pub const PODS: &str = "/api/v1/namespaces/default/pods";
pub const ALL_PODS: &str = "/api/v1/pods";
pub const NODES: &str = "/api/v1/nodes";
pub const DEVICES: &str = "/apis/scheduling.koordinator.sh/v1alpha1/devices";
pub const RESERVATIONS: &str = "/apis/scheduling.koordinator.sh/v1alpha1/reservations";
pub const LEASE: &str = "/apis/coordination.k8s.io/v1/namespaces/extender-gateway/leases/extender-gateway";
pub const ADMISSION: &str = "/apis/admissionregistration.k8s.io/v1";

/// Requests in flight during a bulk operation.
pub const CONCURRENCY: usize = 32;

/// A refusal by the API server, or with code 0 a failure to reach it.
#[derive(Debug)]
pub struct ApiError {
    pub code: u16,
    pub message: String,
}

impl fmt::Display for ApiError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} {}", self.code, self.message)
    }
}

impl From<reqwest::Error> for ApiError {
    fn from(error: reqwest::Error) -> Self {
        Self { code: 0, message: format!("{error:?}") }
    }
}

pub type ApiResult<T = Value> = Result<T, ApiError>;

/// A builder for clients that talk straight to loopback.
pub fn http_client() -> reqwest::ClientBuilder {
    let _ = std::sync::Arc::unwrap_or_clone(crate::crypto::provider()).install_default();
    reqwest::Client::builder().no_proxy()
}

#[derive(Clone)]
pub struct Api {
    client: reqwest::Client,
    url: String,
    token: String,
}

impl Api {
    pub fn new(url: &str, ca_pem: &str, token: &str) -> Self {
        let ca = reqwest::Certificate::from_pem(ca_pem.as_bytes()).expect("a PEM certificate");
        let client = http_client().tls_certs_only([ca]).build().expect("an HTTP client");
        Self { client, url: url.to_owned(), token: token.to_owned() }
    }

    pub fn request(&self, method: Method, path: &str) -> reqwest::RequestBuilder {
        self.client.request(method, format!("{}{path}", self.url)).bearer_auth(&self.token)
    }

    pub async fn try_get(&self, path: &str) -> ApiResult {
        Ok(send(self.request(Method::GET, path)).await?.json().await?)
    }

    pub async fn try_post(&self, path: &str, body: &Value) -> ApiResult {
        Ok(send(self.request(Method::POST, path).json(body)).await?.json().await?)
    }

    /// Sends a JSON merge patch.
    pub async fn try_patch(&self, path: &str, patch: &Value) -> ApiResult {
        let request = self.request(Method::PATCH, path).header("content-type", "application/merge-patch+json");
        Ok(send(request.body(patch.to_string())).await?.json().await?)
    }

    /// Deletes with no grace period, as there is no kubelet to finish a graceful deletion.
    pub async fn try_delete(&self, path: &str) -> ApiResult {
        Ok(send(self.request(Method::DELETE, path).json(&json!({"gracePeriodSeconds": 0}))).await?.json().await?)
    }

    pub async fn try_create(&self, object: impl Into<Value>) -> ApiResult {
        let object = object.into();
        self.try_post(&collection_of(&object), &object).await
    }

    pub async fn get(&self, path: &str) -> Value {
        self.try_get(path).await.unwrap_or_else(|error| panic!("get {path}: {error}"))
    }

    pub async fn list(&self, path: &str) -> Vec<Value> {
        items(&self.get(path).await["items"]).to_vec()
    }

    pub async fn patch(&self, path: &str, patch: &Value) -> Value {
        self.try_patch(path, patch).await.unwrap_or_else(|error| panic!("patch {path}: {error}"))
    }

    pub async fn delete(&self, path: &str) {
        self.try_delete(path).await.unwrap_or_else(|error| panic!("delete {path}: {error}"));
    }

    pub async fn create(&self, object: impl Into<Value>) -> Value {
        let object = object.into();
        let created = self.try_post(&collection_of(&object), &object).await;
        created.unwrap_or_else(|error| panic!("create {} {}: {error}", object["kind"], name(&object)))
    }

    /// Creates the objects concurrently, and returns them as stored, in the order given.
    pub async fn create_all(&self, objects: impl IntoIterator<Item = impl Into<Value>>) -> Vec<Value> {
        stream::iter(objects).map(|object| self.create(object)).buffered(CONCURRENCY).collect().await
    }

    /// Opens a watch of `path` that reports every change after `resource_version`.
    pub async fn watch(&self, path: &str, resource_version: &str) -> ApiResult<Watch> {
        let path = format!("{path}?watch=true&allowWatchBookmarks=true&resourceVersion={resource_version}");
        Ok(send(self.request(Method::GET, &path)).await?.into())
    }
}

pub struct Watch {
    response: reqwest::Response,
    buffer: Vec<u8>,
}

impl From<reqwest::Response> for Watch {
    fn from(response: reqwest::Response) -> Self {
        Self { response, buffer: Vec::new() }
    }
}

impl Watch {
    /// The next `{type, object}` event, or `None` once the stream ends or breaks.
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            if let Some(end) = self.buffer.iter().position(|&byte| byte == b'\n') {
                let event = serde_json::from_slice(&self.buffer[..end]).expect("a JSON watch event");
                self.buffer.drain(..=end);
                return Some(event);
            }
            self.buffer.extend_from_slice(&self.response.chunk().await.ok()??);
        }
    }
}

pub(crate) async fn send(request: reqwest::RequestBuilder) -> ApiResult<reqwest::Response> {
    let response = request.send().await?;
    if response.status().is_success() {
        return Ok(response);
    }
    Err(ApiError { code: response.status().as_u16(), message: response.text().await? })
}

/// The path at which `object` is created. Namespaced objects must state their namespace.
fn collection_of(object: &Value) -> String {
    let version = text(&object["apiVersion"]);
    let root = if version.contains('/') { "apis" } else { "api" };
    let scope = object["metadata"]["namespace"].as_str().map(|name| format!("/namespaces/{name}")).unwrap_or_default();
    format!("/{root}/{version}{scope}/{}", plural(text(&object["kind"])))
}

pub(crate) fn plural(kind: &str) -> String {
    let kind = kind.to_lowercase();
    match kind.strip_suffix('y') {
        Some(stem) => format!("{stem}ies"),
        None if kind.ends_with('s') => format!("{kind}es"),
        None => format!("{kind}s"),
    }
}

/// A JSON string, or "" for anything else.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}

/// A JSON array, or nothing for anything else.
pub fn items(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

pub fn name(object: &Value) -> &str {
    text(&object["metadata"]["name"])
}

pub fn annotation<'a>(object: &'a Value, key: &str) -> Option<&'a str> {
    object["metadata"]["annotations"][key].as_str()
}

/// Merges `patch` into `target`: objects key by key, and anything else by replacement.
pub fn merge(target: &mut Value, patch: Value) {
    match (target, patch) {
        (Value::Object(target), Value::Object(patch)) => {
            for (key, value) in patch {
                merge(target.entry(key).or_insert(Value::Null), value);
            }
        }
        (target, patch) => *target = patch,
    }
}
