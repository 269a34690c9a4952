//! What operators see of a running gateway: commands, the status page, metrics and traces.

mod commands;
#[path = "../common/mod.rs"]
mod common;
mod metrics;
mod page;
mod support;
mod traces;
