//! The `--config` option.

use std::path::PathBuf;

use clap::Args;
use gateway_config::{Config, ConfigError, Overrides};

#[derive(Args)]
pub struct ConfigFile {
    /// The gateway's config, a Volcano scheduler config or a KubeSchedulerConfiguration
    #[arg(long = "config", value_name = "FILE", env = "EXTENDER_GATEWAY_CONFIG")]
    pub file: Option<PathBuf>,
}

impl ConfigFile {
    pub fn load(&self) -> Result<Config, ConfigError> {
        Config::load(self.file.as_deref(), &Overrides::default())
    }
}
