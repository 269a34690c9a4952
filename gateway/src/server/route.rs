//! Hands each authenticated, buffered request to whoever answers it.

use gateway_config::Protocol;
use http::Method;

use super::{
    Buffered, Request, Server, api,
    endpoint::Endpoint,
    forward,
    respond::{self, Refusal, Response},
};
use crate::{admission, wire};

pub async fn route(server: &Server, request: Request<Buffered>) -> Result<Response, Refusal> {
    let (gateway, endpoint, body) = (&server.gateway, request.endpoint, &request.body.bytes);
    match (endpoint.takes_body(), &request.head.method) {
        (true, &Method::POST) | (false, &Method::GET | &Method::HEAD) => {}
        _ if endpoint == Endpoint::Unknown => {}
        (takes_body, _) => return Err(Refusal::WrongMethod(if takes_body { "POST" } else { "GET" })),
    }
    if let Some(answer) =
        (endpoint == Endpoint::BindingReview).then(|| admission::bindings::answer_probe(body)).flatten()
    {
        return Ok(respond::json(answer));
    }
    if endpoint.belongs_to_leader()
        && let Some(response) = forward::to_leader(server, &request).await?
    {
        return Ok(response);
    }

    let answer = match endpoint {
        Endpoint::Scheduler(Protocol::Volcano, Some(verb)) => {
            wire::volcano::answer(gateway, verb, body).await.map_err(|error| error.to_string())
        }
        Endpoint::Scheduler(Protocol::Kube, Some(verb)) => {
            wire::kube::answer(gateway, verb, request.head.uri.query(), body).await.map_err(|error| error.to_string())
        }
        Endpoint::PodReview => admission::pods::review(gateway, body).map_err(|error| error.to_string()),
        Endpoint::BindingReview | Endpoint::PeerBindingReview => {
            admission::bindings::review(gateway, body, forward::is_trusted_review(&request))
                .await
                .map_err(|error| error.to_string())
        }
        Endpoint::Health => return Ok(respond::text("ok")),
        Endpoint::Ready => {
            return gateway
                .unreadiness()
                .map_or_else(|| Ok(respond::text("ok")), |why| Err(Refusal::Unavailable(why.into())));
        }
        Endpoint::Metrics | Endpoint::Api | Endpoint::Page => {
            return api::answer(gateway, endpoint, &request.head.uri).await;
        }
        Endpoint::Scheduler(_, None) | Endpoint::Unknown => {
            return Err(Refusal::NotFound("there is no such verb or page".into()));
        }
    };
    answer.map(respond::json).map_err(|why| Refusal::malformed(why, body))
}
