use std::time::Duration;

use parking_lot::Mutex;
use tokio::time::Instant;

/// Outlasts the gap between two of Volcano's calls, so that one scan of the nodes waits once.
const REST: Duration = Duration::from_secs(2);

/// After a timeout, calls fail at once; every `REST` a single one is let through to try again.
#[derive(Default)]
pub struct Breaker {
    resting_until: Mutex<Option<Instant>>,
}

impl Breaker {
    pub fn admits(&self, timeout: Duration) -> bool {
        let mut resting_until = self.resting_until.lock();
        let Some(until) = resting_until.as_mut() else { return true };
        let now = Instant::now();
        let is_probe = now >= *until;
        if is_probe {
            *until = now + timeout;
        }
        is_probe
    }

    pub fn record(&self, timed_out: bool) {
        *self.resting_until.lock() = timed_out.then(|| Instant::now() + REST);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test(start_paused = true)]
    async fn one_probe_at_a_time_follows_a_rest() {
        let (breaker, timeout) = (Breaker::default(), Duration::from_secs(1));
        breaker.record(true);
        assert!(!breaker.admits(timeout));

        tokio::time::advance(REST).await;
        assert!(breaker.admits(timeout));
        assert!(!breaker.admits(timeout));

        breaker.record(false);
        assert!(breaker.admits(timeout) && breaker.admits(timeout));
    }
}
