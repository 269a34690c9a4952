//! The request bodies recorded from real schedulers.

use std::fs;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use harness::process::repository;

use harness::prelude::*;

use super::decode::Release;
use super::values::{cluster, with};

#[derive(Clone)]
pub struct Fixture {
    /// `folder/file`
    pub name: String,
    pub release: Release,
    pub verb: String,
    pub bytes: Bytes,
}

impl Fixture {
    pub fn json(&self) -> Value {
        serde_json::from_slice(&self.bytes).unwrap()
    }

    pub fn path(&self) -> String {
        self.release.path(&self.verb)
    }
}

/// Every scheduler body, in order of name. A folder of an unknown release is an error.
pub fn all() -> Vec<Fixture> {
    let stem = |path: &Path| path.file_name().unwrap().to_str().unwrap().trim_end_matches(".json").to_owned();
    let mut fixtures = Vec::new();
    for folder in entries(&repository("tests/fixtures/wire")) {
        let release = match stem(&folder).as_str() {
            "volcano-v1.7.0" | "volcano-pr2683" => Release::Volcano1_7,
            "volcano-v1.9.0" => Release::Volcano1_8,
            "volcano-v1.15.1" => Release::Volcano1_10,
            sender if sender.starts_with("kube-scheduler-") => Release::Kube,
            sender if sender.starts_with("apiserver-") => continue,
            sender => panic!("say how {sender} decodes its answers"),
        };
        fixtures.extend(entries(&folder).iter().map(|file| Fixture {
            name: format!("{}/{}", stem(&folder), stem(file)),
            release,
            verb: stem(file).split('-').next().unwrap().to_owned(),
            bytes: fs::read(file).unwrap().into(),
        }));
    }
    assert!(!fixtures.is_empty());
    fixtures
}

pub fn named(name: &str) -> Fixture {
    all().into_iter().find(|fixture| fixture.name == name).expect("a fixture of that name")
}

/// The smallest body of each verb that each dialect has.
pub fn one_of_each_verb() -> Vec<Fixture> {
    let mut fixtures = all();
    let job = named("volcano-v1.15.1/jobReady");
    fixtures.push(Fixture { verb: "jobEnqueued".into(), ..job });
    fixtures.sort_by_key(|fixture| (fixture.path(), fixture.release != Release::Volcano1_10, fixture.bytes.len()));
    fixtures.dedup_by_key(|fixture| fixture.path());
    fixtures
}

/// Every node that the bodies name, each shaped by `shape`, and the pods that kube-scheduler binds by name alone.
pub fn recorded_cluster(shape: impl Fn(&str) -> Machine) -> Vec<Value> {
    let filters = all().into_iter().filter(|fixture| fixture.verb == "filter");
    // Each recording has its own gang-0, and the in-memory cluster learns of the others when it is asked about them.
    let pod = filters.map(|filter| with(filter.json()["Pod"].take(), json!({"kind": "Pod"}))).next_back().unwrap();
    cluster(["node-0", "node-1", "node-10", "node-30", "node-numa"].map(shape), &[&pod])
}

/// A machine on which every recorded pod fits.
pub fn roomy(name: &str) -> Machine {
    machine(name, 8).nics(2, 0)
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let mut paths: Vec<_> = fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect();
    paths.sort();
    paths
}
