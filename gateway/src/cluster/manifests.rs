//! Reads Kubernetes objects from YAML or JSON files, such as the output of `kubectl get -o yaml`.

use std::{
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use extenders::objects::Object;
use serde::Deserialize;
use serde_json::Value;

/// Parsing takes several times a file's size in memory.
const MAX_FILE_SIZE: u64 = 2 << 30;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct ManifestError {
    file: PathBuf,
    problem: String,
}

/// An object with the JSON that it was read from.
pub struct Manifest {
    pub object: Object,
    pub json: Value,
}

impl ManifestError {
    pub fn new(file: &Path, problem: impl ToString) -> Self {
        Self { file: file.into(), problem: problem.to_string() }
    }
}

pub fn read(file: &Path) -> Result<Vec<Manifest>, ManifestError> {
    parse(&read_text(file)?).map_err(|problem| ManifestError::new(file, problem))
}

pub fn read_text(file: &Path) -> Result<String, ManifestError> {
    let too_large = || ManifestError::new(file, format!("is larger than the limit of {} GiB", MAX_FILE_SIZE >> 30));
    if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_SIZE) {
        return Err(too_large());
    }
    // A pipe has no size to ask for.
    let text = File::open(file).and_then(|opened| std::io::read_to_string(opened.take(MAX_FILE_SIZE + 1)));
    let text = text.map_err(|error| ManifestError::new(file, error))?;
    if text.len() as u64 > MAX_FILE_SIZE { Err(too_large()) } else { Ok(text) }
}

/// Objects of kinds that we do not use are passed over.
pub fn parse(text: &str) -> Result<Vec<Manifest>, String> {
    let options = serde_saphyr::options! { budget: None, strict_booleans: true, with_snippet: false };
    let documents: Vec<Value> =
        serde_saphyr::from_multiple_with_options(text, options).map_err(|error| error.to_string())?;
    let mut manifests = Vec::new();
    for mut document in documents.into_iter().filter(|document| !document.is_null()) {
        let kind = document["kind"].as_str().unwrap_or_default().to_owned();
        match (kind.strip_suffix("List"), document.get_mut("items").map(Value::take)) {
            (Some(item_kind), Some(Value::Array(items))) => {
                for item in items {
                    manifests.extend(manifest(item, item_kind)?);
                }
            }
            _ => manifests.extend(manifest(document, "")?),
        }
    }
    if manifests.is_empty() { Err("holds no Node, Pod, Device, Reservation or PodGroup".into()) } else { Ok(manifests) }
}

fn manifest(mut json: Value, default_kind: &str) -> Result<Option<Manifest>, String> {
    let kind = json["kind"].as_str().unwrap_or(default_kind).to_ascii_lowercase();
    if kind.is_empty() {
        return Err("a document has no `kind`, so it is not a Kubernetes object".into());
    }
    let read: fn(&Value) -> Result<Object, serde_json::Error> = match kind.as_str() {
        "node" => |json| Deserialize::deserialize(json).map(Object::Node),
        "pod" => |json| Deserialize::deserialize(json).map(Object::Pod),
        "device" => |json| Deserialize::deserialize(json).map(Object::Device),
        "reservation" => |json| Deserialize::deserialize(json).map(Object::Reservation),
        "podgroup" => |json| Deserialize::deserialize(json).map(Object::PodGroup),
        _ => return Ok(None),
    };
    let name = json["metadata"]["name"].as_str().ok_or_else(|| format!("a {kind} has no metadata.name"))?.to_owned();

    // Hand-written manifests lack what the API server would fill in.
    let metadata = &mut json["metadata"];
    if kind.starts_with("pod") && metadata["namespace"].is_null() {
        metadata["namespace"] = "default".into();
    }
    if metadata["uid"].is_null() {
        metadata["uid"] = format!("{kind}-{}-{name}", metadata["namespace"].as_str().unwrap_or_default()).into();
    }
    let object = read(&json).map_err(|error| format!("{kind} {name}: {error}"))?;
    Ok(Some(Manifest { object, json }))
}
