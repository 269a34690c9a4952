//! How old our view of the cluster may be. A frozen connection and a quiet cluster look alike, so
//! each watch must keep proving that it is alive.

use std::{
    sync::atomic::{AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use extenders::objects::ObjectKind;

pub struct Sight {
    epoch: Instant,
    /// Milliseconds from `epoch`, for each kind.
    proofs: [AtomicU64; ObjectKind::ALL.len()],
}

impl Sight {
    /// Long enough for one watch to end, the next to hang, and a third to end.
    pub const LIMIT: Duration = Duration::from_secs(10);

    pub fn new() -> Self {
        Self { epoch: Instant::now(), proofs: Default::default() }
    }

    pub fn prove(&self, kind: ObjectKind, at: Instant) {
        self.proofs[kind as usize].fetch_max(at.duration_since(self.epoch).as_millis() as u64, Relaxed);
    }

    pub fn age(&self, now: Instant) -> Duration {
        let oldest = self.proofs.iter().map(|proof| proof.load(Relaxed)).min().unwrap_or(0);
        now.duration_since(self.epoch + Duration::from_millis(oldest))
    }
}
