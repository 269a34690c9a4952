//! What the planner remembers of a pending pod.

use std::time::{Duration, Instant};

use extenders::objects::Text;

/// An unused nomination blocks preemption, so it goes once Volcano has been idle for this long, and
/// after `LONGEST` in any case.
const UNUSED_AFTER: Duration = Duration::from_secs(8);
const LONGEST: Duration = Duration::from_secs(300);
/// The wait before a pod is nominated again doubles each time, from this.
const BACK_OFF: Duration = Duration::from_secs(15);

pub struct Tracked {
    pub first_seen: Instant,
    /// A change to the pod waits until then, so that neither our own writes nor a costly pod keep the planner busy.
    pub not_before: Instant,
    pub is_being_written: bool,
    /// The key of its gang, once it has been found to be in one.
    pub gang: Option<Text>,
    /// By the wall clock and by the idle clock.
    nominated_at: Option<(Instant, Duration)>,
    withdrawn_at: Option<Instant>,
    withdrawals: u32,
}

impl Tracked {
    pub fn new(now: Instant) -> Self {
        let (gang, nominated_at, withdrawn_at) = Default::default();
        Self {
            first_seen: now,
            not_before: now,
            is_being_written: false,
            gang,
            nominated_at,
            withdrawn_at,
            withdrawals: 0,
        }
    }

    pub fn nominate(&mut self, now: Instant, idle: Duration) {
        self.nominated_at = Some((now, idle));
    }

    pub fn withdraw(&mut self, now: Instant) {
        (self.nominated_at, self.withdrawn_at, self.withdrawals) = (None, Some(now), self.withdrawals + 1);
    }

    /// A nomination by an earlier leader ages from the first time that this is asked.
    pub fn is_nomination_stale(&mut self, now: Instant, idle: Duration) -> bool {
        let (at, idle_at) = *self.nominated_at.get_or_insert((now, idle));
        idle - idle_at >= UNUSED_AFTER || now - at >= LONGEST
    }

    /// When to ask again, if the pod may not be nominated after a withdrawal.
    pub fn rests_until(&self, now: Instant, last_asked: impl FnOnce() -> Option<Instant>) -> Option<Instant> {
        let withdrawn_at = self.withdrawn_at?;
        let until = withdrawn_at + BACK_OFF * (1 << (self.withdrawals - 1).min(6));
        if now < until {
            return Some(until);
        }
        // A pod that waits for its queue, not for a node, is never asked about, and so is tried only once.
        last_asked().is_none_or(|asked| asked <= withdrawn_at).then(|| now + BACK_OFF)
    }
}
