//! How old our view of the cluster may be. A frozen connection and a quiet cluster look alike, so
//! each watch must keep proving that it is alive.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use extenders::objects::ObjectKind;

pub struct Freshness {
    epoch: Instant,
    /// For each essential kind, when it was last known to be current, in milliseconds from `epoch`.
    proofs: [AtomicU64; ObjectKind::ESSENTIAL.len()],
}

impl Freshness {
    /// Long enough for one watch to end, the next to hang, and a third to end.
    pub const LIMIT: Duration = Duration::from_secs(10);

    pub(super) fn new() -> Self {
        Self { epoch: Instant::now(), proofs: Default::default() }
    }

    pub(super) fn prove(&self, kind: ObjectKind, at: Instant) {
        for (_, proof) in ObjectKind::ESSENTIAL.iter().zip(&self.proofs).filter(|(essential, _)| **essential == kind) {
            proof.fetch_max(at.duration_since(self.epoch).as_millis() as u64, Relaxed);
        }
    }

    /// For a cluster that tells the ledger of each change as it makes it.
    pub(super) fn prove_for_ever(&self) {
        self.proofs.iter().for_each(|proof| proof.store(u64::MAX, Relaxed));
    }

    pub fn age(&self) -> Duration {
        let oldest = self.proofs.iter().map(|proof| proof.load(Relaxed)).min().unwrap_or(0);
        self.epoch.elapsed().saturating_sub(Duration::from_millis(oldest))
    }
}
