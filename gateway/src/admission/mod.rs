//! The admission webhooks: they mark device pods, refuse those that could not run, and commit their Bindings.

pub mod bindings;
mod callers;
mod certificate;
pub mod mutation;
pub mod registration;
mod state;
pub mod validation;

use base64::{Engine, prelude::BASE64_STANDARD};
pub use callers::{Callers, needs_watching};
pub use certificate::Certificates;
use extenders::objects::{Pod, StringMap, Text, nullable};
use gateway_config::Config;
use serde::{Deserialize, de::Error};
use serde_json::{Value, json, value::RawValue};
pub use state::GateState;

use crate::{cluster::Annotations, wire::to_json};

/// The answer repeats it. A real one is a UUID.
const MAX_UID: usize = 128;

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

impl Request<&RawValue> {
    fn pod(&self) -> Result<Pod, serde_json::Error> {
        let mut pod = Pod::from_json(self.object.get().as_bytes())?;
        pod.metadata.namespace.clone_from(&self.namespace);
        Ok(pod)
    }
}

impl<'a, T: Deserialize<'a>> Request<T> {
    fn read(body: &'a [u8]) -> Result<Self, serde_json::Error> {
        let request = serde_json::from_slice::<Review<T>>(body)?.request;
        if request.uid.len() > MAX_UID { Err(Error::custom("the uid is too long")) } else { Ok(request) }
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

    fn annotate(&mut self, present: &StringMap, changes: Annotations) {
        if present.keys().next().is_none() && changes.iter().any(|(_, value)| value.is_some()) {
            self.set("/metadata/annotations", json!({}));
        }
        for (key, value) in changes.into_iter().filter(|(key, value)| present.text(key) != value.as_deref()) {
            let path = format!("/metadata/annotations/{}", key.replace('/', "~1"));
            match value {
                Some(value) => self.set(&path, value),
                None => self.patch.push(json!({"op": "remove", "path": path})),
            }
        }
    }
}
