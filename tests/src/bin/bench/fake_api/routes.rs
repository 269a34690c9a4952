//! The HTTP face of a fleet's templates, the store and the Lease.

use std::collections::HashMap;
use std::convert::Infallible;
use std::sync::Once;

use bytes::Bytes;
use futures::StreamExt;
use harness::prelude::*;
use harness::server::json_response;
use http::header::CONTENT_TYPE;
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use parking_lot::Mutex;
use reqwest::{Body, Url};

use super::kind::Kind;
use super::patch;
use super::status::Refusal;
use super::store::Store;
use super::templates::Templates;
use crate::fleet::Fleet;

/// For a watch that names no time limit, as in the real one.
const WATCH_SECONDS: u64 = 1800;
const STRATEGIC: &str = "application/strategic-merge-patch+json";

pub struct FakeApi {
    /// What there is besides the fleet.
    pub store: Store,
    fleet: [Templates; Kind::ALL.len()],
    lease: Mutex<Value>,
    warning: Once,
}

impl FakeApi {
    pub fn new(fleet: Fleet) -> Self {
        let (fleet, lease) = (Kind::ALL.map(|kind| Templates::new(fleet, kind)), stored(released_lease()).into());
        Self { store: Store::default(), fleet, lease, warning: Once::new() }
    }

    /// As if the last leader had settled its commits, so that the next one need not fence each pending pod.
    pub fn after_a_clean_handover(self) -> Self {
        self.lease.lock()["metadata"]["annotations"]["extender-gateway.io/settled-at"] = "1".into();
        self
    }

    pub fn answer(&self, request: &Request<Bytes>) -> Response<Body> {
        let url = Url::parse(&format!("http://localhost{}", request.uri())).expect("a valid request");
        self.route(request, &url).unwrap_or_else(|refusal| {
            if refusal == Refusal::MethodNotAllowed {
                // The gateway will retry, which disturbs the measurement.
                let (method, path) = (request.method(), url.path());
                self.warning.call_once(|| eprintln!("warning: the fake API server cannot {method} {path}"));
            }
            json_response(refusal as u16, &refusal.status())
        })
    }

    fn route(&self, request: &Request<Bytes>, url: &Url) -> Result<Response<Body>, Refusal> {
        let body = || serde_json::from_slice::<Value>(request.body()).expect("a JSON body");
        let is_strategic = request.headers().get(CONTENT_TYPE).is_some_and(|it| it == STRATEGIC);
        let is_root = |part: &&str| Kind::of_plural(part).is_some() || ["leases", "events"].contains(part);
        let path: Vec<_> = url.path().split('/').skip_while(|part| !is_root(part)).collect();
        let kind = path.first().and_then(|plural| Kind::of_plural(plural));
        let object = match (request.method().as_str(), kind, &path[..]) {
            ("GET", _, ["leases", ..]) => self.lease.lock().clone(),
            (_, _, ["leases", ..]) => {
                *self.lease.lock() = stored(body());
                stored(body())
            }
            ("POST", _, ["events"]) => body(),
            // Volumes, queues and the like, which the gateway does without.
            ("GET", None, []) => return Err(Refusal::NotFound),
            ("GET", Some(kind), [_]) => return Ok(self.read_all(kind, &url.query_pairs().into_owned().collect())),
            ("GET", Some(kind), [_, name]) => {
                self.store.get(kind, name).or_else(|| self.fleet[kind as usize].named(name)).ok_or(Refusal::NotFound)?
            }
            ("PATCH", Some(kind), [_, name] | [_, name, "status"])
                if self.fleet[kind as usize].named(name).is_none() =>
            {
                self.store.update(kind, name, |object| patch::apply(object, body(), is_strategic))?
            }
            ("POST", Some(Kind::Pod), [_, name, "binding"]) => {
                self.store.update(Kind::Pod, name, |pod| patch::bind(pod, body()))?;
                json!({"apiVersion": "v1", "kind": "Status", "status": "Success"})
            }
            _ => return Err(Refusal::MethodNotAllowed),
        };
        Ok(json_response(200, &object))
    }

    fn read_all(&self, kind: Kind, query: &HashMap<String, String>) -> Response<Body> {
        let number = |key: &str| query.get(key).and_then(|value| value.parse::<u64>().ok());
        if query.contains_key("watch") {
            let lifetime = Duration::from_secs(number("timeoutSeconds").unwrap_or(WATCH_SECONDS));
            let lines = self.store.watch(kind, number("resourceVersion").unwrap_or(0), lifetime);
            return Response::new(Body::wrap(StreamBody::new(
                lines.map(|line| Ok::<_, Infallible>(Frame::data(line))),
            )));
        }
        let wants_unbound = query.get("fieldSelector").is_some_and(|selector| selector == "spec.nodeName=");
        let skipped = if wants_unbound { self.fleet[kind as usize].length } else { 0 };
        let from = query.get("continue").and_then(|token| serde_json::from_str(token).ok());
        let limit = number("limit").map_or(usize::MAX, |limit| limit as usize);
        self.page(kind, from.unwrap_or((self.store.version(), skipped, String::new())), limit)
    }

    /// The fleet's objects come first. A list keeps its first page's version, so that a watch from it misses nothing.
    fn page(&self, kind: Kind, (version, position, last): (u64, usize, String), limit: usize) -> Response<Body> {
        let fleet = &self.fleet[kind as usize];
        let mut objects: Vec<_> = (position..fleet.length).take(limit).map(|at| fleet.at(at)).collect();
        let (position, stored) = (position + objects.len(), self.store.after(kind, &last, limit - objects.len()));
        let last = stored.last().map_or(last, |(name, _)| name.clone());
        objects.extend(stored.into_iter().map(|(_, json)| json));

        let next = (objects.len() == limit).then(|| json!([version, position, last]).to_string());
        let (metadata, items) = (json!({"resourceVersion": version.to_string(), "continue": next}), objects.join(","));
        Response::new(format!(r#"{{"apiVersion":"v1","kind":"List","metadata":{metadata},"items":[{items}]}}"#).into())
    }
}

fn stored(mut lease: Value) -> Value {
    merge(&mut lease["metadata"], json!({"uid": "lease", "resourceVersion": "1"}));
    lease
}
