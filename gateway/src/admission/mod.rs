//! The two admission webhooks: one marks device pods, and one commits their Bindings.

pub mod bindings;
mod certificate;
pub mod pods;
pub mod registration;

use base64::{Engine, prelude::BASE64_STANDARD};
pub use certificate::Certificates;
use extenders::objects::{StringMap, Text, nullable};
use gateway_config::Config;
use serde::{Deserialize, de::DeserializeOwned};
use serde_json::{Value, json};

use crate::wire::to_json;

#[derive(Deserialize)]
struct Review<T> {
    request: Request<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Request<T> {
    uid: Text,
    #[serde(default)]
    namespace: Text,
    #[serde(default, deserialize_with = "nullable")]
    dry_run: bool,
    #[serde(default)]
    user_info: User,
    object: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct User {
    username: String,
}

#[derive(Default)]
struct Admitted {
    patch: Vec<Value>,
    warnings: Vec<String>,
}

/// The gate's path holds a value derived from the credential. The API server prints the path when a
/// call fails, so it must not be the credential itself.
pub fn gate_path(config: &Config) -> String {
    let Some(token) = &config.auth.token else { return "/bindings".into() };
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, token.expose().as_bytes());
    let tag = ring::hmac::sign(&key, b"binding gate");
    tag.as_ref().iter().take(16).fold("/bindings/".into(), |path, byte| format!("{path}{byte:02x}"))
}

impl<T: DeserializeOwned> Request<T> {
    fn read(body: &[u8]) -> Result<Self, serde_json::Error> {
        serde_json::from_slice::<Review<T>>(body).map(|review| review.request)
    }

    fn answer(&self, outcome: Result<Admitted, String>) -> Vec<u8> {
        let mut response = json!({"uid": self.uid, "allowed": outcome.is_ok()});
        match outcome {
            Err(why) => response["status"] = json!({"code": 403, "reason": "Forbidden", "message": why}),
            Ok(Admitted { patch, warnings }) => {
                response["warnings"] = json!(warnings);
                if !patch.is_empty() {
                    response["patchType"] = json!("JSONPatch");
                    response["patch"] = json!(BASE64_STANDARD.encode(to_json(&patch)));
                }
            }
        }
        to_json(&json!({"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}))
    }
}

impl Admitted {
    /// JSON Patch's `add` also replaces.
    fn set(&mut self, path: &str, value: impl serde::Serialize) {
        self.patch.push(json!({"op": "add", "path": path, "value": value}));
    }

    fn set_annotations(&mut self, annotations: &StringMap) {
        self.set("/metadata/annotations", annotations);
    }
}
