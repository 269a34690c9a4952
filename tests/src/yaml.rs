//! Reads what the gateway and Helm print.

use serde_json::Value;

pub fn from_yaml(yaml: &str) -> Value {
    serde_saphyr::from_str(yaml).unwrap_or_else(|error| panic!("{error}\n{yaml}"))
}
