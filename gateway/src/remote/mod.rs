//! Extenders that we call over HTTP, in either dialect.

mod breaker;
mod client;
mod kube;
mod stand_ins;
mod volcano;

use std::sync::Arc;

pub use client::ClientError;
use gateway_config::{Protocol, Remote};

use crate::{dispatch::Extender, telemetry::Metrics};

pub fn connect(
    entry: &gateway_config::Extender,
    remote: &Remote,
    max_body_size: u64,
    metrics: Arc<Metrics>,
) -> Result<Box<dyn Extender>, ClientError> {
    let client = client::Client::new(entry, remote, max_body_size, metrics)?;
    Ok(match remote.protocol {
        Protocol::Volcano => Box::new(volcano::VolcanoRemote { client, weight: entry.weight }),
        Protocol::Kube => Box::new(kube::KubeRemote::new(client, entry.weight, remote)),
    })
}

/// Brings scores into 0 to 100. Larger ones are scaled down, not cut off, so that their order survives.
fn bounded(scores: impl Iterator<Item = f64>) -> Vec<f32> {
    let scores: Vec<f64> = scores.map(|score| score.clamp(0.0, f64::MAX)).collect();
    let top = scores.iter().copied().fold(100.0, f64::max);
    scores.into_iter().map(|score| (score / top * 100.0) as f32).collect()
}
