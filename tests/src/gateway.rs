//! The gateway as a child process.

use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::api::{merge, text};
use crate::caller::Caller;
use crate::control_plane::ControlPlane;
use crate::ports::free_address;
use crate::process::{Process, output};
use crate::wait::eventually;

/// A command for the gateway: `GATEWAY_BIN`, or else the one that Cargo built with this test or benchmark.
pub fn command() -> Command {
    let built = || {
        let test = std::env::current_exe().expect("the path of this program");
        test.ancestors().nth(2).expect("Cargo's target folder").join("gateway-under-test")
    };
    Command::new(std::env::var_os("GATEWAY_BIN").map_or_else(built, PathBuf::from))
}

/// Runs the gateway with `arguments` and returns its standard output.
pub async fn run(arguments: &[&str]) -> String {
    let mut command = command();
    command.args(arguments);
    output(command).await
}

/// Settings with both hosted extenders, followed by `remotes`.
pub fn hosted_and(remotes: impl IntoIterator<Item = Value>) -> Value {
    let hosted = ["gpu-share", "rdma"].map(|name| json!({"urlPrefix": format!("hosted://{name}")}));
    json!({"extenders": hosted.into_iter().chain(remotes).collect::<Vec<_>>()})
}

#[derive(Clone, Copy, PartialEq)]
pub struct Addresses {
    pub http: SocketAddr,
    pub admission: SocketAddr,
}

pub struct Gateway {
    pub process: Process,
    pub addresses: Addresses,
    pub caller: Caller,
    /// The file that it reads its settings from.
    pub config: PathBuf,
    command: Command,
    log: PathBuf,
}

impl Gateway {
    /// Starts `serve` and returns at once. The Binding gate is on unless `settings` has `"admission": null`.
    pub fn spawn(plane: &ControlPlane, settings: Value, kubeconfig: &Path) -> Self {
        Self::spawn_with(command(), plane, settings, kubeconfig)
    }

    /// `command` runs the gateway, given its arguments. `settings` may name the addresses.
    pub fn spawn_with(mut command: Command, plane: &ControlPlane, settings: Value, kubeconfig: &Path) -> Self {
        let address = |given: &Value| text(given).parse().unwrap_or_else(|_| free_address());
        let addresses =
            Addresses { http: address(&settings["listen"]), admission: address(&settings["admission"]["listen"]) };
        let gate = addresses.admission;
        let callers = ["default-scheduler", "volcano"];
        let mut config =
            json!({"admission": {"listen": gate, "url": format!("https://{gate}"), "schedulerNames": callers}});
        merge(&mut config, settings);
        let caller = Caller::new(format!("http://{}", addresses.http), config["auth"]["token"].as_str());
        let config = plane.write_new("gateway.yaml", &config.to_string());

        command.args(["serve", "--listen", &addresses.http.to_string()]);
        command.arg("--config").arg(&config).arg("--kubeconfig").arg(kubeconfig);
        let log = plane.write_new("gateway.log", "");
        Self { process: Process::spawn(&mut command, log.clone()), addresses, caller, config, command, log }
    }

    pub async fn ready(&mut self) {
        eventually("the gateway is ready", async || {
            self.process.assert_running();
            self.caller.get("/readyz").await
        })
        .await;
    }

    pub async fn logs(&self, words: &str) {
        eventually(&format!("the gateway logs {words:?}"), async || self.process.log().contains(words)).await;
    }

    /// Merges `patch` into its config file.
    pub fn reconfigure(&self, plane: &ControlPlane, patch: Value) {
        let mut settings = serde_json::from_slice(&std::fs::read(&self.config).expect("the config")).expect("JSON");
        merge(&mut settings, patch);
        std::fs::rename(plane.write_new("next.yaml", &settings.to_string()), &self.config).expect("replace the config");
    }

    /// Starts it again on the same ports, after a SIGKILL if it is still running, and waits until it is ready.
    pub async fn restart(&mut self) {
        self.process.kill();
        self.process = Process::spawn(&mut self.command, self.log.clone());
        self.ready().await;
    }

    /// Sends SIGTERM and checks that it exits cleanly.
    pub async fn stop(&mut self) {
        self.process.terminate();
        let status = self.process.exited().await;
        assert!(status.success(), "after SIGTERM the gateway ended with {status}");
    }

    /// The output of `print ARGUMENTS --url URL` for this gateway's settings.
    pub async fn print(&self, arguments: &[&str], url: &str) -> String {
        let config = self.config.to_string_lossy();
        run(&[&["print"], arguments, &["--url", url, "--config", &config]].concat()).await
    }
}
