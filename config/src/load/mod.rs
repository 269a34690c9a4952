//! From flags, variables and a file to a [`Config`].
//!
//! `document` turns any accepted file into the native keys, figment lays the variables over them,
//! `written` gives the result its types, and `resolve` checks it and fills in the defaults.

mod document;
pub(crate) mod limits;
mod resolve;
mod resolve_extender;
mod tls;
pub(crate) mod values;
mod variables;
pub(crate) mod written;

use std::{net::SocketAddr, path::Path};

use figment::{Figment, providers::Serialized};

use self::{document::Document, variables::Variable};
use crate::{
    error::{ConfigError, Invalid},
    settings::Config,
};

/// Settings given as flags.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Overrides {
    pub listen: Option<SocketAddr>,
}

impl Config {
    /// Flags override `EXTENDER_GATEWAY_*` variables, which override the file.
    pub fn load(file: Option<&Path>, overrides: &Overrides) -> Result<Self, ConfigError> {
        Self::load_with(file, overrides, |name| std::env::var_os(name).map(|value| value.to_string_lossy().into()))
    }

    /// [`Config::load`], with `variable` in place of the process's environment.
    pub fn load_with(
        file: Option<&Path>,
        overrides: &Overrides,
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Self, ConfigError> {
        let document = file.map(Document::read).transpose()?.unwrap_or_default();
        let variables = variables::read(variable)?;

        let mut figment = Figment::from(Serialized::defaults(&document.settings));
        for replaced in variables.iter().filter_map(Variable::replaces) {
            figment = figment.merge(Serialized::default(replaced, ()));
        }
        for variable in &variables {
            figment = figment.merge(Serialized::default(variable.key, &variable.value));
        }
        if let Some(listen) = overrides.listen {
            figment = figment.merge(Serialized::default("listen", listen.to_string()));
        }

        // Lossy extraction reads "true" and "5" as a boolean and a number, as variables and PR 2683 spell them.
        let written = figment.extract_lossy().map_err(Invalid::from);
        written.and_then(resolve::config).map_err(|invalid| locate(invalid, &document, &variables))
    }
}

fn locate(Invalid { path, problem }: Invalid, document: &Document, variables: &[Variable]) -> ConfigError {
    let dotted = format!("{}.", path.join("."));
    let gave_it = |variable: &&Variable| dotted.starts_with(&format!("{}.", variable.key));
    match variables.iter().find(gave_it) {
        Some(variable) => ConfigError::Setting { origin: variable.name.into(), key: document::key(&path), problem },
        None => ConfigError::Setting { origin: document.origin.clone(), key: document.key_in_file(&path), problem },
    }
}
