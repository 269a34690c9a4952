//! Pauses between retries.

use std::time::Duration;

use backon::{BackoffBuilder, ExponentialBackoff, ExponentialBuilder};

/// Each pause is about twice the last, up to `longest` plus jitter, so that replicas do not retry in step.
pub struct BackOff {
    builder: ExponentialBuilder,
    pauses: ExponentialBackoff,
}

impl BackOff {
    pub fn new(first: Duration, longest: Duration) -> Self {
        let builder = ExponentialBuilder::new().with_min_delay(first).with_max_delay(longest);
        let builder = builder.with_jitter().without_max_times();
        Self { pauses: builder.build(), builder }
    }

    pub fn next_pause(&mut self) -> Duration {
        self.pauses.next().unwrap_or_default()
    }

    pub fn reset(&mut self) {
        self.pauses = self.builder.build();
    }
}
