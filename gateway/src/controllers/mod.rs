//! The leader's background duties. Each compares the ledger with what should be, and writes the
//! difference; a write that fails is found again on the next round.

mod allocatable;
mod pending;
pub mod reservations;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{StreamExt, stream};
use tokio::time::sleep;

use crate::{
    cluster::{ClusterError, kubernetes::Api},
    dispatch::commit::settle_due,
    gateway::Gateway,
};

const ROUND: Duration = Duration::from_millis(250);
const PARALLEL_WRITES: usize = 16;

pub fn start(gateway: &Arc<Gateway>, api: &Api) {
    tokio::spawn(allocatable::publish(gateway.clone(), api.clone()));
    tokio::spawn(pending::mark(gateway.clone()));
    tokio::spawn(pending::wake(gateway.clone()));
    tokio::spawn(reservations::manage(gateway.clone(), api.clone()));
}

/// Expires what is held only for a time. It runs on every replica and for every kind of cluster.
pub async fn expire(gateway: Arc<Gateway>) {
    loop {
        sleep(ROUND).await;
        let now = Instant::now();
        settle_due(&gateway, false);
        gateway.ledger.write().expire_soft(now);
        let ledger = gateway.ledger.read();
        gateway.notes.expire(now, |uid| ledger.pending_pod(uid).is_some());
    }
}

/// Waits for the next round in which this replica may write.
async fn next_round(gateway: &Gateway) {
    sleep(ROUND).await;
    while gateway.authority().is_err() {
        sleep(ROUND).await;
    }
}

/// Whether all of the writes went through. After a real failure it pauses, so as not to flood.
async fn write_all<F: Future<Output = Result<(), ClusterError>>>(what: &str, writes: Vec<F>) -> bool {
    let outcomes: Vec<_> = stream::iter(writes).buffer_unordered(PARALLEL_WRITES).collect().await;
    let errors: Vec<ClusterError> = outcomes.into_iter().filter_map(Result::err).collect();
    if let Some(error) = errors.iter().find(|error| !error.is_stale()) {
        tracing::warn!(%error, "could not {what}; will try again");
        sleep(ROUND * 8).await;
    }
    errors.is_empty()
}
