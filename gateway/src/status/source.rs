//! What the operators' views are drawn from. They only read.

use std::sync::Arc;

use crate::{
    leader::NotReady,
    scheduling::{Denial, Scheduling},
};

pub struct StatusSource {
    pub scheduling: Arc<Scheduling>,
    /// Such a cluster has no API server, and so no webhooks to wait for.
    pub is_in_memory: bool,
}

#[derive(Debug, thiserror::Error)]
pub enum Unready {
    #[error(transparent)]
    Replica(#[from] NotReady),
    #[error("{0}")]
    Webhooks(&'static str),
}

impl StatusSource {
    /// Whether this replica should get traffic.
    pub fn readiness(&self) -> Result<(), Unready> {
        let Scheduling { leadership, settings, gate, .. } = &*self.scheduling;
        leadership.can_serve()?;
        let needs_gate = settings.current().config.admission.is_some() && !self.is_in_memory;
        gate.unreadiness().filter(|_| needs_gate).map_or(Ok(()), |why| Err(Unready::Webhooks(why)))
    }

    /// Whether this replica's view has the placements in flight.
    pub fn is_whole(&self) -> Result<(), Arc<Denial>> {
        self.scheduling.leadership.may_write().map(drop).map_err(Denial::not_ready)
    }
}
