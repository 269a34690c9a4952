//! The lock around the ledger.

use std::{
    ops::{Deref, DerefMut},
    sync::Arc,
};

use extenders::ledger::Ledger;
use parking_lot::{RwLock, RwLockReadGuard, RwLockWriteGuard};

use super::Fault;

/// One lock covers all nodes. It is never held across I/O, so a slow node delays no other, and a
/// scan of thousands of nodes pays for it once.
#[derive(Clone, Default)]
pub struct SharedLedger {
    lock: Arc<RwLock<Ledger>>,
    pub(super) fault: Fault,
}

/// A panic during an edit may leave it half done, so that raises the fault before the lock is free.
pub struct Edit<'a> {
    ledger: RwLockWriteGuard<'a, Ledger>,
    fault: &'a Fault,
}

impl SharedLedger {
    pub fn read(&self) -> RwLockReadGuard<'_, Ledger> {
        self.lock.read()
    }

    pub fn write(&self) -> Edit<'_> {
        Edit { ledger: self.lock.write(), fault: &self.fault }
    }
}

impl Drop for Edit<'_> {
    fn drop(&mut self) {
        if std::thread::panicking() {
            self.fault.raise("an edit of the ledger was cut short by a bug".into());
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
