//! The benchmark suite. Each row measures both sides of its ratios in one run, checks every answer, and prints Markdown.
//!
//! It needs Linux, and everything it starts stays on loopback.

mod baseline;
mod burst;
mod cards;
mod client;
mod demand;
mod fake_api;
mod fed_gateway;
mod fleet;
mod hami;
mod launch;
mod options;
mod peers;
mod recorded;
mod report;
mod requests;
mod rows;
mod stage;
mod usage;
mod vgpu;

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use futures::FutureExt;

use crate::options::{CONTROL_PLANE, Options, Row};

impl Row {
    /// Without these nothing of the row can run. A row that can do without a program says what it left out.
    fn needs(self) -> &'static [&'static str] {
        match self {
            Self::Volcano | Self::Trace => &[CONTROL_PLANE, "VOLCANO_BIN"],
            Self::KubeScheduler => &[CONTROL_PLANE],
            Self::Filter | Self::Scale | Self::Predicate | Self::FanOut | Self::Memory | Self::Backlog => &[],
        }
    }

    async fn run(self, options: &Options) {
        match self {
            Self::Volcano => rows::volcano::run(options).await,
            Self::KubeScheduler => rows::kube_scheduler::run(options).await,
            Self::Filter => rows::filter::run(options).await,
            Self::Scale => rows::scale::run(options).await,
            Self::Predicate => rows::predicate::run(options).await,
            Self::FanOut => rows::fan_out::run(options).await,
            Self::Memory => rows::memory::run(options).await,
            Self::Backlog => rows::backlog::run(options).await,
            Self::Trace => rows::trace::run(options).await,
        }
    }
}

fn name_of(value: impl ValueEnum) -> String {
    value.to_possible_value().expect("no variant is hidden").get_name().to_owned()
}

/// A missed target is a result. Only a wrong answer or a broken program fails the run.
#[tokio::main]
async fn main() -> ExitCode {
    let options = Options::parse();
    if options.baseline {
        return baseline::serve().await;
    }
    launch::with_release_gateway();
    if launch::is_isolated() {
        rows::filter::run(&options).await;
        return ExitCode::SUCCESS;
    }
    report::preamble(options.scale);

    let mut outcome = ExitCode::SUCCESS;
    for &row in if options.rows.is_empty() { Row::value_variants() } else { &options.rows } {
        println!("## {}\n", name_of(row));
        if !report::has("", row.needs()) {
            continue;
        }
        let started = Instant::now();
        if AssertUnwindSafe(row.run(&options)).catch_unwind().await.is_err() {
            println!("**failed**: standard error has the cause\n");
            outcome = ExitCode::FAILURE;
        }
        eprintln!("{} took {:.0?}", name_of(row), started.elapsed());
    }
    outcome
}
