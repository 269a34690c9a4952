//! Hands each authenticated, buffered request to whoever answers it.

use gateway_config::{Protocol, Verb};
use tokio::{sync::Semaphore, task::block_in_place};

use super::{
    api::answer_operator,
    body::Buffered,
    endpoint::Endpoint,
    forward::{is_trusted_review, to_leader},
    request::Request,
    respond::{self, Refusal, Response},
    state::Server,
};
use crate::{
    admission::{answer_probe, mutate_pod, review_binding, validate_pod},
    protocol::{kube::answer_kube, volcano::answer_volcano},
};

pub async fn route(server: &Server, request: Request<Buffered>) -> Result<Response, Refusal> {
    let (endpoint, body) = (request.endpoint, &request.body.bytes);
    if let Some(answer) = (endpoint == Endpoint::BindingReview).then(|| answer_probe(body)).flatten() {
        return Ok(respond::json(answer));
    }
    if endpoint == Endpoint::Scheduler(Protocol::Volcano, Some(Verb::Predicate)) {
        server.schedulers.scheduling.volcano.note_predicate();
    }
    if endpoint.belongs_to_leader()
        && let Some(response) = to_leader(server, &request).await?
    {
        return Ok(response);
    }

    let answer = match endpoint {
        Endpoint::Scheduler(Protocol::Volcano, Some(verb)) => {
            answer_volcano(&server.schedulers, verb, body).await.map_err(|error| error.to_string())
        }
        Endpoint::Scheduler(Protocol::Kube, Some(verb)) => {
            answer_kube(&server.schedulers, verb, request.head.uri.query(), body)
                .await
                .map_err(|error| error.to_string())
        }
        Endpoint::PodMutation => paced(body, || mutate_pod(&server.reviewer, body)).await,
        Endpoint::PodValidation => paced(body, || validate_pod(&server.reviewer, body)).await,
        Endpoint::BindingReview | Endpoint::PeerBindingReview => {
            review_binding(&server.schedulers.scheduling, body, is_trusted_review(&request))
                .await
                .map_err(|error| error.to_string())
        }
        Endpoint::Health => return Ok(respond::text("ok")),
        Endpoint::Ready => {
            return server
                .status
                .readiness()
                .map(|()| respond::text("ok"))
                .map_err(|why| Refusal::Unavailable(why.to_string()));
        }
        Endpoint::Metrics | Endpoint::Api | Endpoint::Page => {
            return answer_operator(server, endpoint, &request.head.uri).await;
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
