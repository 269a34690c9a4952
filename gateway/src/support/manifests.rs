//! Reads Kubernetes objects from YAML or JSON files, such as the output of `kubectl get -o yaml`.

use std::{
    fmt,
    fs::File,
    io::Read,
    path::{Path, PathBuf},
};

use extenders::objects::Object;
use serde::{Deserialize, Deserializer, de};
use serde_json::Value;

/// Parsing takes several times a file's size in memory.
const MAX_FILE_SIZE: u64 = 2 << 30;
const MAX_DEPTH: usize = 64;
/// What YAML aliases may add to a file.
const MAX_ALIASED_VALUES: usize = 2_000_000;
const MAX_ALIASED_BYTES: usize = 64 << 20;

#[derive(Debug, thiserror::Error)]
#[error("{}: {problem}", file.display())]
pub struct ManifestError {
    file: PathBuf,
    problem: String,
}

pub struct Manifest {
    pub object: Object,
    /// What a pending pod was read from, which remote extenders are sent. Null for anything else.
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

/// UTF-8, without the byte order mark that some editors write.
pub fn read_text(file: &Path) -> Result<String, ManifestError> {
    let too_large = || ManifestError::new(file, format!("is larger than the limit of {} GiB", MAX_FILE_SIZE >> 30));
    if file.metadata().is_ok_and(|metadata| metadata.len() > MAX_FILE_SIZE) {
        return Err(too_large());
    }
    // A pipe has no size to ask for.
    let text = File::open(file).and_then(|opened| std::io::read_to_string(opened.take(MAX_FILE_SIZE + 1)));
    let mut text = text.map_err(|error| ManifestError::new(file, error))?;
    text.drain(..text.len() - text.trim_start_matches('\u{feff}').len());
    if text.len() as u64 > MAX_FILE_SIZE { Err(too_large()) } else { Ok(text) }
}

/// Objects of kinds that we do not use are passed over.
pub fn parse(text: &str) -> Result<Vec<Manifest>, String> {
    // JSON is YAML too, but its own parser is many times faster, and takes one document after another.
    let as_json = serde_json::Deserializer::from_str(text).into_iter().collect::<Result<Vec<Document>, _>>();
    let documents = match as_json {
        Ok(documents) => documents,
        Err(error) if !error.is_syntax() && text.trim_start().starts_with('{') => {
            return Err(error.to_string());
        }
        Err(_) => serde_saphyr::from_multiple_with_options(text, limits(text))
            .map_err(|error| error.to_string().replace("budget breached", "past the limit on nesting or aliases"))?,
    };
    let manifests: Vec<Manifest> = documents.into_iter().flat_map(|document| document.0).collect();
    if manifests.is_empty() { Err("holds no Node, Pod, Device, Reservation or PodGroup".into()) } else { Ok(manifests) }
}

/// What is written out is bounded by the file's size, so only nesting and aliases need limits of their own.
fn limits(text: &str) -> serde_saphyr::Options {
    let mut budget = serde_saphyr::Budget::default();
    budget.max_depth = MAX_DEPTH;
    budget.max_total_scalar_bytes = text.len() + MAX_ALIASED_BYTES;
    budget.enforce_alias_anchor_ratio = false;
    [budget.max_events, budget.max_nodes, budget.max_documents] = [usize::MAX; 3];
    [budget.max_aliases, budget.max_anchors, budget.max_merge_keys] = [usize::MAX; 3];
    let mut options = serde_saphyr::options! { budget: Some(budget), strict_booleans: true, with_snippet: false };
    options.alias_limits.max_total_replayed_events = MAX_ALIASED_VALUES;
    options
}

/// One object or a list of them. A list's items are converted one by one, so a large dump is never held as JSON.
#[derive(Default)]
struct Document(Vec<Manifest>);

/// An item with no `kind` of its own waits for the list's, which may come last.
enum Item {
    Read(Option<Box<Manifest>>),
    Kindless(Value),
}

impl<'de> Deserialize<'de> for Document {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        from.deserialize_any(Self::default())
    }
}

impl<'de> de::Visitor<'de> for Document {
    type Value = Self;

    fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("a Kubernetes object or list")
    }

    fn visit_unit<E>(self) -> Result<Self, E> {
        Ok(self)
    }

    fn visit_seq<A: de::SeqAccess<'de>>(mut self, mut objects: A) -> Result<Self, A::Error> {
        while let Some(json) = objects.next_element()? {
            self.0.extend(manifest(json, "").map_err(de::Error::custom)?);
        }
        Ok(self)
    }

    fn visit_map<A: de::MapAccess<'de>>(mut self, mut map: A) -> Result<Self, A::Error> {
        let (mut fields, mut items) = (serde_json::Map::new(), None::<Vec<Item>>);
        while let Some(key) = map.next_key::<String>()? {
            match key.as_str() {
                "items" => items = map.next_value()?,
                _ => drop(fields.insert(key, map.next_value()?)),
            }
        }
        let items = items.unwrap_or_else(|| vec![Item::Kindless(std::mem::take(&mut fields).into())]);
        let item_kind = fields.get("kind").and_then(|kind| kind.as_str()?.strip_suffix("List")).unwrap_or_default();
        for item in items {
            self.0.extend(match item {
                Item::Read(manifest) => manifest.map(|boxed| *boxed),
                Item::Kindless(json) => manifest(json, item_kind).map_err(de::Error::custom)?,
            });
        }
        Ok(self)
    }
}

impl<'de> Deserialize<'de> for Item {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        let json = Value::deserialize(from)?;
        if json["kind"].is_null() {
            return Ok(Self::Kindless(json));
        }
        manifest(json, "").map(|read| Self::Read(read.map(Box::new))).map_err(de::Error::custom)
    }
}

fn manifest(mut json: Value, default_kind: &str) -> Result<Option<Manifest>, String> {
    let kind = json["kind"].as_str().unwrap_or(default_kind).trim().to_ascii_lowercase();
    if kind.is_empty() {
        return Err("a document has no `kind`, so it is not a Kubernetes object".into());
    }
    let read: fn(&Value) -> Result<Object, serde_path_to_error::Error<serde_json::Error>> = match kind.as_str() {
        "node" => |json| serde_path_to_error::deserialize(json).map(Object::Node),
        "pod" => |json| serde_path_to_error::deserialize(json).map(Object::Pod),
        "device" => |json| serde_path_to_error::deserialize(json).map(Object::Device),
        "reservation" => |json| serde_path_to_error::deserialize(json).map(Object::Reservation),
        "podgroup" => |json| serde_path_to_error::deserialize(json).map(Object::PodGroup),
        _ if kind.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') => return Ok(None),
        _ => return Err(format!("{kind:?} is not the name of a kind")),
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
    let is_pending = matches!(&object, Object::Pod(pod) if !pod.is_bound());
    Ok(Some(Manifest { object, json: if is_pending { json } else { Value::Null } }))
}
