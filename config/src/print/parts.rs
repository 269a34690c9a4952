//! What the printed settings of both schedulers share.

use serde_json::Value;

use super::error::PrintError;
use crate::{load::values, settings::Config};

/// The quoted `urlPrefix` of the gateway's `dialect`, with the token as its password.
pub(super) fn url_prefix(config: &Config, base: &str, dialect: &str) -> Result<String, PrintError> {
    let mut url = values::base_url(base, &["http", "https"]).map_err(PrintError::Url)?;
    if let Some(token) = &config.auth.token {
        url.set_username("gateway")
            .and_then(|()| url.set_password(Some(token.expose())))
            .map_err(|()| PrintError::Url("cannot carry a password".into()))?;
    }
    let path = url.path().trim_end_matches('/');
    let root = ["/volcano", "/kube"].iter().find_map(|suffix| path.strip_suffix(suffix)).unwrap_or(path);
    url.set_path(&format!("{root}/{dialect}"));
    Ok(quoted(url.as_str()))
}

/// A JSON string, which is also a YAML string and a CEL one.
pub(super) fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// The first remote that is called for every pod, which rules out any `managedResources` in the scheduler.
pub(super) fn takes_every_pod(config: &Config) -> Option<&str> {
    let extender = config.extenders.iter().find(|extender| extender.managed_resources.is_empty())?;
    Some(&extender.name)
}

pub(super) fn secrecy_note(config: &Config) -> &'static str {
    match config.auth.token {
        Some(_) => "# urlPrefix holds the gateway's token: limit who can read this file.\n",
        None => "",
    }
}

pub(super) fn indented(lines: &[String], first: &str, rest: &str) -> String {
    let indents = std::iter::once(first).chain(std::iter::repeat(rest));
    indents.zip(lines).map(|(indent, line)| format!("{indent}{line}\n")).collect()
}
