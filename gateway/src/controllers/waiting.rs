//! Offers new room to what waits for it, at a bounded share of a core.

use std::{
    hash::Hash,
    time::{Duration, Instant},
};

use extenders::ledger::{Purpose, Snapshot, Waitlist};

use crate::cluster::SharedLedger;

/// Between sweeps it rests for this many times as long as the last one took, within `REST`.
const REST_FACTOR: u32 = 100;
const REST: (Duration, Duration) = (Duration::from_millis(100), Duration::from_secs(2));

pub struct Waiting<K> {
    pub list: Waitlist<K>,
    ledger: SharedLedger,
    purpose: Purpose,
    last_step: Instant,
    /// Of the sweep under way, or of the last.
    cost: Duration,
}

/// A snapshot that is taken when it is first needed.
pub struct LazySnapshot<'a> {
    ledger: &'a SharedLedger,
    taken: Option<Snapshot>,
}

impl<K: Clone + Eq + Hash> Waiting<K> {
    pub fn new(ledger: SharedLedger, purpose: Purpose) -> Self {
        Self { list: Waitlist::new(purpose), ledger, purpose, last_step: Instant::now(), cost: Duration::ZERO }
    }

    pub fn clear(&mut self) {
        self.list = Waitlist::new(self.purpose);
    }

    /// When `next` has work to do, if no more room opens.
    pub fn next_time(&self) -> Option<Instant> {
        if self.list.is_sweeping() {
            return Some(self.last_step);
        }
        let is_behind = !self.list.is_empty() && self.list.is_behind(self.ledger.read().openings());
        is_behind.then(|| self.last_step + (self.cost * REST_FACTOR).clamp(REST.0, REST.1))
    }

    /// Begins a sweep if one is due. With `at_once` it need not have rested.
    pub fn begin(&mut self, snapshot: &mut LazySnapshot, at_once: bool) {
        let now = Instant::now();
        if !self.list.is_sweeping() && self.next_time().is_some_and(|at| at_once || at <= now) {
            self.list.begin_sweep(snapshot.get());
            (self.cost, self.last_step) = (now.elapsed(), Instant::now());
        }
    }

    /// The next member that may fit now and passes `test`. None when the sweep is over, or at `until`.
    pub fn next(
        &mut self,
        snapshot: &mut LazySnapshot,
        until: Instant,
        test: impl Fn(&K, &Snapshot) -> bool,
    ) -> Option<K> {
        let (begun, mut found) = (Instant::now(), None);
        while found.is_none() && self.list.is_sweeping() && Instant::now() < until {
            found = self.list.step(snapshot.get()).filter(|key| test(key, snapshot.get()));
            self.last_step = Instant::now();
        }
        self.cost += self.last_step.saturating_duration_since(begun);
        found
    }
}

impl<'a> LazySnapshot<'a> {
    pub fn of(ledger: &'a SharedLedger) -> Self {
        Self { ledger, taken: None }
    }

    pub fn get(&mut self) -> &mut Snapshot {
        self.taken.get_or_insert_with(|| self.ledger.read().snapshot())
    }

    pub fn discard(&mut self) {
        self.taken = None;
    }
}
