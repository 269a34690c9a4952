//! The command line.

use std::{path::PathBuf, process::ExitCode};

use clap::{Args, Parser, Subcommand};
use gateway_config::print;

use super::{
    config_file::ConfigFile,
    demo::Demo,
    explain::Explain,
    inspect::Inspect,
    serve::Serve,
    simulate::Simulate,
    terminal::{output, printable, remark},
};
use crate::{support::tls, telemetry};

/// One scheduler extender for Volcano and kube-scheduler, with GPU sharing and RDMA built in
#[derive(Parser)]
#[command(name = "extender-gateway", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Schedule sample jobs on a sample cluster, through the real endpoints
    Demo(Demo),
    /// Serve schedulers
    Serve(Serve),
    /// Validate a config, and show which extender handles which resource and verb
    Check { file: PathBuf },
    /// Print scheduler settings, CRDs or the config's schema
    #[command(subcommand)]
    Print(Print),
    /// Show each card, NIC and Reservation of a running gateway, with its pods
    Inspect(Inspect),
    /// Say why a pod is pending
    Explain(Explain),
    /// Replay a trace of pods under one or more configs
    Simulate(Simulate),
}

#[derive(Subcommand)]
enum Print {
    /// A scheduler config for Volcano that is safe with this gateway config
    Volcano {
        #[command(flatten)]
        target: Target,
        /// Such as 1.15.1, or pr2683 for a build of that pull request
        #[arg(long, value_name = "VERSION")]
        volcano_version: String,
    },
    /// A KubeSchedulerConfiguration that is safe with this gateway config
    KubeScheduler(Target),
    /// The Device and Reservation CRDs
    Crds,
    /// The JSON Schema of the config file, for editors
    Schema,
}

#[derive(Args)]
struct Target {
    #[command(flatten)]
    config: ConfigFile,
    /// Where the scheduler reaches the gateway
    #[arg(long)]
    url: String,
}

pub fn main() -> ExitCode {
    match Cli::parse().run() {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            format!("error: {error:#}").lines().for_each(|line| remark(&printable(line)));
            ExitCode::FAILURE
        }
    }
}

impl Cli {
    fn run(self) -> anyhow::Result<()> {
        match self.command {
            Command::Demo(demo) => run_async("warn", demo.run()),
            Command::Serve(serve) => run_async("info", serve.run()),
            Command::Check { file } => {
                let config = ConfigFile { file: Some(file) }.load()?;
                config.warnings().iter().for_each(|warning| remark(&format!("warning: {warning}")));
                output(&print::summary(&config))
            }
            Command::Print(Print::Volcano { target, volcano_version }) => {
                output(&print::volcano(&target.config.load()?, &target.url, &volcano_version)?)
            }
            Command::Print(Print::KubeScheduler(target)) => {
                output(&print::kube_scheduler(&target.config.load()?, &target.url)?)
            }
            Command::Print(Print::Crds) => output(print::CRDS),
            Command::Print(Print::Schema) => output(&print::schema()),
            Command::Inspect(inspect) => run_async("warn", inspect.run()),
            Command::Explain(explain) => run_async("warn", explain.run()),
            Command::Simulate(simulate) => simulate.run(),
        }
    }
}

fn run_async(log_level: &str, command: impl Future<Output = anyhow::Result<()>>) -> anyhow::Result<()> {
    tls::install_provider();
    let _telemetry = telemetry::start(log_level)?;
    tokio::runtime::Runtime::new()?.block_on(command)
}
