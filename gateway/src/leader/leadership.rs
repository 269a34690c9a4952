//! Whether this replica may write. It takes both the Lease and a ledger that has read the cluster.

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, Ordering::Relaxed},
    },
    time::Instant,
};

use extenders::ledger::Ledger;
use tokio::sync::watch;

use crate::cluster::{NotCurrent, SharedLedger};

#[derive(Clone)]
pub struct Leadership {
    pub(super) role: watch::Sender<Role>,
    ledger: SharedLedger,
    is_stopping: Arc<AtomicBool>,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// Another replica leads at this URL, or none does.
    Standby(Option<Arc<str>>),
    /// The one writer, until its Lease could have lapsed. It is not open for work while it fences its
    /// predecessor or settles for its successor.
    Leader { term: Term, until: Option<Instant>, is_open: bool },
}

/// One unbroken tenure of the Lease.
pub type Term = u64;

/// Why this replica may not write, or should get no traffic.
#[derive(Clone, Copy, Debug, PartialEq, thiserror::Error)]
pub enum NotReady {
    #[error(transparent)]
    Ledger(#[from] NotCurrent),
    #[error("the leader cannot renew its Lease")]
    CannotRenew,
    #[error("leadership is changing hands")]
    ChangingHands,
    #[error("no leader can be reached")]
    NoLeader,
    #[error("waiting for a leader")]
    AwaitingLeader,
    #[error("shutting down")]
    Stopping,
}

impl Leadership {
    pub fn standing_by(ledger: SharedLedger) -> Self {
        Self { role: watch::Sender::new(Role::Standby(None)), ledger, is_stopping: Arc::default() }
    }

    /// For the only replica that a cluster can have.
    pub fn lead_without_election(&self) {
        self.role.send_replace(Role::Leader { term: 0, until: None, is_open: true });
    }

    pub fn roles(&self) -> watch::Receiver<Role> {
        self.role.subscribe()
    }

    /// The current term, if this replica surely has the Lease.
    pub fn term(&self) -> Option<Term> {
        match *self.role.borrow() {
            Role::Leader { term, until, .. } if !has_passed(until) => Some(term),
            _ => None,
        }
    }

    /// The current term, if this replica may decide for the cluster right now.
    pub fn may_write(&self) -> Result<Term, NotReady> {
        self.may_write_from(&self.ledger.read())
    }

    /// For callers that hold the ledger's lock, and must not act on it once a relist has begun.
    pub fn may_write_from(&self, ledger: &Ledger) -> Result<Term, NotReady> {
        match *self.role.borrow() {
            Role::Leader { until, .. } if has_passed(until) => Err(NotReady::CannotRenew),
            Role::Leader { is_open: false, .. } => Err(NotReady::ChangingHands),
            Role::Leader { term, .. } => Ok(self.ledger.has_read_cluster_into(ledger).map(|()| term)?),
            Role::Standby(_) => Err(NotReady::NoLeader),
        }
    }

    /// Whether calls to this replica get answered, by itself or by the leader that it forwards them to.
    pub fn can_serve(&self) -> Result<(), NotReady> {
        if self.is_stopping.load(Relaxed) {
            return Err(NotReady::Stopping);
        }
        self.ledger.has_read_cluster()?;
        match *self.role.borrow() {
            Role::Leader { until, .. } if has_passed(until) => Err(NotReady::CannotRenew),
            Role::Leader { is_open: true, .. } | Role::Standby(Some(_)) => Ok(()),
            Role::Leader { is_open: false, .. } | Role::Standby(None) => Err(NotReady::AwaitingLeader),
        }
    }

    pub fn begin_shutdown(&self) {
        self.is_stopping.store(true, Relaxed);
    }
}

fn has_passed(deadline: Option<Instant>) -> bool {
    deadline.is_some_and(|deadline| Instant::now() >= deadline)
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;
    use crate::{
        cluster::{ClaimAccess, MemoryCluster},
        support::fault::Fault,
    };

    fn with_cluster_read() -> (Leadership, ClaimAccess, Fault) {
        let fault = Fault::default();
        let (ledger, access) = SharedLedger::new(Arc::default(), fault.clone());
        MemoryCluster::new(ledger.clone(), []);
        (Leadership::standing_by(ledger), access, fault)
    }

    fn serving() -> (Leadership, ClaimAccess, Fault) {
        let (leadership, access, fault) = with_cluster_read();
        leadership.lead_without_election();
        assert!(leadership.may_write().is_ok() && leadership.can_serve().is_ok());
        (leadership, access, fault)
    }

    #[test]
    fn having_read_the_cluster_and_having_the_lease_are_each_too_little_to_write() {
        let (standby, ..) = with_cluster_read();
        assert_eq!((standby.ledger.has_read_cluster(), standby.may_write()), (Ok(()), Err(NotReady::NoLeader)));

        let unread = Leadership::standing_by(SharedLedger::new(Arc::default(), Fault::default()).0);
        unread.lead_without_election();
        assert_eq!((unread.term(), unread.may_write()), (Some(0), Err(NotCurrent::Listing.into())));
    }

    #[tokio::test]
    async fn a_task_that_dies_ends_readiness_and_writing() {
        for panics in [true, false] {
            let (leadership, _, fault) = serving();
            fault.supervise("watch", async move { assert!(!panics) });
            fault.raised().await;
            assert_eq!(fault.get(), Some("the watch task has died"));
            assert!(leadership.may_write().is_err() && leadership.can_serve().is_err());
        }
    }

    fn fail_holding<T>(_guard: T) {
        panic!("a bug");
    }

    #[test]
    fn a_ledger_is_not_used_after_a_panic_in_an_edit() {
        let (leadership, access, _) = serving();
        let reading = || fail_holding(leadership.ledger.read());
        assert!(catch_unwind(AssertUnwindSafe(reading)).is_err() && leadership.may_write().is_ok());

        let editing = || fail_holding(access.edit());
        assert!(catch_unwind(AssertUnwindSafe(editing)).is_err());
        assert!(leadership.may_write().is_err() && leadership.can_serve().is_err());
    }
}
