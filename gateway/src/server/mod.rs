//! The two HTTP listeners, and the stack of layers that every request passes.

mod api;
mod auth;
mod body;
mod endpoint;
mod forward;
mod listen;
mod page;
mod respond;
mod route;

use std::{
    convert::Infallible,
    net::SocketAddr,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::FutureExt;
use http::request::Parts;
use hyper::body::Incoming;
pub use listen::serve;
use tower::{ServiceBuilder, ServiceExt};
use tracing::Instrument;

use self::{
    body::{Budget, Unread},
    endpoint::Endpoint,
    respond::{Refusal, Response},
};
use crate::{
    gateway::Gateway,
    http_client,
    telemetry::{self, Throttle},
};

/// Longer than any caller waits. It ends requests whose sender has stalled.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

pub struct Server {
    gateway: Arc<Gateway>,
    budget: Budget,
    peers: reqwest::Client,
    forwarding_errors: Throttle,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Listener {
    Main,
    Admission,
}

struct Request<B> {
    endpoint: Endpoint,
    peer: SocketAddr,
    head: Parts,
    body: B,
}

impl Server {
    pub fn new(gateway: Arc<Gateway>) -> Result<Arc<Self>, reqwest::Error> {
        Ok(Arc::new(Self {
            gateway,
            budget: Budget::default(),
            forwarding_errors: Throttle::default(),
            peers: http_client::without_roots().build()?,
        }))
    }

    async fn answer(
        self: Arc<Self>,
        listener: Listener,
        peer: SocketAddr,
        request: http::Request<Incoming>,
    ) -> Result<Response, Infallible> {
        let started = Instant::now();
        let (head, body) = request.into_parts();
        let endpoint = Endpoint::of(listener, head.uri.path());
        let span = telemetry::request_span(endpoint.name(), &head.headers);

        let server = &*self;
        let stack = ServiceBuilder::new()
            .timeout(REQUEST_TIMEOUT)
            .filter_async(|request: Request<Unread>| async move {
                match auth::authenticate(&server.gateway.roster().config, &request) {
                    Ok(()) => Ok(request),
                    Err(refusal) => Err(request.body.refuse(refusal).await),
                }
            })
            .filter_async(|request: Request<Unread>| body::buffer(server, request))
            .service_fn(|request| route::route(server, request));
        let call = stack.oneshot(Request { endpoint, peer, head, body: Unread::new(body) }).instrument(span);
        let outcome = match AssertUnwindSafe(call).catch_unwind().await {
            Ok(outcome) => outcome.map_err(|error| error.downcast().map_or(Refusal::TimedOut, |refusal| *refusal)),
            Err(_) => Err(Refusal::Internal("the gateway hit a bug; its log has the details".into())),
        };

        self.gateway.metrics.request_ended(
            endpoint.name(),
            started.elapsed(),
            outcome.as_ref().err().map(Refusal::cause),
        );
        Ok(outcome.unwrap_or_else(|refusal| refusal.into_response(endpoint)))
    }
}

/// A body in memory, with its share of the budget.
struct Buffered {
    bytes: Bytes,
    _share: Option<tokio::sync::OwnedSemaphorePermit>,
}
