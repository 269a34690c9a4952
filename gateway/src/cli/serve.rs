//! `serve`: runs the gateway until a signal.

use std::{net::SocketAddr, path::PathBuf};

use anyhow::anyhow;
use gateway_config::{Config, Overrides};
use tokio::signal::unix::{SignalKind, signal};

use super::config_file::ConfigFile;
use crate::{
    cluster::Api,
    runtime::{Running, for_memory_cluster},
    support::manifests,
};

#[derive(clap::Args)]
pub struct Serve {
    #[command(flatten)]
    config: ConfigFile,
    /// The address for schedulers and operators [default: 127.0.0.1:8888]
    #[arg(long, value_name = "ADDR")]
    listen: Option<SocketAddr>,
    /// [default: $KUBECONFIG, ~/.kube/config, then the pod's service account]
    #[arg(long, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// Serve an in-memory cluster made of these manifests, instead of Kubernetes
    #[arg(long, value_name = "FILE", num_args = 1.., conflicts_with = "kubeconfig")]
    cluster: Vec<PathBuf>,
}

impl Serve {
    pub async fn run(self) -> anyhow::Result<()> {
        let stopped = stop_signal()?;
        let overrides = Overrides { listen: self.listen };
        let config = Config::load(self.config.file.as_deref(), &overrides)?;
        let running = if self.cluster.is_empty() {
            config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
            Running::on_kubernetes(config, Api::connect(self.kubeconfig.as_deref()).await?).await?
        } else {
            let files = self.cluster.iter().map(|file| manifests::read(file)).collect::<Result<Vec<_>, _>>()?;
            Running::in_memory(config, files.into_iter().flatten()).await?
        };
        let (fault, is_in_memory) = (running.fault.clone(), !self.cluster.is_empty());
        running.follow_config(move || {
            let config = Config::load(self.config.file.as_deref(), &overrides)?;
            Ok(if is_in_memory { for_memory_cluster(config) } else { config })
        });
        tokio::select! {
            () = stopped => {}
            () = fault.raised() => {}
        }
        running.stop().await;
        fault.get().map_or(Ok(()), |what| Err(anyhow!("{what}")))
    }
}

pub fn stop_signal() -> std::io::Result<impl Future<Output = ()>> {
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    Ok(async move {
        tokio::select! {
            _ = terminate.recv() => {}
            _ = interrupt.recv() => {}
        }
    })
}
