//! The config file's schema, for editors.

use serde_json::json;

use crate::load::written;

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
