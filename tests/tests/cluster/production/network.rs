//! Two network namespaces of the test's own, joined by a veth pair, with no way out of either.
//! The control plane is in the first, and the gateways are in the second, so neither is on the other's loopback.

use std::net::SocketAddr;
use std::process::Command;

use harness::link::Link;
use harness::prelude::*;
use harness::process::{Process, output};

const INSIDE: &str = "HARNESS_IN_NETWORK_NAMESPACE";
const CONTROL_PLANE: &str = "192.0.2.1";
pub const REPLICAS: [&str; 2] = ["192.0.2.2", "192.0.2.3"];

/// Runs the current test again in a new network namespace. It is true there, and false here once that run has passed.
pub async fn is_isolated() -> bool {
    if std::env::var_os(INSIDE).is_some() {
        return true;
    }
    let test = std::thread::current().name().expect("the test's name").to_owned();
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$0" "$@""#]);
    command.arg(std::env::current_exe().unwrap()).args(["--exact", &test, "--ignored", "--nocapture"]).env(INSIDE, "1");
    assert_mentions(output(command).await, &["1 passed"]);
    false
}

pub struct Network {
    /// Keeps the second namespace alive.
    holder: Process,
    /// The API server, as the second namespace reaches it.
    pub api_server: Link,
}

impl Network {
    pub async fn join(cluster: &Cluster) -> Self {
        let holder = cluster.plane.spawn("namespace", Command::new("unshare").args(["--net", "sleep", "infinity"]));
        let namespace_of = |process: &str| std::fs::read_link(format!("/proc/{process}/ns/net")).unwrap();
        eventually("the namespace exists", async || namespace_of(&holder.id().to_string()) != namespace_of("self"))
            .await;

        let run = async |mut command: Command, script: String| {
            command.args(["sh", "-ec", &script]);
            output(command).await
        };
        let near = format!("ip addr add {CONTROL_PLANE}/24 dev near; ip link set near up");
        run(Command::new("env"), format!("ip link add near type veth peer name far netns {}; {near}", holder.id()))
            .await;
        let addresses = REPLICAS.map(|address| format!("ip addr add {address}/24 dev far; ")).concat();
        run(enter(&holder), format!("{addresses}ip link set far up; ip link set lo up")).await;

        let address: SocketAddr = format!("{CONTROL_PLANE}:6443").parse().unwrap();
        Self { holder, api_server: Link::between(address, cluster.plane.address).await }
    }

    /// The gateway, in the second namespace.
    pub fn gateway_command(&self) -> Command {
        let mut command = enter(&self.holder);
        command.arg(harness::gateway::command().get_program());
        command
    }
}

fn enter(holder: &Process) -> Command {
    let mut command = Command::new("nsenter");
    command.args(["--net", "--target", &holder.id().to_string()]);
    command
}
