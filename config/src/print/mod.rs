//! Text and objects made from a [`Config`].

mod kube_scheduler;
mod manifests;
mod summary;
mod volcano;

use serde_json::{Value, json};

pub use self::kube_scheduler::kube_scheduler;
pub use self::manifests::{CRDS, admission_policy};
pub use self::summary::summary;
pub use self::volcano::volcano;
use crate::Config;
use crate::load::{values, written};

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum PrintError {
    #[error("--url: {0}")]
    Url(String),
    #[error("--volcano-version: {0:?} is not a version; write it like 1.15.1, v1.9 or pr2683")]
    Version(String),
    #[error("Volcano releases before 1.7 are not supported")]
    TooOld,
    #[error(
        "Volcano 1.8.1 cannot call any extender about a pod, because its tasks fail to encode as JSON; \
         use another release"
    )]
    CannotEncodeTasks,
    #[error(
        "stock Volcano has no bind verb, so the gateway commits through admission of the Binding; set \
         admission.service (in a cluster) or admission.url in the gateway's config, and pass it with --config"
    )]
    NeedsAdmission,
    #[error(
        "the gateway would refuse device pods from this Volcano; set `volcano.sendsBindTask: true` or, safer, \
         admission.service or admission.url in the gateway's config, and pass it with --config"
    )]
    NeedsCommit,
}

/// The JSON Schema of the config file.
pub fn schema() -> String {
    let mut native = written::schema();
    let mut take = |key| native.as_object_mut().and_then(|schema| schema.remove(key));
    let (dialect, _, _) = (take("$schema"), take("title"), take("description"));
    // A scheduler's own config has a schema of its own, so only what identifies it is checked here.
    let schema = json!({
        "$schema": dialect,
        "title": "extender-gateway configuration",
        "type": "object",
        "if": { "anyOf": [{ "required": ["kind"] }, { "required": ["tiers"] }] },
        "then": {
            "properties": {
                "kind": { "enum": ["KubeSchedulerConfiguration", "ConfigMap"] },
                "extenders": { "$ref": "#/else/properties/extenders" },
                "tiers": { "type": "array", "items": { "type": "object", "required": ["plugins"] } },
            },
        },
        "else": native,
    });
    format!("{schema:#}\n")
}

/// The quoted `urlPrefix` of the gateway's `dialect`, with the token as its password.
fn url_prefix(config: &Config, base: &str, dialect: &str) -> Result<String, PrintError> {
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
fn quoted(text: &str) -> String {
    Value::from(text).to_string()
}

/// The first remote that is called for every pod, which rules out any `managedResources` in the scheduler.
fn takes_every_pod(config: &Config) -> Option<&str> {
    let extender = config.extenders.iter().find(|extender| extender.managed_resources.is_empty())?;
    Some(&extender.name)
}

fn secrecy_note(config: &Config) -> &'static str {
    match config.auth.token {
        Some(_) => "# urlPrefix holds the gateway's token: limit who can read this file.\n",
        None => "",
    }
}

fn indented(lines: &[String], first: &str, rest: &str) -> String {
    let indents = std::iter::once(first).chain(std::iter::repeat(rest));
    indents.zip(lines).map(|(indent, line)| format!("{indent}{line}\n")).collect()
}
