//! Limits how often something is logged.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_secs(10);

/// Keeps an error that recurs with every call from flooding the log.
#[derive(Default)]
pub struct Throttle(Mutex<Option<Instant>>);

impl Throttle {
    pub fn is_due(&self) -> bool {
        let mut last = self.0.lock();
        last.take_if(|last| last.elapsed() > PERIOD);
        last.is_none().then(|| *last = Some(Instant::now())).is_some()
    }
}
