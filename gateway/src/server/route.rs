//! Hands each authenticated, buffered request to whoever answers it.

use gateway_config::Protocol;
use tokio::{sync::Semaphore, task::block_in_place};

use super::{
    Buffered, Request, Server, api,
    endpoint::Endpoint,
    forward,
    respond::{self, Refusal, Response},
};
use crate::{admission, wire};

pub async fn route(server: &Server, request: Request<Buffered>) -> Result<Response, Refusal> {
    let (gateway, endpoint, body) = (&server.gateway, request.endpoint, &request.body.bytes);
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
        Endpoint::PodMutation => paced(body, || admission::mutation::review(gateway, body)).await,
        Endpoint::PodValidation => paced(body, || admission::validation::review(gateway, body)).await,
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

/// A large review takes milliseconds and several times its size to read, so those take turns, and
/// leave the threads that serve other calls free.
async fn paced(body: &[u8], review: impl FnOnce() -> Result<Vec<u8>, serde_json::Error>) -> Result<Vec<u8>, String> {
    const LARGE: usize = 64 << 10;
    static TURN: Semaphore = Semaphore::const_new(1);
    if body.len() <= LARGE {
        return review().map_err(|error| error.to_string());
    }
    let _turn = TURN.acquire().await;
    block_in_place(review).map_err(|error| error.to_string())
}
