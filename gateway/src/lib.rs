//! extender-gateway: the one extender that Volcano or kube-scheduler calls.
//!
//! Each module uses only those after it: `cli`, `runtime`, `server`, `status`, `admission`, `controllers`, `protocol`,
//! `scheduling`, `leader`, `cluster`, `simulate`, `telemetry`, `support`.

// These macros panic when the reader has gone.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod admission;
mod cli;
mod cluster;
mod controllers;
mod leader;
mod protocol;
mod runtime;
mod scheduling;
mod server;
mod simulate;
mod status;
mod support;
mod telemetry;

pub use cli::main;
