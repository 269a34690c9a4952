//! The leader's background duties. Each compares the ledger with what should be, and writes the
//! difference; a write that fails is found again on the next round.

mod allocatable;
mod pending;
pub mod reservations;
mod writes;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::time::sleep;

use crate::{
    cluster::kubernetes::Api,
    dispatch::commit::settle_due,
    gateway::{Gateway, Term},
};

const ROUND: Duration = Duration::from_millis(250);

pub fn start(gateway: &Arc<Gateway>, api: &Api) {
    gateway.fault.supervise("allocatable", allocatable::publish(gateway.clone(), api.clone()));
    gateway.fault.supervise("marking", pending::mark(gateway.clone()));
    gateway.fault.supervise("release", pending::release(gateway.clone(), api.clone()));
    gateway.fault.supervise("waking", pending::wake(gateway.clone()));
    gateway.fault.supervise("Reservation", reservations::manage(gateway.clone(), api.clone()));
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
async fn next_round(gateway: &Gateway) -> Term {
    loop {
        sleep(ROUND).await;
        if let Ok(term) = gateway.authority() {
            return term;
        }
    }
}
