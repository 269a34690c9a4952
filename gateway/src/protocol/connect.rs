//! Builds a client for each remote of a config.

use std::sync::Arc;

use gateway_config::{Config, Protocol};

use super::{
    client::{Client, ClientError},
    kube::KubeRemote,
    volcano::VolcanoRemote,
};
use crate::{
    scheduling::{Extenders, Remote, RemoteExtender},
    telemetry::Metrics,
};

pub fn connect_remotes(config: Config, metrics: &Arc<Metrics>) -> Result<Extenders, ClientError> {
    let mut remotes = Vec::new();
    for (entry, remote) in config.extenders.iter().filter_map(|entry| Some((entry, entry.remote()?))) {
        let client = Client::new(entry, remote, config.max_body_size, metrics.clone())?;
        let client: Box<dyn Remote> = match remote.protocol {
            Protocol::Volcano => Box::new(VolcanoRemote { client, weight: entry.weight }),
            Protocol::Kube => Box::new(KubeRemote::new(client, entry.weight, remote)),
        };
        remotes.push(Arc::new(RemoteExtender { config: entry.clone(), client }));
    }
    Ok(Extenders { hosting: Arc::new(config.hosting()), config, remotes })
}
