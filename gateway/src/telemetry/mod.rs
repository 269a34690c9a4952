//! Logs, traces and metrics.

mod health;
mod logs;
mod metrics;
mod traces;

pub use self::{
    logs::start,
    metrics::Metrics,
    traces::{extender_span, inject_context, request_span},
};
