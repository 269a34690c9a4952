//! Objects as large as real ones, from a request that Volcano sent.

use std::sync::LazyLock;

use harness::process::repository;
use serde_json::Value;

/// A 91 KB predicate request, about a node with ten running pods.
pub static RECORDED: LazyLock<Value> = LazyLock::new(|| {
    let file = std::fs::read(repository("tests/fixtures/wire/volcano-pr2683/predicate.json"));
    serde_json::from_slice(&file.expect("read the recorded request")).expect("a JSON request")
});
