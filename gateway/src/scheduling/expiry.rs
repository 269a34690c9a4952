//! Ends what lasts only for a time. It runs on every replica and for every kind of cluster.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::sleep;

use super::{commit::settle_due, context::Scheduling};

const ROUND: Duration = Duration::from_millis(250);
/// Trimming the history visits every pod that a scheduler has asked about, and nothing waits for it.
const ROUNDS_PER_TRIM: u32 = 20;

pub async fn expire(scheduling: Arc<Scheduling>) {
    loop {
        for _ in 0..ROUNDS_PER_TRIM {
            sleep(ROUND).await;
            settle_due(&scheduling, false);
            scheduling.claims.expire();
        }
        let ledger = scheduling.ledger.read();
        let is_pending = |uid: &str| ledger.pending_pod(uid).is_some();
        scheduling.history.expire(Instant::now(), is_pending);
        scheduling.feedback.expire(is_pending, |key| ledger.group(key).is_some());
    }
}
