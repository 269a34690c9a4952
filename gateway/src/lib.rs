//! extender-gateway: the one extender that Volcano or kube-scheduler calls.
//!
//! A request passes `server`, then `wire`, then `dispatch`, which asks the hosted extenders through
//! the ledger and the `remote` ones over HTTP. `cluster` feeds the ledger and takes the writes.

// These macros panic when the reader has gone.
#![warn(clippy::print_stdout, clippy::print_stderr)]

mod admission;
mod annotations;
mod budget;
mod causes;
mod cli;
mod cluster;
mod commands;
mod controllers;
mod dispatch;
mod explain;
mod gateway;
mod html;
mod http_client;
mod nominate;
mod reload;
mod remote;
mod server;
mod simulate;
mod survey;
mod telemetry;
mod tls;
mod views;
mod wire;

use std::process::ExitCode;

use clap::Parser;

pub fn main() -> ExitCode {
    match cli::Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            format!("error: {error:#}").lines().for_each(|line| cli::remark(&commands::printable(line)));
            ExitCode::FAILURE
        }
    }
}
