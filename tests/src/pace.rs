//! Time that a test or a benchmark spends on purpose. To wait for something to happen, use the `wait` module.

use std::time::{Duration, Instant};

use tokio::time::sleep;

/// Between the rounds of a simulated controller, prober or scheduler, or the calls of a simulated client.
pub async fn between_rounds(period: Duration) {
    sleep(period).await;
}

/// The same on a thread of its own.
pub fn between_rounds_blocking(period: Duration) {
    std::thread::sleep(period);
}

/// How long a simulated network or server takes.
pub async fn latency(period: Duration) {
    sleep(period).await;
}

/// How long an injected fault is left in place.
pub async fn fault_lasts(period: Duration) {
    sleep(period).await;
}

/// How long a simulated pod runs.
pub async fn pod_runs_for(period: Duration) {
    sleep(period).await;
}

/// The period over which a rate is measured. Returns how long it really lasted.
pub async fn measuring_window(period: Duration) -> Duration {
    let start = Instant::now();
    sleep(period).await;
    start.elapsed()
}
