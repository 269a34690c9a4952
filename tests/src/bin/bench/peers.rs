//! HAMi and Aliyun gpushare, and a fleet's state in their terms.

use std::net::SocketAddr;
use std::process::Command;

use futures::{StreamExt, stream};
use harness::api::{Api, CONCURRENCY};
use harness::caller::Caller;
use harness::control_plane::ControlPlane;
use harness::ports::free_address;
use harness::prelude::*;
use harness::process::{Process, path_from};

use crate::burst::watch_binds;
use crate::cards::{CARD_GIB, CARDS, Holding, gib};
use crate::demand::Demand;
use crate::fleet::Host;
use crate::hami::{self, mib};

pub const HAMI: &str = "HAMI_BIN";
pub const ALIYUN: &str = "ALIYUN_GPUSHARE_BIN";

const HAMI_MIB: &str = "nvidia.com/gpumem";
const HAMI_CORES: &str = "nvidia.com/gpucores";
const ALIYUN_GIB: &str = "aliyun.com/gpu-mem";

pub struct Peer {
    pub address: SocketAddr,
    _process: Process,
}

impl Peer {
    /// `node_policy` is `binpack`, its default, or `spread`. Its API client is as unthrottled as the schedulers'.
    pub async fn hami(plane: &ControlPlane, node_policy: &str) -> Self {
        let address = free_address();
        let devices = json!({"nvidia": {
            "resourceCountName": NVIDIA, "resourceMemoryName": HAMI_MIB, "resourceCoreName": HAMI_CORES,
            "defaultGPUNum": 1, "memoryFactor": 1,
        }});
        let mut command = Command::new(path_from(HAMI));
        command.arg("--device-config-file").arg(plane.write_new("hami.yaml", &devices.to_string()));
        command.args(["--kube-qps=5000", "--kube-burst=5000", "--node-scheduler-policy", node_policy]);
        command.args(["--http_bind", &address.to_string(), "--metrics-bind-address", &free_address().to_string()]);
        Self::start(plane, command, address, "/healthz").await
    }

    /// It listens on every interface, so it runs only where loopback is the only one.
    pub async fn aliyun(plane: &ControlPlane) -> Self {
        assert!(crate::launch::is_isolated(), "Aliyun gpushare needs a network namespace");
        let address = free_address();
        let mut command = Command::new(path_from(ALIYUN));
        command.env("PORT", address.port().to_string()).env("LOG_LEVEL", "error");
        Self::start(plane, command, address, "/version").await
    }

    async fn start(plane: &ControlPlane, mut command: Command, address: SocketAddr, probe: &str) -> Self {
        let process = plane.spawn("peer", command.env("KUBECONFIG", plane.kubeconfig(User::Scheduler)));
        let caller = Caller::new(format!("http://{address}"), None);
        eventually("the peer listens", async || caller.get(probe).await).await;
        Self { address, _process: process }
    }

    /// kube-scheduler's settings for HAMi, as in its chart.
    pub fn hami_scheduler_settings(&self) -> Value {
        let resources = [NVIDIA, HAMI_MIB, HAMI_CORES].map(|name| json!({"name": name, "ignoredByScheduler": true}));
        json!({"extenders": [{
            "urlPrefix": format!("http://{}", self.address), "filterVerb": "filter", "bindVerb": "bind",
            "nodeCacheCapable": true, "weight": 1, "httpTimeout": "30s", "managedResources": resources,
        }]})
    }
}

pub fn ask_hami(demand: Demand, pod: Pod) -> Pod {
    let pod = pod.asks(NVIDIA, demand.cards).asks(HAMI_MIB, mib(demand.percent));
    if demand.has_core() { pod.asks(HAMI_CORES, demand.percent) } else { pod }
}

/// It knows only the memory of one card.
pub fn ask_aliyun(demand: Demand, pod: Pod) -> Option<Pod> {
    (demand.cards == 1).then(|| pod.asks(ALIYUN_GIB, gib(demand.percent)))
}

/// A node for both peers. It is a small one, because Aliyun's answer holds each passing node in full.
pub fn node(host: &Host) -> Value {
    let cards = machine(host.name(), 0).offers(NVIDIA, CARDS * 10).offers("aliyun.com/gpu-count", CARDS);
    cards.offers(ALIYUN_GIB, CARDS as u64 * CARD_GIB).with(hami::node(&host.id)).node()
}

/// A pod on each card in use, recorded for both peers.
pub fn residents(host: &Host) -> Vec<Value> {
    let resident = |(minor, percent): (usize, u64)| {
        pod(format!("web-{}-{minor}", host.id))
            .on(&host.name())
            .asks(ALIYUN_GIB, gib(percent))
            .annotated("ALIYUN_COM_GPU_MEM_IDX", minor)
            .annotated("ALIYUN_COM_GPU_MEM_POD", gib(percent))
            .with(hami::pod(&host.name(), &host.id, &Holding { minors: vec![minor], percent }))
            .into()
    };
    host.used.into_iter().enumerate().filter(|(_, percent)| *percent > 0).map(resident).collect()
}

async fn unlock(api: &Api, node: &str) {
    api.patch(&format!("{NODES}/{node}"), &json!({"metadata": {"annotations": {"hami.io/mutex.lock": null}}})).await;
}

/// HAMi locks a node at each bind, until its device plugin has started the pod. This one takes no time to do so.
pub async fn hami_device_plugin(api: &Api) -> impl Future<Output = ()> + use<> {
    let (api, binds) = (api.clone(), watch_binds(api).await);
    let bound = stream::unfold(binds, async |mut binds| Some((binds.next().await?, binds)));
    async move {
        let api = &api;
        bound
            .for_each_concurrent(CONCURRENCY, |pod| async move { unlock(api, node_of(&pod).unwrap_or("")).await })
            .await;
    }
}
