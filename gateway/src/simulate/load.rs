//! Reads a trace from files, or makes the built-in one.

use std::path::Path;

use extenders::objects::Object;

use super::{
    dump, openb, synthetic,
    trace::{Trace, TraceError},
};
use crate::support::manifests::{self, ManifestError};

enum Input {
    Csv(String),
    Objects(Vec<Object>),
}

impl Trace {
    pub fn synthetic() -> Result<Self, TraceError> {
        let note = "This is the built-in synthetic trace. Give --nodes and --pods to replay your own.";
        Self::new(synthetic::hosts(), Vec::new(), synthetic::pods(), vec![note.into()])
    }

    pub fn read(nodes_file: &Path, pods_file: &Path) -> Result<Self, TraceError> {
        let mut notes = Vec::new();
        let mut input = Input::read(nodes_file)?;
        let hosts = match &input {
            Input::Csv(text) => openb::hosts(text).map_err(|error| TraceError::Sheet(nodes_file.into(), error))?,
            Input::Objects(objects) => dump::hosts(objects, &mut notes)?,
        };
        if pods_file != nodes_file {
            input = Input::read(pods_file)?;
        }
        let (residents, pods) = match input {
            Input::Csv(text) => {
                (Vec::new(), openb::pods(&text).map_err(|error| TraceError::Sheet(pods_file.into(), error))?)
            }
            Input::Objects(objects) => dump::pods(objects, &mut notes),
        };
        Self::new(hosts, residents, pods, notes)
    }
}

impl Input {
    fn read(file: &Path) -> Result<Self, TraceError> {
        let text = manifests::read_text(file)?;
        let has_yaml_name = file.extension().is_some_and(|it| it == "yaml" || it == "yml" || it == "json");
        let names_a_kind = |line: &str| line.starts_with("kind:") || line.contains("\"kind\":");
        if !has_yaml_name && !text.lines().any(names_a_kind) {
            return Ok(Self::Csv(text));
        }
        let objects = manifests::parse(&text).map_err(|problem| ManifestError::new(file, problem))?;
        Ok(Self::Objects(objects.into_iter().map(|manifest| manifest.object).collect()))
    }
}
