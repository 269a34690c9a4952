//! The lock around the ledger. Anyone may read it and tell it what the cluster has; only the holder of the one
//! `ClaimAccess` may change claims.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use extenders::{
    ledger::{Change, Hosting, Ledger},
    objects::{Custom, Object, ObjectKind, Pod},
};
use parking_lot::{Mutex, RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::{freshness::Freshness, subscription::Subscription};
use crate::support::fault::Fault;

/// One lock covers all nodes. It is never held across I/O or planning, and a scan of thousands of nodes pays for it once.
#[derive(Clone)]
pub struct SharedLedger(Arc<Shared>);

struct Shared {
    ledger: RwLock<Ledger>,
    freshness: Freshness,
    fault: Fault,
    subscriptions: Mutex<Vec<Arc<Subscription>>>,
}

pub struct ClaimAccess(SharedLedger);

/// Why the ledger cannot be taken for the cluster's state.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum NotCurrent {
    #[error("stopping after a bug")]
    Faulted,
    #[error("still reading the cluster's state")]
    Listing,
    #[error("out of touch with the API server")]
    OutOfTouch,
}

/// When it ends, it reports what changed. A panic may leave it half done, so that raises the fault before the lock is free.
pub struct Edit<'a> {
    ledger: RwLockWriteGuard<'a, Ledger>,
    shared: &'a Shared,
}

impl SharedLedger {
    pub fn new(hosting: Arc<Hosting>, fault: Fault) -> (Self, ClaimAccess) {
        let ledger = RwLock::new(Ledger::new(hosting));
        let shared =
            Self(Arc::new(Shared { ledger, freshness: Freshness::new(), fault, subscriptions: Mutex::default() }));
        (shared.clone(), ClaimAccess(shared))
    }

    pub fn read(&self) -> RwLockReadGuard<'_, Ledger> {
        self.0.ledger.read()
    }

    pub fn freshness(&self) -> &Freshness {
        &self.0.freshness
    }

    /// Whether the ledger has the whole cluster, and has kept up with it. It says nothing of who may write.
    pub fn has_read_cluster(&self) -> Result<(), NotCurrent> {
        self.has_read_cluster_into(&self.read())
    }

    /// The same for a caller that holds the lock.
    pub fn has_read_cluster_into(&self, ledger: &Ledger) -> Result<(), NotCurrent> {
        if self.0.fault.get().is_some() {
            Err(NotCurrent::Faulted)
        } else if !ledger.is_synced() {
            Err(NotCurrent::Listing)
        } else if self.0.freshness.age() > Freshness::LIMIT {
            Err(NotCurrent::OutOfTouch)
        } else {
            Ok(())
        }
    }

    /// `Change::Everything` is always delivered.
    pub fn subscribe(&self, is_wanted: fn(&Change) -> bool) -> Arc<Subscription> {
        let subscription = Arc::new(Subscription::new(is_wanted));
        self.0.subscriptions.lock().push(subscription.clone());
        subscription
    }

    /// Has subscribers look at something again, for a reason that the ledger does not know.
    pub fn announce(&self, change: &Change) {
        self.0.subscriptions.lock().iter().for_each(|subscription| subscription.offer(change));
    }

    pub fn set_hosting(&self, hosting: Arc<Hosting>) {
        self.edit().set_hosting(hosting);
    }

    /// Takes in a pod from the answer to one of our own calls.
    pub fn refresh_pod(&self, pod: Arc<Pod>) {
        self.edit().refresh_pod(pod);
    }

    /// The same for a Reservation, unless the watch has already seen it deleted.
    pub fn refresh_reservation(&self, written: Custom) {
        let mut ledger = self.edit();
        if ledger.reservation(&written.metadata.name).is_some_and(|known| known.metadata.uid == written.metadata.uid) {
            ledger.apply(Object::Reservation(written));
        }
    }

    /// For a pod that one of our own calls found to be gone.
    pub fn forget_pod(&self, uid: &str) {
        self.edit().forget_pod(uid);
    }

    pub(super) fn apply(&self, object: Object) {
        self.edit().apply(object);
    }

    pub(super) fn remove(&self, object: &Object) {
        self.edit().remove(object);
    }

    pub(super) fn begin_list(&self, kind: ObjectKind) {
        self.edit().begin_list(kind);
    }

    pub(super) fn end_list(&self, kind: ObjectKind) {
        self.edit().end_list(kind);
    }

    /// Empties a kind in one step, so that nobody sees a list under way.
    pub(super) fn list_nothing(&self, kind: ObjectKind) {
        let mut ledger = self.edit();
        ledger.begin_list(kind);
        ledger.end_list(kind);
    }

    fn edit(&self) -> Edit<'_> {
        Edit { ledger: self.0.ledger.write(), shared: &self.0 }
    }
}

impl ClaimAccess {
    pub fn edit(&self) -> Edit<'_> {
        self.0.edit()
    }
}

impl Drop for Edit<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            return self.shared.fault.raise("an edit of the ledger was cut short by a bug".into());
        }
        for change in self.ledger.take_changes() {
            self.shared.subscriptions.lock().iter().for_each(|subscription| subscription.offer(&change));
        }
    }
}

impl Deref for Edit<'_> {
    type Target = Ledger;

    fn deref(&self) -> &Ledger {
        &self.ledger
    }
}

impl DerefMut for Edit<'_> {
    fn deref_mut(&mut self) -> &mut Ledger {
        &mut self.ledger
    }
}
