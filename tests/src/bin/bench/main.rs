//! The benchmark suite. Each row measures both sides of its ratios in one run, checks every answer, and prints Markdown.
//!
//! It needs Linux, and everything it starts stays on loopback.

mod baseline;
mod burst;
mod client;
mod fake_api;
mod fleet;
mod launch;
mod peers;
mod report;
mod requests;
mod rows;
mod stage;
mod usage;

use std::panic::AssertUnwindSafe;
use std::process::ExitCode;
use std::time::Instant;

use clap::{Parser, ValueEnum};
use futures::FutureExt;

use crate::fleet::Fill;
use crate::stage::Stage;

const CONTROL_PLANE: &str = "KUBEBUILDER_ASSETS";

/// Measures the gateway in GATEWAY_BIN, or else a fresh release build
#[derive(Parser)]
struct Options {
    /// [default: all]
    rows: Vec<Row>,
    /// Shrinks clusters, bursts and sample counts for a trial run, from 0.01 to 1
    #[arg(long, default_value = "1", value_parser = fraction)]
    scale: f64,
    /// Measures on this cluster only [default: both]
    #[arg(long)]
    fill: Option<Fill>,
    /// Runs as the server that the gateway is compared with
    #[arg(long, hide = true)]
    baseline: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
enum Row {
    Volcano,
    Gangs,
    KubeScheduler,
    Filter,
    Scale,
    Predicate,
    FanOut,
    Memory,
    Trace,
}

impl Options {
    fn scaled(&self, full: usize) -> usize {
        (full as f64 * self.scale).ceil() as usize
    }

    /// A number of nodes that holds every layout equally often.
    fn nodes(&self, full: usize) -> usize {
        self.scaled(full).next_multiple_of(fleet::LAYOUTS)
    }

    fn fills(&self) -> Vec<Fill> {
        self.fill.map_or(Fill::value_variants().to_vec(), |fill| vec![fill])
    }
}

impl Row {
    /// Without these nothing of the row can run. A row that can do without a program says what it left out.
    fn needs(self) -> &'static [&'static str] {
        match self {
            Self::Volcano | Self::Gangs | Self::Trace => &[CONTROL_PLANE, "VOLCANO_BIN"],
            Self::KubeScheduler => &[CONTROL_PLANE],
            Self::Filter | Self::Scale | Self::Predicate | Self::FanOut | Self::Memory => &[],
        }
    }

    /// The scheduler rows share the cluster in `stage`.
    async fn run(self, options: &Options, stage: &mut Option<Stage>) {
        if !matches!(self, Self::Volcano | Self::Gangs | Self::KubeScheduler) {
            // Even an idle control plane disturbs the small measurements.
            *stage = None;
        }
        match self {
            Self::Volcano => rows::volcano::shares(options, stage).await,
            Self::Gangs => rows::volcano::gangs(options, stage).await,
            Self::KubeScheduler => rows::kube_scheduler::run(options, stage).await,
            Self::Filter => rows::filter::run(options).await,
            Self::Scale => rows::scale::run(options).await,
            Self::Predicate => rows::predicate::run(options).await,
            Self::FanOut => rows::fan_out::run(options).await,
            Self::Memory => rows::memory::run(options).await,
            Self::Trace => rows::trace::run(options).await,
        }
    }
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|scale| (0.01..=1.0).contains(scale)).ok_or("expected a number from 0.01 to 1")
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

    let (mut stage, mut outcome) = (None, ExitCode::SUCCESS);
    for &row in if options.rows.is_empty() { Row::value_variants() } else { &options.rows } {
        println!("## {}\n", name_of(row));
        if !report::has("", row.needs()) {
            continue;
        }
        let started = Instant::now();
        if AssertUnwindSafe(row.run(&options, &mut stage)).catch_unwind().await.is_err() {
            println!("**failed**: standard error has the cause\n");
            (stage, outcome) = (None, ExitCode::FAILURE);
        }
        eprintln!("{} took {:.0?}", name_of(row), started.elapsed());
    }
    outcome
}
