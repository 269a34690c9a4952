//! A remote extender that gives scripted bytes and keeps the bytes that it gets.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

use bytes::Bytes;
use harness::server::Server;
use http::{HeaderMap, Request, Response};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper_util::rt::TokioIo;
use parking_lot::Mutex;
use tokio::sync::Barrier;
use tokio_rustls::TlsAcceptor;

use harness::prelude::*;

use super::values::with;

/// Orders the calls to all remotes.
static CLOCK: AtomicUsize = AtomicUsize::new(0);

#[derive(Clone, Default)]
pub enum Reply {
    /// Passes every node and has no other opinion.
    #[default]
    Accept,
    Json(Value),
    Raw(u16, String),
    With(fn(&Value) -> Value),
    /// Accepts once the barrier opens.
    After(Arc<Barrier>),
    Hang,
}

#[derive(Clone)]
pub struct Received {
    pub order: usize,
    pub verb: String,
    pub headers: HeaderMap,
    pub bytes: Bytes,
    pub json: Value,
}

#[derive(Default)]
struct Script {
    replies: HashMap<String, Reply>,
    received: Vec<Received>,
    connections: usize,
}

pub struct Remote {
    pub server: Server,
    script: Arc<Mutex<Script>>,
}

impl Remote {
    pub async fn start() -> Self {
        Self::listen(None).await
    }

    pub async fn several<const N: usize>() -> [Self; N] {
        let remotes = futures::future::join_all((0..N).map(|_| Self::start())).await;
        remotes.try_into().ok().expect("N remotes")
    }

    pub async fn listen(tls: Option<TlsAcceptor>) -> Self {
        let script = Arc::<Mutex<Script>>::default();
        let shared = script.clone();
        let server = Server::tcp(move |stream| {
            shared.lock().connections += 1;
            let (script, tls) = (shared.clone(), tls.clone());
            async move {
                let (http, service) = (http1::Builder::new(), service_fn(|request| respond(script.clone(), request)));
                let _ = match tls {
                    None => http.serve_connection(TokioIo::new(stream), service).await,
                    Some(tls) => match tls.accept(stream).await {
                        Ok(stream) => http.serve_connection(TokioIo::new(stream), service).await,
                        Err(_) => return,
                    },
                };
            }
        });
        Self { server: server.await, script }
    }

    /// What a reason must contain to name this extender.
    pub fn name(&self) -> String {
        self.server.address.to_string()
    }

    pub fn set(&self, verb: &str, reply: Reply) {
        self.script.lock().replies.insert(verb.into(), reply);
    }

    pub fn says(&self, verb: &str, answer: Value) {
        self.set(verb, Reply::Json(answer));
    }

    pub fn calls(&self, verb: &str) -> Vec<Received> {
        self.script.lock().received.iter().filter(|call| call.verb == verb).cloned().collect()
    }

    #[track_caller]
    pub fn only_call(&self, verb: &str) -> Received {
        let mut calls = self.calls(verb);
        assert_eq!(calls.len(), 1, "calls of {verb}");
        calls.remove(0)
    }

    /// The pod of each call of `verb`, in order.
    pub fn pods(&self, verb: &str) -> Vec<String> {
        let pod = |body: &Value| [text(&body["task"]["Name"]), name(&body["Pod"]), text(&body["PodName"])].concat();
        self.calls(verb).iter().map(|call| pod(&call.json)).collect()
    }

    pub fn forget_calls(&self) {
        self.script.lock().received.clear();
    }

    pub fn connections(&self) -> usize {
        self.script.lock().connections
    }

    /// Its config entry in Volcano's dialect. `verbs` are separated by spaces.
    pub fn volcano(&self, resources: &[&str], verbs: &str) -> Value {
        let mut entry = json!({"urlPrefix": self.server.url(), "managedResources": resources, "httpTimeout": "30s"});
        verbs.split(' ').for_each(|verb| entry[format!("{verb}Verb")] = verb.into());
        entry
    }

    pub fn kube(&self, resources: &[&str], verbs: &str) -> Value {
        with(self.volcano(resources, verbs), json!({"protocol": "kube", "nodeCacheCapable": true}))
    }
}

/// Both hosted extenders and `remotes`, with so long to answer that a busy machine causes no timeout.
pub fn patient(remotes: impl IntoIterator<Item = Value>) -> Value {
    with(hosted_and(remotes), json!({"volcano": {"answerWithin": "30s"}}))
}

async fn respond(script: Arc<Mutex<Script>>, request: Request<Incoming>) -> Result<Response<Full<Bytes>>, Infallible> {
    let (head, body) = request.into_parts();
    let bytes = body.collect().await.map(|body| body.to_bytes()).unwrap_or_default();
    let (verb, json) = (head.uri.path().trim_start_matches('/'), serde_json::from_slice(&bytes).unwrap_or(Value::Null));
    let call = Received { order: CLOCK.fetch_add(1, SeqCst), verb: verb.into(), headers: head.headers, bytes, json };
    script.lock().received.push(call.clone());

    let reply = script.lock().replies.get(verb).cloned().unwrap_or_default();
    let (status, body) = match reply {
        Reply::Accept => (200, acceptance(&call).to_string()),
        Reply::Json(answer) => (200, answer.to_string()),
        Reply::Raw(status, body) => (status, body),
        Reply::With(answer) => (200, answer(&call.json).to_string()),
        Reply::After(barrier) => {
            barrier.wait().await;
            (200, acceptance(&call).to_string())
        }
        Reply::Hang => std::future::pending().await,
    };
    Ok(Response::builder().status(status).body(body.into()).unwrap())
}

fn acceptance(Received { verb, json: body, .. }: &Received) -> Value {
    match verb.as_str() {
        "filter" => json!({"Nodes": body["Nodes"], "NodeNames": body["NodeNames"], "FailedNodes": null, "Error": ""}),
        "prioritize" if body["task"].is_null() => json!([]),
        "prioritize" => json!({"nodeScore": {}}),
        "jobReady" => json!({"status": true}),
        _ => json!({}),
    }
}
