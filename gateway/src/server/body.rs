//! Reads request bodies within a limit for each and a budget for all.

use std::{
    sync::atomic::{AtomicUsize, Ordering::Relaxed},
    time::Duration,
};

use bytes::Bytes;
use http::Method;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::{
    sync::{Semaphore, SemaphorePermit},
    time::{Instant, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    endpoint::Endpoint,
    request::Request,
    respond::{Refusal, Response},
    state::Server,
};
use crate::support::budget::{Budget, Share};

/// Bodies up to this size never wait behind large ones.
const SMALL: usize = 1 << 20;
/// The large bodies in memory at once. A single larger one is read alone.
const LARGE_MIB: u32 = 128;
/// Twice the API server's own limit on an object.
const REVIEW_LIMIT: u64 = 6 << 20;
/// What a request costs besides its body.
const OVERHEAD: usize = 32 << 10;
/// While others wait, a large upload gets this long, and a second more for each `SLOWEST` that arrives.
const GRACE: Duration = Duration::from_millis(500);
const SLOWEST: usize = 4 << 20;
const TELLTALE: usize = 4096;
const DRAIN_FOR: Duration = Duration::from_secs(30);

/// Anyone may send a pod review, so those have a budget apart, which covers their answers too.
static OPEN: Budget = Budget::new(64 << 20);
/// Other bodies, until they have arrived or have a place among the large ones.
static ARRIVING: Budget = Budget::new(64 << 20);
static LARGE: Semaphore = Semaphore::const_new(LARGE_MIB as usize);
static AWAITING_LARGE: AtomicUsize = AtomicUsize::new(0);

/// A scheduler's body is drained if we answer without it. Closing the connection instead would fail
/// the caller's write, and Volcano crashes on a failed prioritize call.
pub struct Unread {
    body: Option<Incoming>,
    is_schedulers: bool,
    /// Cancelled when the request must make way for newer ones.
    let_go: CancellationToken,
}

/// A body in memory, with its part of a budget.
#[derive(Default)]
pub struct Buffered {
    pub bytes: Bytes,
    share: Option<Share>,
    place: Option<(SemaphorePermit<'static>, Instant)>,
}

struct Awaiting;

impl Drop for Awaiting {
    fn drop(&mut self) {
        AWAITING_LARGE.fetch_sub(1, Relaxed);
    }
}

async fn place_among_large(bytes: u64) -> Option<(SemaphorePermit<'static>, Instant)> {
    AWAITING_LARGE.fetch_add(1, Relaxed);
    let _awaiting = Awaiting;
    let permit = LARGE.acquire_many(bytes.div_ceil(1 << 20).min(LARGE_MIB.into()) as u32).await.ok()?;
    Some((permit, Instant::now()))
}

impl Unread {
    pub fn new(body: Incoming, endpoint: Endpoint, let_go: CancellationToken) -> Self {
        Self { body: Some(body), is_schedulers: matches!(endpoint, Endpoint::Scheduler(..)), let_go }
    }

    /// Refuses the request, having read just enough to tell which release sent it.
    pub async fn refuse(mut self, refusal: Refusal) -> Refusal {
        let mut start = Vec::new();
        while self.is_schedulers
            && start.len() < TELLTALE
            && let Ok(Some(chunk)) = self.next().await
        {
            start.extend_from_slice(&chunk[..chunk.len().min(TELLTALE)]);
        }
        refusal.of(start)
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        let Some(body) = &mut self.body else { return Ok(None) };
        let Some(frame) = body.frame().await else {
            self.body = None;
            return Ok(None);
        };
        let frame = frame.map_err(|error| Refusal::Malformed(format!("the body was cut off: {error}")))?;
        Ok(Some(frame.into_data().unwrap_or_default()))
    }

    async fn next_of_large(&mut self, since: Instant, received: usize) -> Result<Option<Bytes>, Refusal> {
        let allowed = GRACE + Duration::from_secs_f64(received as f64 / SLOWEST as f64);
        while since.elapsed() < allowed || AWAITING_LARGE.load(Relaxed) == 0 {
            if let Ok(chunk) = timeout(GRACE / 5, self.next()).await {
                return chunk;
            }
        }
        Err(Refusal::Crowded)
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        let body = self.body.take().filter(|body| self.is_schedulers && !body.is_end_stream());
        if let (Some(mut body), Ok(runtime)) = (body, tokio::runtime::Handle::try_current()) {
            runtime.spawn(timeout(DRAIN_FOR, async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
    }
}

pub async fn buffer(server: &Server, request: Request<Unread>) -> Result<Request<Buffered>, Refusal> {
    let Request { endpoint, peer, head, body } = request;
    let body = match (endpoint.takes_body(), &head.method) {
        (true, &Method::POST) if body.is_schedulers => {
            read(body, endpoint, server.settings.current().config.max_body_size).await?
        }
        (true, &Method::POST) => read(body, endpoint, REVIEW_LIMIT).await?,
        _ if endpoint == Endpoint::Unknown => Buffered::default(),
        (false, &Method::GET | &Method::HEAD) if body.body.as_ref().is_none_or(Body::is_end_stream) => {
            Buffered::default()
        }
        (false, &Method::GET | &Method::HEAD) => return Err(Refusal::Malformed("a GET takes no body".into())),
        (takes_body, _) => return Err(Refusal::WrongMethod(if takes_body { "POST" } else { "GET" })),
    };
    Ok(Request { endpoint, peer, head, body })
}

async fn read(mut body: Unread, endpoint: Endpoint, limit: u64) -> Result<Buffered, Refusal> {
    let is_open = endpoint.is_open();
    let declared = body.body.as_ref().and_then(|body| body.size_hint().exact());
    let share = if is_open { &OPEN } else { &ARRIVING }.share(OVERHEAD, body.let_go.clone());
    let (mut bytes, mut held) = (Vec::new(), Buffered { share: Some(share), ..Buffered::default() });
    loop {
        let chunk = match &held.place {
            Some((_, since)) => body.next_of_large(*since, bytes.len()).await?,
            None => body.next().await?,
        };
        let Some(chunk) = chunk else {
            held.bytes = bytes.into();
            break;
        };
        let received = bytes.len() + chunk.len();
        if declared.unwrap_or(received as u64) > limit {
            return Err(Refusal::TooLarge { limit }.of(if bytes.is_empty() { chunk } else { bytes.into() }));
        }
        if declared == Some(chunk.len() as u64) {
            held.share.iter().for_each(|share| share.resize(OVERHEAD + received));
            held.bytes = chunk;
            break;
        }
        if received > SMALL && !is_open && held.place.is_none() {
            held.place = place_among_large(declared.unwrap_or(limit)).await;
            held.share = None;
        }
        // What a caller merely declares costs us little until it has a place.
        let most = if held.place.is_some() { usize::MAX } else { SMALL };
        bytes.reserve(declared.map_or(0, |declared| most.min(declared as usize)).max(received) - bytes.len());
        bytes.extend_from_slice(&chunk);
        held.share.iter().for_each(|share| share.resize(OVERHEAD + bytes.capacity()));
    }
    held.share.take_if(|_| !is_open);
    Ok(held)
}

/// Counts an answer until it has been sent. If its caller reads none, the connection must go.
pub fn charge_answer(response: Response, close: CancellationToken) -> Response {
    struct Charged {
        bytes: Bytes,
        _share: Share,
    }

    impl AsRef<[u8]> for Charged {
        fn as_ref(&self) -> &[u8] {
            &self.bytes
        }
    }

    response.map(|bytes| Bytes::from_owner(Charged { _share: OPEN.share(OVERHEAD + bytes.len(), close), bytes }))
}
