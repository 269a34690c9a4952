//! What answering a scheduler takes.

use std::sync::Arc;

use super::{
    callers_seen::{RecentBinders, VolcanoCalls},
    claims::Claims,
    denial::Denial,
    extenders::{Extenders, Settings},
    feedback::Feedback,
    gate::GateState,
    history::CallHistory,
    pod_locks::PodLocks,
};
use crate::{
    cluster::{ClaimAccess, ClusterClient, SharedLedger},
    leader::{Leadership, Term},
    telemetry::Metrics,
};

pub struct Scheduling {
    pub settings: Settings,
    pub ledger: SharedLedger,
    pub claims: Arc<Claims>,
    pub leadership: Leadership,
    pub cluster: ClusterClient,
    pub locks: Arc<PodLocks>,
    pub history: Arc<CallHistory>,
    pub feedback: Arc<Feedback>,
    pub gate: Arc<GateState>,
    pub binders: Arc<RecentBinders>,
    pub volcano: Arc<VolcanoCalls>,
    pub metrics: Arc<Metrics>,
}

impl Scheduling {
    pub fn new(
        extenders: Extenders,
        (ledger, access): (SharedLedger, ClaimAccess),
        cluster: ClusterClient,
        metrics: Arc<Metrics>,
    ) -> Arc<Self> {
        let leadership = Leadership::standing_by(ledger.clone());
        let (locks, history, feedback, gate, binders) = Default::default();
        Arc::new(Self {
            settings: Settings::new(extenders),
            claims: Arc::new(Claims::new(access, leadership.clone())),
            volcano: Arc::new(VolcanoCalls::new(ledger.clone())),
            ledger,
            leadership,
            cluster,
            locks,
            history,
            feedback,
            gate,
            binders,
            metrics,
        })
    }

    pub(super) fn may_write(&self) -> Result<Term, Arc<Denial>> {
        self.leadership.may_write().map_err(Denial::not_ready)
    }
}
