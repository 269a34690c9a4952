//! An AdmissionReview and its answer.

use base64::{Engine, prelude::BASE64_STANDARD};
use extenders::objects::{Pod, StringMap, Text, nullable};
use json_patch::{AddOperation, PatchOperation, RemoveOperation, jsonptr::PointerBuf};
use serde::{Deserialize, de::Error};
use serde_json::{json, value::RawValue};

use crate::{cluster::Annotations, support::json::to_json};

/// The answer repeats it. A real one is a UUID.
const MAX_UID: usize = 128;

#[derive(Deserialize)]
struct Review<T> {
    request: ReviewRequest<T>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReviewRequest<T> {
    uid: Text,
    #[serde(default)]
    pub namespace: Text,
    #[serde(default, deserialize_with = "nullable")]
    pub dry_run: bool,
    #[serde(default)]
    pub user_info: User,
    pub object: T,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct User {
    pub username: String,
}

#[derive(Default)]
pub struct Admitted {
    patch: Vec<PatchOperation>,
    pub warnings: Vec<String>,
}

impl ReviewRequest<&RawValue> {
    pub fn pod(&self) -> Result<Pod, serde_json::Error> {
        let mut pod = Pod::from_json(self.object.get().as_bytes())?;
        pod.metadata.namespace.clone_from(&self.namespace);
        Ok(pod)
    }
}

impl<'a, T: Deserialize<'a>> ReviewRequest<T> {
    pub fn read(body: &'a [u8]) -> Result<Self, serde_json::Error> {
        let request = serde_json::from_slice::<Review<T>>(body)?.request;
        if request.uid.len() > MAX_UID { Err(Error::custom("the uid is too long")) } else { Ok(request) }
    }

    pub fn answer(&self, outcome: Result<Admitted, String>) -> Vec<u8> {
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
    pub fn with_warnings(warnings: Vec<String>) -> Self {
        Self { patch: Vec::new(), warnings }
    }

    /// JSON Patch's `add` also replaces.
    pub fn set(&mut self, path: &[&str], value: impl serde::Serialize) {
        self.patch.push(PatchOperation::Add(AddOperation { path: pointer(path), value: json!(value) }));
    }

    pub fn annotate(&mut self, present: &StringMap, changes: Annotations) {
        if present.keys().next().is_none() && changes.iter().any(|(_, value)| value.is_some()) {
            self.set(&["metadata", "annotations"], json!({}));
        }
        for (key, value) in changes.into_iter().filter(|(key, value)| present.text(key) != value.as_deref()) {
            let path = ["metadata", "annotations", key];
            match value {
                Some(value) => self.set(&path, value),
                None => self.patch.push(PatchOperation::Remove(RemoveOperation { path: pointer(&path) })),
            }
        }
    }
}

fn pointer(path: &[&str]) -> PointerBuf {
    PointerBuf::from_tokens(path.iter().copied())
}
