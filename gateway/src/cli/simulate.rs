//! `simulate`: compares configs on a trace.

use std::{fs::File, path::PathBuf, sync::Arc};

use anyhow::{Context, ensure};
use clap::{ArgGroup, value_parser};
use extenders::model::DeviceKind;
use gateway_config::{Config, Overrides};
use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use super::terminal::{output, output_json, printable, table};
use crate::simulate::{Candidate, Protocol, Trace, compare, placements, report};

#[derive(clap::Args)]
#[command(group = ArgGroup::new("random").multiple(true))]
pub struct Simulate {
    /// openb CSV, or the output of `kubectl get nodes,devices -o yaml` [default: a synthetic trace]
    #[arg(long, value_name = "FILE", requires = "pods")]
    nodes: Option<PathBuf>,
    /// openb CSV, or the output of `kubectl get pods -A -o yaml`
    #[arg(long, value_name = "FILE", requires = "nodes")]
    pods: Option<PathBuf>,
    /// Repeat it to compare configs side by side [default: the default config]
    #[arg(long = "config", value_name = "FILE")]
    configs: Vec<PathBuf>,
    /// Shuffle the pods, and sample them until they ask for this much of the cluster's GPUs
    #[arg(long, value_name = "PERCENT", group = "random", value_parser = percent)]
    fill: Option<f64>,
    /// Keep pods coming, while random ones leave to hold the load at the fill, or at 100%
    #[arg(long, group = "random")]
    departures: bool,
    /// Average this many shuffles
    #[arg(long, value_name = "N", default_value_t = 1, value_parser = value_parser!(u32).range(1..=1000))]
    seeds: u32,
    /// The seed of the first shuffle
    #[arg(long, value_name = "N", default_value_t = 0, requires = "random")]
    first_seed: u32,
    /// Let each pod arrive as N replicas of a Deployment
    #[arg(long, value_name = "N", default_value_t = 1, requires = "random", value_parser = value_parser!(u16).range(1..=1000))]
    replicas: u16,
    /// Print JSON, with each seed's figures
    #[arg(long)]
    json: bool,
    /// Write `pod,node,gpus` as CSV, for the first config and seed
    #[arg(long, value_name = "FILE")]
    placements: Option<PathBuf>,
    /// Write one self-contained HTML page with plots
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
}

impl Simulate {
    pub fn run(self) -> anyhow::Result<()> {
        let protocol = match self.fill {
            _ if self.departures => Protocol::Churn(self.fill.unwrap_or(100.0)),
            Some(load) => Protocol::Fill(load),
            None => Protocol::AsWritten,
        };
        ensure!(
            self.seeds == 1 || protocol != Protocol::AsWritten,
            "--seeds needs --fill or --departures: without them pods arrive in file order, and every run is the same"
        );
        self.check_outputs()?;
        let mut trace = match self.nodes.as_ref().zip(self.pods.as_ref()) {
            Some((nodes, pods)) => Trace::read(nodes, pods)?,
            None => Trace::synthetic()?,
        };
        trace.replicas = self.replicas.into();
        protocol.check(&trace)?;
        let candidates = self.candidates(&mut trace.notes)?;
        let seeds: Vec<u64> = (u64::from(self.first_seed)..).take(self.seeds as usize).collect();

        let style = ProgressStyle::with_template("{wide_bar} {percent}%, {eta} left")?;
        let progress = ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear);
        let (comparison, placed) = compare(&trace, protocol, &candidates, &seeds, &progress);
        drop(progress);

        // The figures come first, so that a long run is not lost to a file that cannot be written.
        if self.json {
            output_json(&comparison)?;
        } else {
            let header = ["MEASURE"].into_iter().chain(candidates.iter().map(|candidate| candidate.name.as_str()));
            let notes: String = comparison.notes.iter().map(|note| printable(note) + "\n").collect();
            output(&format!("{}\n{notes}\n{}", comparison.headline(), table(header, comparison.rows())))?;
        }
        let cannot_write = |file: &PathBuf| format!("cannot write {}", file.display());
        if let Some(file) = &self.placements {
            let written = File::create(file).map_err(Into::into).and_then(|to| placements::write(to, &trace, &placed));
            written.with_context(|| cannot_write(file))?;
        }
        if let Some(file) = &self.report {
            std::fs::write(file, report::render(&comparison)?).with_context(|| cannot_write(file))?;
        }
        Ok(())
    }

    fn check_outputs(&self) -> anyhow::Result<()> {
        let inputs = self.nodes.iter().chain(&self.pods).chain(&self.configs);
        let inputs: Vec<PathBuf> = inputs.filter_map(|file| file.canonicalize().ok()).collect();
        for file in self.placements.iter().chain(&self.report) {
            let is_input = file.canonicalize().is_ok_and(|file| inputs.contains(&file));
            ensure!(!is_input, "{} is an input, and would be overwritten", file.display());
        }
        Ok(())
    }

    fn candidates(&self, notes: &mut Vec<String>) -> anyhow::Result<Vec<Candidate>> {
        let mut candidate = |name: String, config: Config| {
            let hosting = config.hosting();
            let places_cards = hosting.extenders.iter().any(|hosted| hosted.kind == DeviceKind::Gpu);
            ensure!(places_cards, "{name} has no {}, so there is nothing to simulate", DeviceKind::Gpu.extender());
            if hosting.extenders.len() < config.extenders.len() {
                notes.push(format!("The remote extenders of {name} are not called."));
            }
            Ok(Candidate { name, hosting: Arc::new(hosting) })
        };
        if self.configs.is_empty() {
            return Ok(vec![candidate("default".into(), Config::default())?]);
        }
        let load =
            |file: &PathBuf| candidate(file.display().to_string(), Config::load(Some(file), &Overrides::default())?);
        self.configs.iter().map(load).collect()
    }
}

fn percent(text: &str) -> Result<f64, &'static str> {
    let load = text.trim_end_matches('%').parse().ok().filter(|load| (1.0..=1000.0).contains(load));
    load.ok_or("expected a percentage from 1 to 1000")
}
