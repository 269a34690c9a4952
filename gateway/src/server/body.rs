//! Reads request bodies within a limit for each and a budget for all.

use std::{sync::Arc, time::Duration};

use bytes::Bytes;
use http_body_util::BodyExt;
use hyper::body::{Body, Incoming};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::{Buffered, Request, Server, endpoint::Endpoint, respond::Refusal};

/// Bodies up to this size never wait behind large ones.
const SMALL: u64 = 1 << 20;
/// The large bodies in memory at once. A single larger one is read alone.
const BUDGET_MIB: u32 = 128;
/// Twice the API server's own limit on an object.
const REVIEW_LIMIT: u64 = 6 << 20;
const TELLTALE: usize = 4096;
const DRAIN_FOR: Duration = Duration::from_secs(30);

pub struct Budget(Arc<Semaphore>);

/// A body that is drained if we answer without it. Closing the connection instead would fail the
/// caller's write, and Volcano crashes on a failed prioritize call.
pub struct Unread(Option<Incoming>);

impl Default for Budget {
    fn default() -> Self {
        Self(Arc::new(Semaphore::new(BUDGET_MIB as usize)))
    }
}

impl Budget {
    async fn share(&self, bytes: u64) -> Option<OwnedSemaphorePermit> {
        self.0.clone().acquire_many_owned(bytes.div_ceil(1 << 20).min(BUDGET_MIB.into()) as u32).await.ok()
    }
}

impl Unread {
    pub fn new(body: Incoming) -> Self {
        Self(Some(body))
    }

    /// Refuses the request, having read just enough to tell which release sent it.
    pub async fn refuse(mut self, refusal: Refusal) -> Refusal {
        let mut start = Vec::new();
        while start.len() < TELLTALE
            && let Ok(Some(chunk)) = self.next().await
        {
            start.extend_from_slice(&chunk);
        }
        refusal.of(start)
    }

    async fn next(&mut self) -> Result<Option<Bytes>, Refusal> {
        let Some(body) = &mut self.0 else { return Ok(None) };
        let Some(frame) = body.frame().await else {
            self.0 = None;
            return Ok(None);
        };
        let frame = frame.map_err(|error| Refusal::Malformed(format!("the body was cut off: {error}")))?;
        Ok(Some(frame.into_data().unwrap_or_default()))
    }
}

impl Drop for Unread {
    fn drop(&mut self) {
        if let (Some(mut body), Ok(runtime)) =
            (self.0.take().filter(|body| !body.is_end_stream()), tokio::runtime::Handle::try_current())
        {
            runtime
                .spawn(tokio::time::timeout(DRAIN_FOR, async move { while let Some(Ok(_)) = body.frame().await {} }));
        }
    }
}

pub async fn buffer(server: &Server, request: Request<Unread>) -> Result<Request<Buffered>, Refusal> {
    let Request { endpoint, peer, head, mut body } = request;
    let is_scheduler = matches!(endpoint, Endpoint::Scheduler(..));
    let limit = if is_scheduler { server.gateway.roster().config.max_body_size } else { REVIEW_LIMIT };
    let declared = body.0.as_ref().and_then(|body| body.size_hint().exact());

    let (mut bytes, mut share) = (Vec::new(), None);
    while let Some(chunk) = body.next().await? {
        let size = declared.unwrap_or((bytes.len() + chunk.len()) as u64);
        if size > limit {
            return Err(Refusal::TooLarge { limit }.of(if bytes.is_empty() { chunk } else { bytes.into() }));
        }
        // Anyone may send a pod review, so one must not be able to use up the schedulers' budget.
        if size > SMALL && share.is_none() && is_scheduler {
            share = server.budget.share(declared.unwrap_or(limit)).await;
        }
        if declared == Some(chunk.len() as u64) {
            return Ok(Request { endpoint, peer, head, body: Buffered { bytes: chunk, _share: share } });
        }
        bytes.reserve(size as usize - bytes.len());
        bytes.extend_from_slice(&chunk);
    }
    Ok(Request { endpoint, peer, head, body: Buffered { bytes: bytes.into(), _share: share } })
}
