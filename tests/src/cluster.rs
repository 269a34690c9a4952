//! A control plane with machines, the chart and the checker: what most tests start from.

use std::path::PathBuf;
use std::process::Command;

use serde_json::{Value, json};
use tokio::sync::OnceCell;

use crate::api::{Api, PODS, annotation, items};
use crate::checker::Checker;
use crate::control_plane::{ControlPlane, RELEASE, User};
use crate::gateway::{self, Gateway};
use crate::mock::Mock;
use crate::objects::{MARKER, Machine, NOMINATED, Pod, pod, released_lease};
use crate::pods::{nominated_node, pod_path};
use crate::process::{Process, asset, output, repository};
use crate::proxy::Proxy;
use crate::schedulers::{Volcano, install_volcano_api, start_kube_scheduler};
use crate::wait::eventually;
use crate::yaml::from_yaml;

pub struct Cluster {
    /// A client for [`User::Admin`].
    pub api: Api,
    pub checker: Checker,
    pub plane: ControlPlane,
    chart: OnceCell<()>,
}

impl Cluster {
    /// Starts a control plane with the gateway's and Volcano's CRDs, and the machines. The chart is not yet installed.
    pub async fn start(machines: impl IntoIterator<Item = Machine>) -> Self {
        let plane = ControlPlane::start().await;
        install_volcano_api(&plane).await;
        Self::on(plane, machines).await
    }

    /// The same on a control plane that has what it needs of Volcano.
    pub async fn on(plane: ControlPlane, machines: impl IntoIterator<Item = Machine>) -> Self {
        let crds = serde_saphyr::from_multiple(&gateway::run(&["print", "crds"]).await).expect("CRDs in YAML");
        plane.install_crds(crds).await;
        plane.api.create(released_lease()).await;
        plane.api.create_all(machines.into_iter().flat_map(Machine::objects)).await;
        Self { api: plane.api.clone(), checker: Checker::start(&plane.api).await, plane, chart: OnceCell::new() }
    }

    /// A `helm` command for the gateway's namespace.
    pub fn helm(&self) -> Command {
        let mut helm = asset("helm");
        helm.arg("--kubeconfig").arg(self.plane.kubeconfig(User::Admin)).args(["--namespace", RELEASE]);
        for kind in ["CACHE", "CONFIG", "DATA"] {
            helm.env(format!("HELM_{kind}_HOME"), self.plane.path("helm"));
        }
        helm.env("KUBECACHEDIR", self.plane.path("helm"));
        helm
    }

    /// Installs the chart, once. With no controllers its Deployment starts nothing, but the rest takes effect.
    pub async fn install_chart(&self) {
        let mut helm = self.helm();
        helm.args(["install", RELEASE]).arg(chart());
        self.chart.get_or_init(async || drop(output(helm).await)).await;
    }

    /// Installs the chart and starts a gateway with just the rights that it grants.
    pub async fn gateway(&self, settings: Value) -> Gateway {
        self.gateway_calling(&self.plane.url(), settings).await
    }

    /// The same, with a proxy between the gateway and the API server.
    pub async fn proxied_gateway(&self, settings: Value) -> (Gateway, Proxy) {
        let proxy = Proxy::start(self.plane.api_as(User::Gateway)).await;
        (self.gateway_calling(&proxy.url(), settings).await, proxy)
    }

    pub async fn mock(&self) -> Mock {
        Mock::start(self.plane.api_as(User::Scheduler)).await
    }

    /// Starts kube-scheduler with the settings that the gateway prints.
    pub async fn kube_scheduler(&self, gateway: &Gateway) -> Process {
        self.kube_scheduler_calling(&gateway.caller.url, gateway).await
    }

    pub async fn kube_scheduler_calling(&self, url: &str, gateway: &Gateway) -> Process {
        start_kube_scheduler(&self.plane, from_yaml(&gateway.print(&["kube-scheduler"], url).await))
    }

    /// Starts Volcano with the settings that the gateway prints.
    pub async fn volcano(&self, volcano: Volcano, gateway: &Gateway) -> Process {
        volcano.start(&self.plane, &volcano_settings(volcano, &gateway.caller.url, gateway).await)
    }

    /// Waits until the API server sends new GPU pods to the gateway's webhook.
    pub async fn webhook_in_force(&self) {
        self.marks(pod("probe").gib(1)).await;
    }

    /// Waits until a pod like `probe` would be marked at its creation.
    pub async fn marks(&self, probe: Pod) {
        let probe = probe.into();
        eventually("new pods are marked", async || {
            let admitted = self.api.try_post(&format!("{PODS}?dryRun=All"), &probe).await.map_err(|e| e.to_string())?;
            annotation(&admitted, MARKER).map(drop).ok_or_else(|| admitted.to_string())
        })
        .await;
    }

    /// Waits until the leader has seen every change to a pod so far: it withdraws a later pod's false nomination, and
    /// its watch is ordered.
    pub async fn pod_changes_seen(&self) {
        let name = format!("sentinel-{:x}", rand::random::<u32>());
        // It fits nowhere, and so is given nothing that the test could miss.
        self.api
            .create(pod(&name).gib(1).in_group(&name).with(json!({"spec": {"nodeSelector": {"sentinel": "yes"}}})))
            .await;
        let nomination =
            json!({"metadata": {"annotations": {NOMINATED: "nowhere"}}, "status": {"nominatedNodeName": "nowhere"}});
        self.api.patch(&format!("{}/status", pod_path(&name)), &nomination).await;
        eventually("the sentinel is seen", async || nominated_node(&self.api.pod(&name).await).is_none()).await;
        self.api.delete(&pod_path(&name)).await;
    }

    async fn gateway_calling(&self, server: &str, settings: Value) -> Gateway {
        self.install_chart().await;
        let has_gate = settings.get("admission") != Some(&Value::Null);
        let extenders = items(&settings["extenders"]);
        let hosts_gpus = extenders.is_empty() || extenders.iter().any(|one| one["urlPrefix"] == "hosted://gpu-share");
        // A Service's admission port is not routed until the replica has been added to it.
        let is_direct = settings["admission"]["url"] == json!(null);
        let mut gateway = Gateway::spawn(&self.plane, settings, &self.plane.kubeconfig_via(User::Gateway, server));
        gateway.ready().await;
        if has_gate && hosts_gpus && is_direct {
            self.webhook_in_force().await;
        }
        gateway
    }
}

/// `GATEWAY_CHART`, which goes with `GATEWAY_BIN`, or else this repository's.
pub fn chart() -> PathBuf {
    std::env::var_os("GATEWAY_CHART").map_or_else(|| repository("config/helm"), PathBuf::from)
}

/// Volcano's configuration, as the gateway prints it for callers of `url`.
pub async fn volcano_settings(volcano: Volcano, url: &str, gateway: &Gateway) -> String {
    gateway.print(&["volcano", "--volcano-version", volcano.version()], url).await
}
