//! The ledger's changes, collected for one reader.

use extenders::ledger::Change;
use foldhash::HashSet;
use parking_lot::Mutex;
use tokio::sync::Notify;

/// A change that happens again before it is read is kept once.
pub struct Subscription {
    is_wanted: fn(&Change) -> bool,
    unread: Mutex<HashSet<Change>>,
    arrival: Notify,
}

impl Subscription {
    pub(super) fn new(is_wanted: fn(&Change) -> bool) -> Self {
        Self { is_wanted, unread: Mutex::default(), arrival: Notify::new() }
    }

    pub(super) fn offer(&self, change: &Change) {
        if *change == Change::Everything || (self.is_wanted)(change) {
            self.unread.lock().insert(change.clone());
            self.arrival.notify_one();
        }
    }

    /// Returns once there is something to `take`.
    pub async fn arrived(&self) {
        while self.unread.lock().is_empty() {
            self.arrival.notified().await;
        }
    }

    pub fn take(&self) -> HashSet<Change> {
        std::mem::take(&mut self.unread.lock())
    }
}
