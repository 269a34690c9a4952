//! When a connection must go: it has been idle, or it is the stalest of too many that showed no credential.

use std::{net::SocketAddr, time::Duration};

use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};
use tokio_util::sync::CancellationToken;

use super::endpoint::Listener;
use crate::support::budget::{Budget, Share};

/// Longer than Go keeps an idle connection, so that it never posts on one that we are closing.
const IDLE_TIMEOUT: Duration = Duration::from_secs(120);

/// Half of the file descriptors that a process commonly gets.
static STRANGERS: Budget = Budget::new(512);

pub struct Connection {
    pub listener: Listener,
    pub peer: SocketAddr,
    pub close: CancellationToken,
    last_used: Mutex<Instant>,
    /// None once it has shown a credential.
    stranger: Mutex<Option<Share>>,
}

impl Connection {
    pub fn new(listener: Listener, peer: SocketAddr) -> Self {
        let close = CancellationToken::new();
        let stranger = Some(STRANGERS.share(1, close.clone())).into();
        Self { listener, peer, close, last_used: Instant::now().into(), stranger }
    }

    pub fn note_request(&self, has_credential: bool) {
        *self.last_used.lock() = Instant::now();
        let mut stranger = self.stranger.lock();
        if stranger.take().is_some() && !has_credential {
            *stranger = Some(STRANGERS.share(1, self.close.clone()));
        }
    }

    pub async fn must_go(&self) {
        let idle_at = || *self.last_used.lock() + IDLE_TIMEOUT;
        while Instant::now() < idle_at() && self.close.run_until_cancelled(sleep_until(idle_at())).await.is_some() {}
    }
}

#[cfg(test)]
mod tests {
    use tokio::time::{advance, timeout};

    use super::*;

    #[tokio::test(start_paused = true)]
    async fn an_idle_connection_goes_but_only_after_a_go_client_has_let_go_of_it() {
        let connection = Connection::new(Listener::Admission, ([127, 0, 0, 1], 1).into());
        advance(Duration::from_secs(100)).await;
        connection.note_request(true);
        assert!(timeout(Duration::from_secs(91), connection.must_go()).await.is_err());
        assert!(timeout(Duration::from_secs(59), connection.must_go()).await.is_ok());
    }
}
