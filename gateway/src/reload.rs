//! Applies changes of the config while serving.

use std::{path::PathBuf, sync::Arc, time::Duration};

use gateway_config::{Config, Overrides};

use crate::gateway::Gateway;

/// Reading the contents again and again also catches a ConfigMap's symlink swap, and changes to the
/// token and certificate files that the config names.
const POLL: Duration = Duration::from_millis(500);

pub async fn follow(gateway: Arc<Gateway>, file: Option<PathBuf>, overrides: Overrides) {
    let source = Arc::new((file, overrides));
    let mut handled = Ok(gateway.roster().config.clone());
    let mut previous = handled.clone();
    loop {
        tokio::time::sleep(POLL).await;
        let source = source.clone();
        let load = tokio::task::spawn_blocking(move || {
            Config::load(source.0.as_deref(), &source.1).map_err(|error| error.to_string())
        });
        let Ok(loaded) = load.await else { return };
        // The first half of a file that is being written can be valid too, so a change must hold still.
        if std::mem::replace(&mut previous, loaded.clone()) != loaded || loaded == handled {
            continue;
        }
        handled = loaded.clone();
        match loaded.and_then(|config| apply(&gateway, config)) {
            Ok(()) => {
                tracing::info!("applied the changed config");
                gateway.metrics.config_reloaded("applied");
            }
            Err(error) => {
                tracing::error!(error, "the changed config is invalid; keeping the last good one");
                gateway.metrics.config_reloaded("invalid");
            }
        }
    }
}

fn apply(gateway: &Gateway, wanted: Config) -> Result<(), String> {
    let running = &gateway.roster().config;
    let mut admission = running.admission.clone();
    if let (Some(running), Some(wanted)) = (&mut admission, &wanted.admission) {
        running.validate = wanted.validate;
        running.scheduler_names.clone_from(&wanted.scheduler_names);
    }
    let leader_election = running.leader_election.clone();
    let config = Config {
        listen: running.listen,
        advertise_address: running.advertise_address,
        admission,
        leader_election,
        ..wanted.clone()
    };
    if config != wanted {
        tracing::warn!(
            "changes to listen, advertiseAddress, admission and leaderElection take effect at the next start"
        );
    }
    config.warnings().iter().for_each(|warning| tracing::warn!("{warning}"));
    gateway.reconfigure(config).map_err(|error| error.to_string())
}
