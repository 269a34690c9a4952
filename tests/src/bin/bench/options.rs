//! The command line.

use clap::{Parser, ValueEnum};

use crate::fleet::{Fill, LAYOUTS};

pub const CONTROL_PLANE: &str = "KUBEBUILDER_ASSETS";

/// Measures the gateway in GATEWAY_BIN, or else a fresh release build
#[derive(Parser)]
pub struct Options {
    /// [default: all]
    pub rows: Vec<Row>,
    /// Shrinks clusters, bursts and sample counts for a trial run, from 0.01 to 1
    #[arg(long, default_value = "1", value_parser = fraction)]
    pub scale: f64,
    /// Measures on this cluster only [default: both]
    #[arg(long)]
    pub fill: Option<Fill>,
    /// Multiplies what waits in the `backlog` row, whose cluster is always the full one
    #[arg(long, default_value = "1", value_parser = clap::value_parser!(u8).range(1..=20))]
    pub backlog: u8,
    /// How often the sides of a scheduler row alternate
    #[arg(long, default_value = "3", value_parser = clap::value_parser!(u8).range(1..))]
    pub rounds: u8,
    /// The sizes of cluster in the `volcano` row
    #[arg(long, value_delimiter = ',', default_value = "300,1500")]
    pub nodes: Vec<usize>,
    /// The size of a burst in the `volcano` row [default: 300, or 600 from 1,500 nodes]
    #[arg(long)]
    pub pods: Option<usize>,
    /// Measures only the cases of the `volcano` row whose names contain one of these [default: all]
    #[arg(long = "case", value_delimiter = ',')]
    pub cases: Vec<String>,
    /// Runs as the server that the gateway is compared with
    #[arg(long, hide = true)]
    pub baseline: bool,
}

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Row {
    Volcano,
    KubeScheduler,
    Filter,
    Scale,
    Predicate,
    FanOut,
    Memory,
    Backlog,
    Trace,
}

impl Options {
    pub fn scaled(&self, full: usize) -> usize {
        (full as f64 * self.scale).ceil() as usize
    }

    /// A number of nodes that holds every layout equally often.
    pub fn nodes(&self, full: usize) -> usize {
        self.scaled(full).next_multiple_of(LAYOUTS)
    }

    pub fn fills(&self) -> Vec<Fill> {
        self.fill.map_or(Fill::value_variants().to_vec(), |fill| vec![fill])
    }
}

fn fraction(text: &str) -> Result<f64, &'static str> {
    text.parse().ok().filter(|scale| (0.01..=1.0).contains(scale)).ok_or("expected a number from 0.01 to 1")
}
