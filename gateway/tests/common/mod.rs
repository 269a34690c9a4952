//! Runs the built binary, and makes the objects to give it.

use std::process::{Command, Output};

use serde_json::{Value, json};
use tempfile::TempDir;

/// A scratch directory, in which commands run with none of the caller's variables.
pub struct Scratch(pub TempDir);

impl Scratch {
    pub fn with(files: &[(&str, &str)]) -> Self {
        let directory = TempDir::new().unwrap();
        files.iter().for_each(|(name, text)| std::fs::write(directory.path().join(name), text).unwrap());
        Self(directory)
    }

    pub fn command(&self, words: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_extender-gateway"));
        command.env_clear().current_dir(&self.0).args(words.split_whitespace());
        command
    }
}

#[track_caller]
pub fn stdout_of(command: &mut Command) -> String {
    let Output { status, stdout, stderr } = command.output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

#[track_caller]
pub fn json_of(command: &mut Command) -> Value {
    serde_json::from_str(&stdout_of(command.arg("--json"))).unwrap()
}

/// What a command that fails, without a panic, says.
#[track_caller]
pub fn error_of(command: &mut Command) -> String {
    let Output { status, stderr, .. } = command.output().unwrap();
    let said = String::from_utf8(stderr).unwrap();
    assert!(matches!(status.code(), Some(1 | 2)), "{status}: {said}");
    said
}

#[track_caller]
pub fn assert_has(text: &str, wanted: &[&str]) {
    wanted.iter().for_each(|part| assert!(text.contains(part), "{part:?} is not in:\n{text}"));
}

pub fn list(items: impl IntoIterator<Item = Value>) -> String {
    json!({"kind": "List", "items": items.into_iter().collect::<Value>()}).to_string()
}

/// A Node and its Device, with cards of 100Gi.
pub fn node(name: &str, cards: u32) -> [Value; 2] {
    let resources = json!({
        "koordinator.sh/gpu-core": 100, "koordinator.sh/gpu-memory-ratio": 100, "koordinator.sh/gpu-memory": "100Gi",
    });
    let card = |minor| json!({"type": "gpu", "minor": minor, "health": true, "resources": resources});
    [
        json!({"kind": "Node", "metadata": {"name": name}, "status": {"allocatable": {"cpu": "64"}}}),
        json!({"kind": "Device", "metadata": {"name": name}, "spec": {"devices": (0..cards).map(card).collect::<Value>()}}),
    ]
}

pub fn pod(name: &str, limits: Value) -> Value {
    json!({
        "kind": "Pod",
        "metadata": {"name": name, "namespace": "ml", "uid": name, "creationTimestamp": "2020-01-01T00:00:00Z"},
        "spec": {"containers": [{"resources": {"limits": limits}}]},
    })
}

pub fn share(name: &str, percent: u32) -> Value {
    pod(name, json!({"koordinator.sh/gpu": percent}))
}

/// A pod that runs on part of one card.
pub fn running(name: &str, node: &str, minor: u32, percent: u32) -> Value {
    let resources = json!({
        "koordinator.sh/gpu-core": percent, "koordinator.sh/gpu-memory-ratio": percent,
        "koordinator.sh/gpu-memory": format!("{percent}Gi"),
    });
    let allocation = json!({"gpu": [{"minor": minor, "resources": resources}]}).to_string();
    let mut pod = share(name, percent);
    pod["spec"]["nodeName"] = node.into();
    pod["metadata"]["annotations"] = json!({"scheduling.koordinator.sh/device-allocated": allocation});
    pod
}
