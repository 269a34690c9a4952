use std::time::{Duration, Instant};

/// Within a session, calls follow each other far more closely than this.
const PAUSE: Duration = Duration::from_millis(500);

/// A clock that runs only while Volcano is not calling.
///
/// Nominations age by it. By the wall clock, one long session would age all those queued behind it,
/// and withdrawing them would make the next session longer still.
#[derive(Default)]
pub struct IdleClock {
    idle: Duration,
    calls: u64,
    last_call: Option<Instant>,
    last_tick: Option<Instant>,
}

impl IdleClock {
    /// `calls` counts all of Volcano's calls so far.
    pub fn tick(&mut self, now: Instant, calls: u64) -> Duration {
        let last_tick = self.last_tick.replace(now).unwrap_or(now);
        if std::mem::replace(&mut self.calls, calls) != calls {
            self.last_call = Some(now);
        } else if self.last_call.is_none_or(|at| now - at > PAUSE) {
            // A long gap between ticks is our own absence, and says nothing about Volcano.
            self.idle += (now - last_tick).min(PAUSE);
        }
        self.idle
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_stands_still_during_a_session_however_long() {
        let (mut clock, start) = (IdleClock::default(), Instant::now());
        let at = |tenths: u64| start + Duration::from_millis(100 * tenths);
        assert_eq!((1..=600).map(|tenths| clock.tick(at(tenths), tenths.div_ceil(3))).last(), Some(Duration::ZERO));
        assert_eq!((601..=623).map(|tenths| clock.tick(at(tenths), 200)).last(), Some(Duration::from_secs(2)));
    }
}
