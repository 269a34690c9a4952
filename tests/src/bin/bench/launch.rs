//! Starts this program again: with a release gateway, or in a network namespace.

use std::env;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use harness::process::repository;
use serde_json::{Deserializer, Value};

const GATEWAY: &str = "GATEWAY_BIN";
const ISOLATED: &str = "BENCH_IN_NETWORK_NAMESPACE";

pub fn this_program() -> PathBuf {
    env::current_exe().expect("the path of this program")
}

/// Returns only once `GATEWAY_BIN` is set.
pub fn with_release_gateway() {
    if env::var_os(GATEWAY).is_none() {
        let error = Command::new(this_program()).args(env::args_os().skip(1)).env(GATEWAY, build_gateway()).exec();
        panic!("start again: {error}");
    }
}

fn build_gateway() -> String {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["build", "--release", "--package=extender-gateway", "--message-format=json-render-diagnostics"]);
    // `cargo run` sets these, and build scripts that watch them would run again every time.
    for (name, _) in env::vars_os() {
        if ["CARGO_PKG_", "CARGO_MANIFEST_"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            cargo.env_remove(name);
        }
    }
    let built = cargo.current_dir(repository("")).stderr(Stdio::inherit()).output().expect("run Cargo");
    assert!(built.status.success(), "the gateway did not build");
    let messages = Deserializer::from_slice(&built.stdout).into_iter::<Value>().flatten();
    messages.filter_map(|message| message["executable"].as_str().map(str::to_owned)).last().expect("a built gateway")
}

pub fn is_isolated() -> bool {
    env::var_os(ISOLATED).is_some()
}

/// Runs the `filter` row where only loopback exists.
pub fn filter_in_isolation() {
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$0" "$@""#]);
    command.arg(this_program()).args(env::args_os().skip(1)).env(ISOLATED, "1");
    let status = command.status().expect("run unshare");
    assert!(status.success(), "in its network namespace, which needs unshare and ip, the row ended with {status}");
}
