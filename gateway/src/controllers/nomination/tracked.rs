//! What the planner remembers of a pending pod.

use std::time::{Duration, Instant};

use extenders::{ledger::Advice, objects::Text};

use crate::scheduling::Verdict;

/// An unused nomination blocks preemption, so it goes once Volcano has been idle for this long, and
/// after `LONGEST` in any case.
const UNUSED_AFTER: Duration = Duration::from_secs(8);
const LONGEST: Duration = Duration::from_secs(300);
/// The wait after an unused nomination doubles each time, from this.
const BACK_OFF: Duration = Duration::from_secs(15);
/// After so many failed plans, the wait before the next doubles from a second.
const FREE_FAILURES: u32 = 6;
const MAX_DOUBLINGS: u32 = 6;

pub struct Tracked {
    pub first_seen: Instant,
    /// A change to the pod waits until then, so that neither our own writes nor a costly pod keep the planner busy.
    pub not_before: Instant,
    /// A write or a call to the remotes is under way.
    pub is_busy: bool,
    /// The key of its gang, once it has been found to be in one.
    pub gang: Option<Text>,
    /// What the remotes have just said. It serves one plan.
    pub answer: Option<(Advice, Verdict)>,
    /// A nomination that must go, whoever wrote it.
    pub failed_nomination: Option<Text>,
    /// By the wall clock and by the idle clock.
    nominated_at: Option<(Instant, Duration)>,
    unused: Setbacks,
    failures: Setbacks,
}

#[derive(Default)]
struct Setbacks {
    count: u32,
    last: Option<Instant>,
}

/// Why a pod may not be nominated, and when to ask again.
pub enum Rest {
    /// Volcano is not trying to place it.
    Unused(Instant),
    Failing(Instant),
}

impl Tracked {
    pub fn new(now: Instant) -> Self {
        let (is_busy, gang, answer, failed_nomination, nominated_at, unused, failures) = Default::default();
        Self {
            first_seen: now,
            not_before: now,
            is_busy,
            gang,
            answer,
            failed_nomination,
            nominated_at,
            unused,
            failures,
        }
    }

    pub fn note_nominated(&mut self, now: Instant, idle: Duration) {
        self.nominated_at = Some((now, idle));
    }

    pub fn note_unused(&mut self, now: Instant) {
        (self.nominated_at, self.unused) = (None, Setbacks { count: self.unused.count + 1, last: Some(now) });
    }

    /// Its nomination could not be written or was of no use, or the remotes refused every node.
    pub fn note_failure(&mut self, now: Instant) {
        (self.nominated_at, self.failures) = (None, Setbacks { count: self.failures.count + 1, last: Some(now) });
    }

    /// A nomination by an earlier leader ages from the first time that this is asked.
    pub fn is_nomination_stale(&mut self, now: Instant, idle: Duration) -> bool {
        let (at, idle_at) = *self.nominated_at.get_or_insert((now, idle));
        idle - idle_at >= UNUSED_AFTER || now - at >= LONGEST
    }

    pub fn rest(
        &self,
        now: Instant,
        last_refused: Option<Instant>,
        last_asked: impl FnOnce() -> Option<Instant>,
    ) -> Option<Rest> {
        if let Some(until) = self.failures.rest_ends(FREE_FAILURES, Duration::from_secs(1)).filter(|until| now < *until)
        {
            return Some(Rest::Failing(until));
        }
        // A refusal shows that Volcano wants to place the pod now.
        let until = self.unused.rest_ends(0, BACK_OFF).filter(|_| last_refused < self.unused.last)?;
        if now < until {
            return Some(Rest::Unused(until));
        }
        // A pod that waits for its queue, not for a node, is never asked about, and so is tried only once.
        (last_asked() <= self.unused.last).then(|| Rest::Unused(now + BACK_OFF))
    }
}

impl Setbacks {
    fn rest_ends(&self, free: u32, first: Duration) -> Option<Instant> {
        Some(self.last? + first * (1 << self.count.checked_sub(free + 1)?.min(MAX_DOUBLINGS)))
    }
}
