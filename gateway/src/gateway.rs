//! The state that every request and controller shares.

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
use parking_lot::RwLock;
use tokio::sync::{OnceCell, watch};

use crate::{
    cluster::Cluster,
    dispatch::{Denial, Outlook, Roster, commit::Turns, notes::Notes},
    remote::ClientError,
    telemetry::Metrics,
};

/// One lock covers all nodes. It is never held across I/O, so a slow node delays no other, and a
/// scan of thousands of nodes pays for it once.
pub type SharedLedger = Arc<RwLock<Ledger>>;

pub struct Gateway {
    pub ledger: SharedLedger,
    pub cluster: Arc<dyn Cluster>,
    pub role: watch::Sender<Role>,
    pub notes: Notes,
    pub turns: Turns,
    pub metrics: Arc<Metrics>,
    /// Our user name on the API server, once it has told us.
    pub user: OnceCell<String>,
    roster: ArcSwap<Roster>,
    gate_in_force: AtomicBool,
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
            ledger,
            cluster,
            role: watch::Sender::new(role),
            notes: Notes::default(),
            turns: Turns::default(),
            metrics,
            user: OnceCell::new(),
            roster: ArcSwap::from_pointee(roster),
            gate_in_force: AtomicBool::new(false),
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
        let why = match *self.role.borrow() {
            Role::Leader { until: Some(until), .. } if Instant::now() >= until => "the leader cannot renew its Lease",
            Role::Leader { is_open: false, .. } => "leadership is changing hands",
            Role::Leader { term, .. } if ledger.is_synced() => return Ok(term),
            Role::Leader { .. } => "still reading the cluster's state",
            Role::Standby(_) => "no leader can be reached",
        };
        Err(Denial::ours("not_ready", Outlook::Outage, format_args!("{why}; try again shortly")))
    }

    /// Why this replica should get no traffic, if so.
    pub fn unreadiness(&self) -> Option<&'static str> {
        let has_leader = matches!(*self.role.borrow(), Role::Leader { is_open: true, .. } | Role::Standby(Some(_)));
        if self.stopping.load(Relaxed) {
            Some("shutting down")
        } else if !self.ledger.read().is_synced() {
            Some("reading the cluster's state")
        } else if !has_leader {
            Some("waiting for a leader")
        } else if self.roster().config.admission.is_some() && !self.cluster.is_in_memory() && !self.is_gate_in_force() {
            Some("installing the Binding gate")
        } else {
            None
        }
    }

    pub fn begin_shutdown(&self) {
        self.stopping.store(true, Relaxed);
    }

    pub fn is_gate_in_force(&self) -> bool {
        self.gate_in_force.load(Relaxed)
    }

    pub fn set_gate_in_force(&self, in_force: bool) {
        self.gate_in_force.store(in_force, Relaxed);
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
