//! An HTTP proxy in front of the API server that delays, stalls and cuts one client's traffic.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use bytes::Bytes;
use http::header::{ACCEPT, CONTENT_TYPE};
use http::{Request, Response};
use http_body_util::StreamBody;
use hyper::body::Frame;
use parking_lot::Mutex;
use reqwest::Body;
use serde_json::json;
use tokio::sync::{mpsc, watch};

use crate::api::{Api, Watch};
use crate::pace;
use crate::server::{Server, json_response};

#[derive(Default)]
struct Faults {
    latency: Duration,
    /// Requests whose path or body holds this text wait.
    stalled: Option<String>,
    /// Of the patches, every so many gets a 500.
    failing_patches: Option<usize>,
    watches_held: bool,
    /// Watches opened under an earlier value end with 410 Gone.
    epoch: u32,
}

pub struct Proxy {
    server: Server,
    faults: watch::Sender<Faults>,
    requests: Arc<Mutex<Vec<String>>>,
}

impl Proxy {
    /// Forwards every request with the credential of `api`.
    pub async fn start(api: Api) -> Self {
        let (faults, current) = watch::channel(Faults::default());
        let requests = Arc::<Mutex<Vec<String>>>::default();
        let seen = requests.clone();
        let server = Server::http(move |request| {
            seen.lock().push(format!("{} {}", request.method(), request.uri()));
            let patches = seen.lock().iter().filter(|request| request.starts_with("PATCH")).count();
            let fails = request.method() == "PATCH"
                && current.borrow().failing_patches.is_some_and(|every| patches % every == 0);
            // Detached, because a request that has left its client arrives even if the client has given up.
            let forwarding = (!fails).then(|| tokio::spawn(forward(api.clone(), current.clone(), request)));
            async {
                let Some(forwarding) = forwarding else { return json_response(500, &json!({})) };
                forwarding.await.ok().flatten().unwrap_or_else(|| json_response(502, &json!({})))
            }
        });
        Self { server: server.await, faults, requests }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Every request so far, as `METHOD /path?query`.
    pub fn requests(&self) -> Vec<String> {
        self.requests.lock().clone()
    }

    pub fn address(&self) -> SocketAddr {
        self.server.address
    }

    pub fn fail_one_patch_in(&self, every: usize) {
        self.faults.send_modify(|faults| faults.failing_patches = Some(every));
    }

    pub fn delay(&self, latency: Duration) {
        self.faults.send_modify(|faults| faults.latency = latency);
    }

    /// Holds back the requests whose path or body contains `text`, until [`Proxy::release`].
    pub fn stall(&self, text: &str) {
        self.faults.send_modify(|faults| faults.stalled = Some(text.to_owned()));
    }

    /// Holds back watch events, until [`Proxy::release`] or [`Proxy::expire_pod_watches`]. Only pods are affected.
    pub fn hold_pod_watches(&self) {
        self.faults.send_modify(|faults| faults.watches_held = true);
    }

    /// Drops the events held back, and ends the open pod watches with 410 Gone.
    pub fn expire_pod_watches(&self) {
        self.faults.send_modify(|faults| (faults.watches_held, faults.epoch) = (false, faults.epoch + 1));
    }

    /// Lets everything that was held back go on.
    pub fn release(&self) {
        self.faults.send_modify(|faults| (faults.stalled, faults.watches_held) = (None, false));
    }
}

async fn forward(api: Api, mut faults: watch::Receiver<Faults>, request: Request<Bytes>) -> Option<Response<Body>> {
    let (head, body) = request.into_parts();
    let path = head.uri.to_string();
    let content = format!("{path} {}", String::from_utf8_lossy(&body));
    let passes = |faults: &Faults| faults.stalled.as_ref().is_none_or(|text| !content.contains(text));
    let (latency, epoch) = faults.wait_for(passes).await.map(|faults| (faults.latency, faults.epoch)).ok()?;
    pace::latency(latency).await;

    let mut upstream = api.request(head.method, &path).body(body);
    for (header, value) in head.headers.iter().filter(|(header, _)| [ACCEPT, CONTENT_TYPE].contains(header)) {
        upstream = upstream.header(header, value);
    }
    let response = upstream.send().await.ok()?;
    if !(head.uri.path().ends_with("/pods") && path.contains("watch=true") && response.status().is_success()) {
        return Some(response.into());
    }
    let (sender, mut lines) = mpsc::channel(1);
    tokio::spawn(relay(Watch::from(response), faults, epoch, sender));
    let lines = futures::stream::poll_fn(move |context| lines.poll_recv(context));
    let frames = futures::StreamExt::map(lines, |line| Ok::<_, Infallible>(Frame::data(Bytes::from(line))));
    Some(Response::new(Body::wrap(StreamBody::new(frames))))
}

async fn relay(mut events: Watch, mut faults: watch::Receiver<Faults>, epoch: u32, lines: mpsc::Sender<String>) {
    let mut expiry = faults.clone();
    let pass_on = async {
        while let Some(event) = events.next().await {
            let open = faults.wait_for(|faults| !faults.watches_held && faults.epoch == epoch).await.is_ok();
            if !open || lines.send(format!("{event}\n")).await.is_err() {
                break;
            }
        }
    };
    let expired = async { expiry.wait_for(|faults| faults.epoch != epoch).await.is_ok() };
    tokio::select! {
        () = pass_on => {}
        true = expired => {
            let gone = json!({"kind": "Status", "status": "Failure", "code": 410, "reason": "Expired", "message": "too old"});
            let _ = lines.send(format!("{}\n", json!({"type": "ERROR", "object": gone}))).await;
        }
    }
}
