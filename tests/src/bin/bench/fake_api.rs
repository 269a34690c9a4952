//! A gateway on its Kubernetes back end, fed by just enough of an API server: paged lists, idle watches and a Lease.
//!
//! It serves clusters that a real one would take many minutes to load.

use std::collections::HashMap;
use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::{Arc, Once};

use bytes::Bytes;
use futures::stream;
use harness::caller::Caller;
use harness::ports::free_address;
use harness::prelude::*;
use harness::process::Process;
use harness::server::{Server, json_response};
use http::{Method, Request, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use parking_lot::Mutex;
use reqwest::{Body, Url};
use tempfile::TempDir;
use tokio::sync::Notify;

use crate::fleet::{Fleet, Host, LAYOUTS};

/// Stands for a node's id in the text of its objects.
const ANY_ID: &str = "@@@@@";

pub struct FedGateway {
    pub address: SocketAddr,
    pub process: Process,
    /// From its start until `/readyz` passed.
    pub start_up: Duration,
    api: Arc<FakeApi>,
    _server: Server,
    _folder: TempDir,
}

impl FedGateway {
    pub async fn start(fleet: Fleet, mut settings: Value) -> Self {
        let api = Arc::new(FakeApi::new(fleet));
        let served = api.clone();
        let server = Server::http(move |request| std::future::ready(served.answer(&request))).await;
        let kubeconfig = json!({
            "current-context": "fake", "clusters": [{"name": "fake", "cluster": {"server": server.url()}}],
            "contexts": [{"name": "fake", "context": {"cluster": "fake"}}],
        });
        let (address, folder) = (free_address(), TempDir::new().expect("a scratch folder"));
        // With no way to commit, the gateway would refuse Volcano's pods without looking at a card.
        merge(&mut settings, json!({"listen": address, "volcano": {"sendsBindTask": true}}));
        let mut command = harness::gateway::command();
        command.arg("serve");
        for (flag, content) in [("config", settings), ("kubeconfig", kubeconfig)] {
            let file = folder.path().join(flag);
            std::fs::write(&file, content.to_string()).expect("write the gateway's settings");
            command.arg(format!("--{flag}")).arg(file);
        }

        let (caller, started) = (Caller::new(format!("http://{address}"), None), Instant::now());
        let mut process = Process::spawn(&mut command, folder.path().join("gateway.log"));
        let limit = Duration::from_secs(20) + Duration::from_millis((fleet.nodes * fleet.pods_per_node) as u64);
        within(limit, "the gateway is ready", async || {
            process.assert_running();
            caller.get("/readyz").await
        })
        .await;
        Self { address, process, start_up: started.elapsed(), api, _server: server, _folder: folder }
    }

    /// Ends every watch with 410 Gone.
    pub fn expire_watches(&self) {
        self.api.expiry.notify_waiters();
    }
}

struct FakeApi {
    lists: HashMap<&'static str, List>,
    lease: Mutex<Value>,
    expiry: Arc<Notify>,
    warning: Once,
}

/// The objects of one kind. Those of the first [`LAYOUTS`] nodes are kept as text, and the rest are made from them.
struct List {
    /// Each with the index of its node.
    templates: Vec<(usize, String)>,
    length: usize,
}

impl FakeApi {
    fn new(fleet: Fleet) -> Self {
        let device = |host: &Host| {
            let mut device = host.machine().device();
            merge(&mut device["metadata"], json!({"uid": format!("device-{}", host.id), "resourceVersion": "1"}));
            vec![device]
        };
        let lists = [
            ("nodes", List::new(fleet, |host| vec![host.machine().node()])),
            ("devices", List::new(fleet, device)),
            ("pods", List::new(fleet, Host::residents)),
            ("reservations", List::new(fleet, |host| Vec::from_iter(host.reservation()))),
            ("podgroups", List::new(fleet, |_| Vec::new())),
        ];
        Self {
            lists: lists.into(),
            lease: Mutex::new(stored(released_lease())),
            expiry: Arc::default(),
            warning: Once::new(),
        }
    }

    fn answer(&self, request: &Request<Bytes>) -> Response<Body> {
        let url = Url::parse(&format!("http://localhost{}", request.uri())).expect("a valid request");
        let query: HashMap<_, _> = url.query_pairs().collect();
        let number = |key| query.get(key).and_then(|value| value.parse::<usize>().ok());
        let wants_unbound = query.get("fieldSelector").is_some_and(|selector| selector == "spec.nodeName=");
        let (parent, last) = url.path().rsplit_once('/').unwrap_or_default();
        match (request.method(), self.lists.get(last)) {
            (method, _) if url.path().contains("/leases") => self.lease(method, request.body()),
            (&Method::GET, Some(_)) if query.contains_key("watch") => self.watch(number("timeoutSeconds")),
            (&Method::GET, Some(list)) if wants_unbound => list.page(list.length, None),
            (&Method::GET, Some(list)) => list.page(number("continue").unwrap_or(0), number("limit")),
            (&Method::GET, None) if parent.ends_with("/reservations") => self.lists["reservations"].named(last),
            (method, _) => {
                // The gateway will retry, which disturbs the measurement.
                self.warning.call_once(|| eprintln!("warning: the fake API server cannot {method} {}", url.path()));
                json_response(405, &failure(405, "MethodNotAllowed"))
            }
        }
    }

    fn lease(&self, method: &Method, body: &[u8]) -> Response<Body> {
        let mut lease = self.lease.lock();
        if method != Method::GET {
            *lease = stored(serde_json::from_slice(body).expect("a JSON Lease"));
        }
        json_response(200, &lease)
    }

    fn watch(&self, seconds: Option<usize>) -> Response<Body> {
        let expiry = self.expiry.clone();
        let lifetime = seconds.map_or(Duration::MAX, |seconds| Duration::from_secs(seconds as u64));
        let event = stream::once(async move {
            let has_expired = tokio::time::timeout(lifetime, expiry.notified_owned()).await.is_ok();
            let event = json!({"type": "ERROR", "object": failure(410, "Expired")});
            Ok::<_, Infallible>(Frame::data(Bytes::from(if has_expired {
                format!("{event}\n")
            } else {
                String::new()
            })))
        });
        Response::new(Body::wrap(StreamBody::new(event)))
    }
}

fn stored(mut lease: Value) -> Value {
    merge(&mut lease["metadata"], json!({"uid": "lease", "resourceVersion": "1"}));
    lease
}

impl List {
    fn new(fleet: Fleet, objects_of: fn(&Host) -> Vec<Value>) -> Self {
        let mut templates = Vec::new();
        for (index, mut host) in fleet.hosts().take(LAYOUTS).enumerate() {
            host.id = ANY_ID.into();
            templates.extend(objects_of(&host).iter().map(|object| (index, object.to_string())));
        }
        Self { length: templates.len() * fleet.nodes / LAYOUTS, templates }
    }

    /// For a kind of which a node has at most one, with a name that ends in the node's id.
    fn named(&self, name: &str) -> Response<Body> {
        let id = name.rsplit('-').next().unwrap_or_default();
        let layout = id.parse::<usize>().ok().map(|index| index % LAYOUTS);
        match self.templates.iter().find(|(index, _)| Some(*index) == layout) {
            Some((_, template)) => Response::new(template.replace(ANY_ID, id).into()),
            None => json_response(404, &failure(404, "NotFound")),
        }
    }

    fn page(&self, start: usize, limit: Option<usize>) -> Response<Body> {
        let end = limit.map_or(self.length, |limit| self.length.min(start + limit));
        let object = |position: usize| {
            let (index, template) = &self.templates[position % self.templates.len()];
            template.replace(ANY_ID, &format!("{:05}", position / self.templates.len() * LAYOUTS + index))
        };
        let items = (start..end).map(object).collect::<Vec<_>>().join(",");
        let metadata = json!({"resourceVersion": "1", "continue": (end < self.length).then(|| end.to_string())});
        Response::new(format!(r#"{{"apiVersion":"v1","kind":"List","metadata":{metadata},"items":[{items}]}}"#).into())
    }
}

fn failure(code: u16, reason: &str) -> Value {
    json!({"apiVersion": "v1", "kind": "Status", "status": "Failure", "code": code, "reason": reason, "message": reason})
}
