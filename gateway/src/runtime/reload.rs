//! Applies changes of the config while serving.

use std::{sync::Arc, time::Duration};

use extenders::ledger::Change;
use gateway_config::{Config, ConfigError};

use crate::{protocol::connect::connect_remotes, scheduling::Scheduling};

/// Reading the contents again and again also catches a ConfigMap's symlink swap, and changes to the
/// token and certificate files that the config names.
const READ_EVERY: Duration = Duration::from_millis(500);

pub async fn follow_config(
    scheduling: Arc<Scheduling>,
    load: impl Fn() -> Result<Config, ConfigError> + Send + Sync + 'static,
) {
    let load = Arc::new(load);
    let mut handled = Ok(scheduling.settings.current().config.clone());
    let mut previous = handled.clone();
    loop {
        tokio::time::sleep(READ_EVERY).await;
        let load = load.clone();
        let Ok(loaded) = tokio::task::spawn_blocking(move || load().map_err(|error| error.to_string())).await else {
            return;
        };
        // The first half of a file that is being written can be valid too, so a change must hold still.
        if std::mem::replace(&mut previous, loaded.clone()) != loaded || loaded == handled {
            continue;
        }
        handled = loaded.clone();
        match loaded.and_then(|config| apply(&scheduling, config)) {
            Ok(()) => {
                tracing::info!("applied the changed config");
                scheduling.metrics.config_reloaded("applied");
            }
            Err(error) => {
                tracing::error!(error, "the changed config is invalid; keeping the last good one");
                scheduling.metrics.config_reloaded("invalid");
            }
        }
    }
}

fn apply(scheduling: &Scheduling, wanted: Config) -> Result<(), String> {
    let running = &scheduling.settings.current().config;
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
    let extenders = connect_remotes(config, &scheduling.metrics).map_err(|error| error.to_string())?;
    scheduling.ledger.set_hosting(extenders.hosting.clone());
    scheduling.settings.replace(extenders);
    scheduling.ledger.announce(&Change::Everything);
    Ok(())
}
