//! Lets any replica take calls, by passing them to the leader.

use std::time::Duration;

use http::{HeaderMap, HeaderValue, StatusCode, header};
use tokio::time::{Instant, sleep};

use super::{
    auth::is_loopback,
    body::Buffered,
    endpoint::{Endpoint, PEER_BINDING_PATH},
    request::Request,
    respond::{self, Refusal, Response},
    state::Server,
};
use crate::{leader::Role, support::causes::with_causes, telemetry::inject_context};

/// Marks a forwarded call, so that it is not forwarded again. For a Binding review its value says
/// whether the first replica could trust the sender.
const FORWARDED: &str = "x-extender-gateway-forwarded";
/// A commit waits out a handover, since refusing it would split a gang.
const COMMIT_PATIENCE: Duration = Duration::from_secs(3);
/// The API server waits longer for the gate than a scheduler does for its bind.
const GATE_PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(25);
const COMMIT_TIMEOUT: Duration = Duration::from_secs(12);
const TIMEOUT: Duration = Duration::from_millis(4800);

/// The API server presents no credential, so only one on this machine is known to be itself.
pub fn is_trusted_review<B>(request: &Request<B>) -> bool {
    match request.endpoint {
        Endpoint::PeerBindingReview => request.head.headers.get(FORWARDED).is_some_and(|value| value == "trusted"),
        _ => is_loopback(request.peer),
    }
}

/// None when this replica should answer: it leads, or nobody else can and it will say so.
pub async fn to_leader(server: &Server, request: &Request<Buffered>) -> Result<Option<Response>, Refusal> {
    let give_up = Instant::now()
        + match request.endpoint {
            Endpoint::BindingReview | Endpoint::PeerBindingReview => GATE_PATIENCE,
            endpoint if endpoint.is_commit() => COMMIT_PATIENCE,
            _ => Duration::ZERO,
        };
    while server.leadership.may_write().is_err() {
        let mut roles = server.leadership.roles();
        let role = roles.borrow().clone();
        match &role {
            Role::Standby(_) if request.head.headers.contains_key(FORWARDED) => return Err(Refusal::Misdirected),
            Role::Standby(Some(leader)) => {
                let response = tokio::select! {
                    response = send(server, leader, request) => response,
                    // A paused leader neither answers nor hangs up.
                    _ = roles.wait_for(|now| *now != role) => continue,
                };
                if response.is_some() {
                    return Ok(response);
                }
            }
            _ => {}
        }
        if Instant::now() >= give_up {
            break;
        }
        sleep(RETRY).await;
    }
    Ok(None)
}

async fn send(server: &Server, leader: &str, request: &Request<Buffered>) -> Option<Response> {
    let is_review = request.endpoint == Endpoint::BindingReview;
    let path = if is_review { PEER_BINDING_PATH } else { request.head.uri.path_and_query()?.as_str() };
    let mut headers = HeaderMap::new();
    headers.insert(
        FORWARDED,
        HeaderValue::from_static(if is_review && is_trusted_review(request) { "trusted" } else { "yes" }),
    );
    inject_context(&mut headers);
    let timeout = if request.endpoint.is_commit() { COMMIT_TIMEOUT } else { TIMEOUT };
    let mut call =
        server.peers.request(request.head.method.clone(), format!("{leader}{path}")).headers(headers).timeout(timeout);
    if let Some(token) = &server.settings.current().config.auth.token {
        call = call.bearer_auth(token.expose());
    }

    let answer = call.body(request.body.bytes.clone()).send().await;
    let report = |error: &reqwest::Error| {
        if server.forwarding_errors.is_due() {
            tracing::warn!(leader, error = with_causes(error), "could not forward a call to the leader");
        }
    };
    let answer = answer.inspect_err(report).ok()?;
    let (status, content_type) = (answer.status(), answer.headers().get(header::CONTENT_TYPE).cloned());
    // A scheduler must get 200, so any other answer is replaced by our own refusal.
    if status == StatusCode::MISDIRECTED_REQUEST || (status != StatusCode::OK && request.endpoint.takes_body()) {
        return None;
    }
    let mut response = respond::json(answer.bytes().await.ok()?);
    *response.status_mut() = status;
    response.headers_mut().extend(content_type.map(|value| (header::CONTENT_TYPE, value)));
    Some(response)
}
