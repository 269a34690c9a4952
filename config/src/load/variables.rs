//! Settings from `EXTENDER_GATEWAY_*` variables.
//!
//! Each setting looks up its own variable. Others with the prefix, such as those that Kubernetes
//! injects for a Service named `extender-gateway`, are never seen.

use std::sync::LazyLock;

use serde_json::Value;

use super::{document, written};
use crate::error::ConfigError;

/// Pairs of keys of which only one may be set.
const ALTERNATIVES: [[&str; 2]; 2] = [["auth.token", "auth.tokenFile"], ["admission.url", "admission.service"]];

static SETTINGS: LazyLock<Vec<Setting>> = LazyLock::new(|| settings(&written::schema(), ""));

struct Setting {
    key: String,
    variable: String,
    is_list: bool,
}

pub struct Variable {
    pub name: &'static str,
    pub key: &'static str,
    pub value: Value,
}

impl Variable {
    /// The other way to give this setting, which the variable must override too.
    pub fn replaces(&self) -> Option<&'static str> {
        ALTERNATIVES.into_iter().find(|pair| pair.contains(&self.key))?.into_iter().find(|key| *key != self.key)
    }
}

pub fn read(lookup: impl Fn(&str) -> Option<String>) -> Result<Vec<Variable>, ConfigError> {
    let mut variables = Vec::new();
    for Setting { key, variable: name, is_list } in SETTINGS.iter() {
        let Some(text) = lookup(name).filter(|text| !text.trim().is_empty()) else { continue };
        // Everything else stays text, so that a token made of digits keeps its leading zeros.
        let value = if *is_list { document::parse_yaml(&text) } else { Ok(text.trim().into()) };
        let value = value.map_err(|problem| ConfigError::Setting { origin: name.into(), key: key.into(), problem })?;
        variables.push(Variable { name, key, value });
    }
    Ok(variables)
}

fn settings(schema: &Value, parent: &str) -> Vec<Setting> {
    let mut found = Vec::new();
    for (name, property) in schema["properties"].as_object().into_iter().flatten() {
        let key = format!("{parent}{name}");
        if property.get("properties").is_some() {
            found.extend(settings(property, &format!("{key}.")));
        } else {
            found.push(Setting { variable: variable_name(&key), key, is_list: property.get("items").is_some() });
        }
    }
    found
}

fn variable_name(key: &str) -> String {
    let mut name = String::from("EXTENDER_GATEWAY_");
    for c in key.chars() {
        match c {
            '.' => name.push_str("__"),
            'A'..='Z' => name.extend(['_', c]),
            _ => name.push(c.to_ascii_uppercase()),
        }
    }
    name
}
