//! The real kube-scheduler and Volcano.

use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use crate::api::{merge, plural};
use crate::control_plane::{ControlPlane, User};
use crate::objects::queue;
use crate::process::{Process, asset, path_from};
use crate::yaml::from_yaml;

/// Far above what any test needs, so that client-side throttling never shapes a result.
const QPS: u32 = 5000;

/// Enough for Volcano to see a new job, enqueue it, try it, and act on the outcome.
pub const A_FEW_SESSIONS: usize = 4;

/// Starts kube-scheduler with `config`, a KubeSchedulerConfiguration, to which the connection settings are added.
pub fn start_kube_scheduler(plane: &ControlPlane, mut config: Value) -> Process {
    let connection = json!({"kubeconfig": plane.kubeconfig(User::Scheduler), "qps": QPS, "burst": QPS});
    let settings = json!({
        "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
        "clientConnection": connection, "leaderElection": {"leaderElect": false},
    });
    merge(&mut config, settings);
    let config = plane.write_new("kube-scheduler.yaml", &config.to_string());
    plane.spawn("kube-scheduler", asset("kube-scheduler").arg("--secure-port=0").arg("--config").arg(config))
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Volcano {
    /// `VOLCANO_BIN`
    Newest,
    /// `VOLCANO_1_13_BIN`: the first release with allocateFunc.
    FirstVerifying,
    /// `VOLCANO_OLD_BIN`
    Old,
    /// `VOLCANO_PR2683_BIN`
    Pr2683,
}

impl Volcano {
    pub fn variable(self) -> &'static str {
        match self {
            Self::Newest => "VOLCANO_BIN",
            Self::FirstVerifying => "VOLCANO_1_13_BIN",
            Self::Old => "VOLCANO_OLD_BIN",
            Self::Pr2683 => "VOLCANO_PR2683_BIN",
        }
    }

    /// The version that the variable is expected to hold, as `print volcano --volcano-version` takes it.
    pub fn version(self) -> &'static str {
        match self {
            Self::Newest => "1.15.1",
            Self::FirstVerifying => "1.13.3",
            Self::Old => "1.9.0",
            Self::Pr2683 => "pr2683",
        }
    }

    /// Starts the scheduler with `config`, its YAML configuration. Call [`install_volcano_api`] first.
    pub fn start(self, plane: &ControlPlane, config: &str) -> Process {
        // Volcano reloads when anything in the folder of its configuration changes, so it gets one of its own.
        let folder = plane.path(&format!("volcano-{:08x}", rand::random::<u32>()));
        let file = folder.join("scheduler.conf");
        std::fs::create_dir(&folder).and_then(|()| std::fs::write(&file, config)).expect("write Volcano's settings");

        let kubeconfig = plane.kubeconfig(User::Scheduler);
        let mut command = Command::new(path_from(self.variable()));
        command.arg("--kubeconfig").arg(&kubeconfig).arg("--scheduler-conf").arg(file);
        command.args([format!("--kube-api-qps={QPS}"), format!("--kube-api-burst={QPS}")]);
        command.args(["--leader-elect=false", "--listen-address=127.0.0.1:0", "--healthz-address=127.0.0.1:0"]);
        // It then logs the end of each session.
        command.arg("--vmodule=scheduler=4");
        // Some plugins build a client of their own from the environment, and 1.15 opens a socket in /tmp.
        command.env("KUBECONFIG", kubeconfig).env("DEBUG_SOCKET_DIR", plane.path("volcano-sockets"));
        plane.spawn("volcano", &mut command)
    }
}

/// How many sessions a running Volcano has finished.
pub fn sessions(volcano: &Process) -> usize {
    volcano.log().matches("End scheduling").count()
}

/// Becomes true once Volcano has run `count` whole sessions, all begun after this call.
pub fn after_sessions(volcano: &Process, count: usize) -> impl Fn() -> bool {
    let under_way = sessions(volcano) + 1;
    move || sessions(volcano) >= under_way + count
}

/// Installs the CRDs of the checkout in `VOLCANO_SOURCE`, and starts `VOLCANO_CONTROLLERS_BIN`.
pub async fn install_real_volcano(plane: &ControlPlane) -> Process {
    let folders =
        ["volcano", "jobflow"].map(|part| path_from("VOLCANO_SOURCE").join(format!("config/crd/{part}/bases")));
    let files = folders.iter().flat_map(|folder| std::fs::read_dir(folder).expect("Volcano's CRDs")).flatten();
    plane.install_crds(files.map(|file| read_yaml(&file.path())).collect()).await;
    let mut controllers = Command::new(path_from("VOLCANO_CONTROLLERS_BIN"));
    controllers.arg("--kubeconfig").arg(plane.kubeconfig(User::Scheduler));
    controllers.args(["--leader-elect=false", "--listen-address=127.0.0.1:0", "--healthz-address=127.0.0.1:0"]);
    plane.spawn("volcano-controllers", &mut controllers)
}

/// The scheduler config that Volcano's chart ships.
pub fn shipped_volcano_settings() -> Value {
    read_yaml(&path_from("VOLCANO_SOURCE").join("installer/helm/chart/volcano/config/volcano-scheduler.conf"))
}

fn read_yaml(file: &Path) -> Value {
    from_yaml(&std::fs::read_to_string(file).unwrap_or_else(|error| panic!("read {}: {error}", file.display())))
}

/// Installs schemaless stand-ins for the CRDs that Volcano watches, and its default queue.
pub async fn install_volcano_api(plane: &ControlPlane) {
    // Volcano writes a PodGroup's status through the main resource, so only the queue has the subresource.
    let mut queues = schemaless_crd("scheduling", "v1beta1", "Queue", "Cluster");
    queues["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    let crds = vec![
        queues,
        schemaless_crd("scheduling", "v1beta1", "PodGroup", "Namespaced"),
        schemaless_crd("nodeinfo", "v1alpha1", "Numatopology", "Cluster"),
        schemaless_crd("topology", "v1alpha1", "HyperNode", "Cluster"),
        schemaless_crd("shard", "v1alpha1", "NodeShard", "Cluster"),
    ];
    plane.install_crds(crds).await;
    add_queue(plane, "default").await;
}

/// Creates a queue and opens it, as Volcano's controller would.
pub async fn add_queue(plane: &ControlPlane, name: &str) {
    plane.api.create(queue(name)).await;
    let status = format!("/apis/scheduling.volcano.sh/v1beta1/queues/{name}/status");
    plane.api.patch(&status, &json!({"status": {"state": "Open"}})).await;
}

fn schemaless_crd(group: &str, version: &str, kind: &str, scope: &str) -> Value {
    let (group, plural) = (format!("{group}.volcano.sh"), plural(kind));
    let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
    json!({
        "apiVersion": "apiextensions.k8s.io/v1", "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{group}")},
        "spec": {
            "group": group, "scope": scope, "names": {"kind": kind, "plural": plural},
            "versions": [{"name": version, "served": true, "storage": true, "schema": schema}],
        },
    })
}
