//! Time that a test or a benchmark spends on purpose. To wait for something to happen, use the `wait` module.

use std::time::{Duration, Instant};

/// The period over which a rate is measured. Returns how long it really lasted.
pub async fn measuring_window(period: Duration) -> Duration {
    let start = Instant::now();
    tokio::time::sleep(period).await;
    start.elapsed()
}

/// A blocking client's pause between its calls.
pub fn think_blocking(period: Duration) {
    std::thread::sleep(period);
}
