//! Polling with deadlines generous enough for a busy machine.

use std::time::{Duration, Instant};

pub const DEADLINE: Duration = Duration::from_secs(60);
const INTERVAL: Duration = Duration::from_millis(50);

/// What a probe saw: `true`, `Some` and `Ok` end the wait, and the last `Err` explains a timeout.
pub trait Outcome {
    type Value;
    fn settle(self) -> Result<Self::Value, String>;
}

impl Outcome for bool {
    type Value = ();
    fn settle(self) -> Result<(), String> {
        self.then_some(()).settle()
    }
}

impl<T> Outcome for Option<T> {
    type Value = T;
    fn settle(self) -> Result<T, String> {
        self.ok_or_else(|| "it never happened".to_owned())
    }
}

impl<T, E: std::fmt::Display> Outcome for Result<T, E> {
    type Value = T;
    fn settle(self) -> Result<T, String> {
        self.map_err(|error| error.to_string())
    }
}

/// Polls `probe` until it succeeds. Panics after [`DEADLINE`].
pub async fn eventually<O: Outcome>(what: &str, probe: impl AsyncFnMut() -> O) -> O::Value {
    within(DEADLINE, what, probe).await
}

/// Polls `probe` until it succeeds. Panics after `limit`.
pub async fn within<O: Outcome>(limit: Duration, what: &str, mut probe: impl AsyncFnMut() -> O) -> O::Value {
    let start = Instant::now();
    loop {
        match probe().await.settle() {
            Ok(value) => return value,
            Err(why) => assert!(start.elapsed() < limit, "waited {limit:?} until {what}: {why}"),
        }
        // Long waits poll less often, leaving the processor to the programs that they wait for.
        tokio::time::sleep((start.elapsed() / 20).clamp(INTERVAL, 20 * INTERVAL)).await;
    }
}

/// Checks that `probe` stays true until `is_over`, and once more then.
pub async fn holds_until(is_over: impl Fn() -> bool, what: &str, mut probe: impl AsyncFnMut() -> bool) {
    eventually(&format!("it has been true for long enough that {what}"), async || {
        let is_over = is_over();
        assert!(probe().await, "it was no longer true that {what}");
        is_over
    })
    .await;
}

/// Checks that `probe` stays true for `period`. It is for faults that a timer would set off, which nothing announces.
pub async fn throughout(period: Duration, what: &str, mut probe: impl AsyncFnMut() -> bool) {
    let start = Instant::now();
    while start.elapsed() < period {
        assert!(probe().await, "after {:?} it was no longer true that {what}", start.elapsed());
        tokio::time::sleep(4 * INTERVAL).await;
    }
}
