//! The stack of layers that every request passes.

use std::{
    convert::Infallible,
    panic::AssertUnwindSafe,
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use futures::FutureExt;
use http_body_util::Full;
use hyper::body::Incoming;
use tokio_util::sync::CancellationToken;
use tower::{ServiceBuilder, ServiceExt};
use tracing::Instrument;

use super::{
    auth::authenticate,
    body::{Unread, buffer, charge_answer},
    connection::Connection,
    endpoint::{Endpoint, Listener},
    request::Request,
    respond::Refusal,
    route::route,
    state::Server,
};
use crate::telemetry::request_span;

/// Longer than any caller waits. It ends requests whose sender has stalled.
const REQUEST_TIMEOUT: Duration = Duration::from_secs(60);

impl Server {
    pub(super) async fn answer(
        self: Arc<Self>,
        connection: Arc<Connection>,
        request: http::Request<Incoming>,
    ) -> Result<http::Response<Full<Bytes>>, Infallible> {
        let started = Instant::now();
        let (head, body) = request.into_parts();
        let endpoint = Endpoint::of(connection.listener, head.uri.path());
        let span = request_span(endpoint.name(), &head.headers);

        let (server, connection) = (&*self, &*connection);
        let stack = ServiceBuilder::new()
            .timeout(REQUEST_TIMEOUT)
            .filter_async(|request: Request<Unread>| async move {
                let outcome = authenticate(&server.settings.current().config, &request);
                connection.note_request(outcome.is_ok() && !endpoint.is_open());
                match outcome {
                    Ok(()) => Ok(request),
                    Err(refusal) => Err(request.body.refuse(refusal).await),
                }
            })
            .filter_async(|request: Request<Unread>| buffer(server, request))
            .service_fn(|request| route(server, request));
        let let_go = CancellationToken::new();
        let body = Unread::new(body, endpoint, let_go.clone());
        let call = stack.oneshot(Request { endpoint, peer: connection.peer, head, body }).instrument(span);
        let mut caller = Waiting {
            server,
            review: Some((endpoint, started)).filter(|_| connection.listener == Listener::Admission),
        };
        let outcome = match let_go.run_until_cancelled(AssertUnwindSafe(call).catch_unwind()).await {
            Some(Ok(outcome)) => {
                outcome.map_err(|error| error.downcast().map_or(Refusal::TimedOut, |refusal| *refusal))
            }
            Some(Err(_)) => Err(Refusal::Internal("the gateway hit a bug; its log has the details".into())),
            None => Err(Refusal::Crowded),
        };
        caller.review = None;

        self.metrics.request_ended(endpoint.name(), started.elapsed(), outcome.as_ref().err().map(Refusal::cause));
        let mut response = outcome.unwrap_or_else(|refusal| refusal.into_response(endpoint));
        if connection.listener == Listener::Admission {
            response = charge_answer(response, connection.close.clone());
        }
        Ok(response.map(Full::new))
    }
}

/// Notices an API server that stops waiting for a review, since hyper then just drops the call.
struct Waiting<'a> {
    server: &'a Server,
    review: Option<(Endpoint, Instant)>,
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let Some((endpoint, started)) = self.review else { return };
        self.server.metrics.request_ended(endpoint.name(), started.elapsed(), Some("abandoned"));
        if self.server.unanswered_reviews.is_due() {
            tracing::warn!(endpoint = %endpoint.name(), after = ?started.elapsed(), "the API server gave up on a review");
        }
    }
}
