//! The state that every request and controller shares.

mod fault;
mod shared_ledger;
mod sight;

use std::{
    sync::{
        Arc,
        atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    },
    time::Instant,
};

use arc_swap::ArcSwap;
use extenders::ledger::Ledger;
use gateway_config::Config;
use tokio::sync::{OnceCell, watch};

pub use self::{fault::Fault, shared_ledger::SharedLedger, sight::Sight};
use crate::{
    admission::{Callers, GateState},
    cluster::Cluster,
    dispatch::{Denial, Outlook, Roster, commit::Turns, notes::Notes},
    remote::ClientError,
    telemetry::Metrics,
};

const CANNOT_RENEW: &str = "the leader cannot renew its Lease";

pub struct Gateway {
    pub ledger: SharedLedger,
    pub cluster: Arc<dyn Cluster>,
    pub role: watch::Sender<Role>,
    pub fault: Fault,
    pub sight: Sight,
    pub gate: GateState,
    pub callers: Callers,
    pub notes: Notes,
    pub turns: Turns,
    pub metrics: Arc<Metrics>,
    /// Our user name on the API server, once it has told us.
    pub user: OnceCell<String>,
    roster: ArcSwap<Roster>,
    volcano_follows_nominations: AtomicBool,
    volcano_calls: AtomicU64,
    stopping: AtomicBool,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Role {
    /// Another replica leads at this URL, or none does.
    Standby(Option<Arc<str>>),
    /// The one writer, until its Lease could have lapsed. It takes no new work while it fences its
    /// predecessor or settles for its successor.
    Leader { term: Term, until: Option<Instant>, is_open: bool },
}

/// One unbroken hold of the Lease.
pub type Term = u64;

impl Gateway {
    pub fn new(config: Config, ledger: SharedLedger, cluster: Arc<dyn Cluster>) -> Result<Arc<Self>, ClientError> {
        let metrics = Arc::new(Metrics::new());
        let roster = Roster::new(config, &metrics)?;
        ledger.write().set_hosting(roster.hosting.clone());
        let role = if cluster.is_in_memory() {
            Role::Leader { term: 0, until: None, is_open: true }
        } else {
            Role::Standby(None)
        };
        let gateway = Arc::new(Self {
            fault: ledger.fault.clone(),
            sight: Sight::new(),
            ledger,
            cluster,
            role: watch::Sender::new(role),
            notes: Notes::default(),
            turns: Turns::default(),
            metrics,
            user: OnceCell::new(),
            roster: ArcSwap::from_pointee(roster),
            gate: GateState::default(),
            callers: Callers::default(),
            volcano_follows_nominations: AtomicBool::new(true),
            volcano_calls: AtomicU64::new(0),
            stopping: AtomicBool::new(false),
        });
        gateway.metrics.observe(Arc::downgrade(&gateway));
        Ok(gateway)
    }

    pub fn roster(&self) -> Arc<Roster> {
        self.roster.load_full()
    }

    /// Calls under way finish with the config that they started with.
    pub fn reconfigure(&self, config: Config) -> Result<(), ClientError> {
        let roster = Roster::new(config, &self.metrics)?;
        self.ledger.write().set_hosting(roster.hosting.clone());
        self.roster.store(Arc::new(roster));
        Ok(())
    }

    /// The current term, if this replica surely holds the Lease.
    pub fn term(&self) -> Option<Term> {
        match *self.role.borrow() {
            Role::Leader { term, until, .. } if until.is_none_or(|until| Instant::now() < until) => Some(term),
            _ => None,
        }
    }

    /// The current term, if this replica may decide for the cluster right now.
    pub fn authority(&self) -> Result<Term, Arc<Denial>> {
        self.authority_over(&self.ledger.read())
    }

    /// For callers that hold the ledger's lock, and must not act on it once a relist has begun.
    pub fn authority_over(&self, ledger: &Ledger) -> Result<Term, Arc<Denial>> {
        let now = Instant::now();
        let why = match *self.role.borrow() {
            Role::Leader { until: Some(until), .. } if now >= until => CANNOT_RENEW,
            Role::Leader { is_open: false, .. } => "leadership is changing hands",
            Role::Leader { term, .. } => match self.unfitness(ledger, now) {
                None => return Ok(term),
                Some(why) => why,
            },
            Role::Standby(_) => "no leader can be reached",
        };
        Err(Denial::ours("not_ready", Outlook::Outage, format_args!("{why}; try again shortly")))
    }

    /// Why this replica's ledger is nothing to decide on, if so.
    fn unfitness(&self, ledger: &Ledger, now: Instant) -> Option<&'static str> {
        if self.fault.get().is_some() {
            Some("stopping after a bug")
        } else if !ledger.is_synced() {
            Some("still reading the cluster's state")
        } else if self.sight.age(now) > Sight::LIMIT && !self.cluster.is_in_memory() {
            Some("out of touch with the API server")
        } else {
            None
        }
    }

    /// Why this replica should get no traffic, if so.
    pub fn unreadiness(&self) -> Option<&'static str> {
        let needs_gate = self.roster().config.admission.is_some() && !self.cluster.is_in_memory();
        self.unreadiness_apart_from_gate().or(self.gate.unreadiness().filter(|_| needs_gate))
    }

    pub fn unreadiness_apart_from_gate(&self) -> Option<&'static str> {
        let now = Instant::now();
        if self.stopping.load(Relaxed) {
            return Some("shutting down");
        }
        let unfitness = self.unfitness(&self.ledger.read(), now);
        let leaderless = match *self.role.borrow() {
            Role::Leader { until: Some(until), .. } if now >= until => Some(CANNOT_RENEW),
            Role::Leader { is_open: true, .. } | Role::Standby(Some(_)) => None,
            _ => Some("waiting for a leader"),
        };
        unfitness.or(leaderless)
    }

    pub fn begin_shutdown(&self) {
        self.stopping.store(true, Relaxed);
    }

    /// Assumed until a call shows a release older than 1.12.
    pub fn volcano_follows_nominations(&self) -> bool {
        self.volcano_follows_nominations.load(Relaxed)
    }

    pub fn volcano_calls(&self) -> u64 {
        self.volcano_calls.load(Relaxed)
    }

    pub fn note_volcano(&self, follows_nominations: bool) {
        self.volcano_calls.fetch_add(1, Relaxed);
        self.volcano_follows_nominations.store(follows_nominations, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use std::panic::{AssertUnwindSafe, catch_unwind};

    use super::*;
    use crate::cluster::memory::MemoryCluster;

    fn serving() -> Arc<Gateway> {
        let ledger = SharedLedger::default();
        let cluster = Arc::new(MemoryCluster::new(ledger.clone(), []));
        let gateway = Gateway::new(Config::default(), ledger, cluster).unwrap();
        assert!(gateway.authority().is_ok() && gateway.unreadiness().is_none());
        gateway
    }

    #[tokio::test]
    async fn a_task_that_dies_ends_readiness_and_authority() {
        for panics in [true, false] {
            let gateway = serving();
            gateway.fault.supervise("watch", async move { assert!(!panics) });
            gateway.fault.raised().await;
            assert_eq!(gateway.fault.get(), Some("the watch task has died"));
            assert!(gateway.authority().is_err() && gateway.unreadiness().is_some());
        }
    }

    fn fail_holding<T>(_guard: T) {
        panic!("a bug");
    }

    #[test]
    fn a_ledger_is_not_used_after_a_panic_in_an_edit() {
        let gateway = serving();
        let reading = || fail_holding(gateway.ledger.read());
        assert!(catch_unwind(AssertUnwindSafe(reading)).is_err() && gateway.authority().is_ok());

        let editing = || fail_holding(gateway.ledger.write());
        assert!(catch_unwind(AssertUnwindSafe(editing)).is_err());
        assert!(gateway.authority().is_err() && gateway.unreadiness().is_some());
    }
}
