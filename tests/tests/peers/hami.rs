//! HAMi, whose filter reserves and whose bind creates the Binding.

use std::process::Command;

use harness::caller::Caller;
use harness::ports::free_address;
use harness::prelude::*;
use harness::process::path_from;
use harness::schedulers::Volcano;

use crate::support::{Scheduler, sample, schedule};

const MEMORY_MIB: &str = "nvidia.com/gpumem";
const CORES: &str = "nvidia.com/gpucores";

/// A node as HAMi's device plugin registers it. Its totals are equal everywhere, so only HAMi knows the card sizes.
fn node(name: &str, card_mib: u32) -> Machine {
    let card = json!({
        "id": format!("GPU-{name}"), "count": 10, "devmem": card_mib, "devcore": 100,
        "type": "NVIDIA-A100", "mode": "hami-core", "health": true,
    });
    let registered = json!({"metadata": {"annotations": {"hami.io/node-nvidia-register": json!([card]).to_string()}}});
    machine(name, 0).offers(NVIDIA, 10).offers(MEMORY_MIB, 16384).offers(CORES, 100).with(registered)
}

async fn binds_a_pod(scheduler: Scheduler) {
    let cluster = Cluster::start([node("cramped", 2048), node("roomy", 16384)]).await;
    let names = json!({
        "resourceCountName": NVIDIA, "resourceMemoryName": MEMORY_MIB, "resourceCoreName": CORES,
        "defaultGPUNum": 1, "memoryFactor": 1,
    });
    let address = free_address();
    let mut command = Command::new(path_from("HAMI_BIN"));
    command.args([format!("--http_bind={address}"), format!("--metrics-bind-address={}", free_address())]);
    command
        .arg("--device-config-file")
        .arg(cluster.plane.write_new("hami.yaml", &json!({"nvidia": names}).to_string()));
    let _hami = cluster.plane.spawn("hami", command.env("KUBECONFIG", cluster.plane.kubeconfig(User::Scheduler)));
    let hami = Caller::new(format!("http://{address}"), None);
    eventually("HAMi listens", async || hami.get("/healthz").await).await;

    let shape = |pod: Pod| pod.asks(NVIDIA, 1).asks(MEMORY_MIB, 4096).asks(CORES, 30);
    let bound = schedule(&cluster, sample("hami.yaml", address), scheduler, shape).await;
    assert_eq!(node_of(&bound), Some("roomy"));
    assert_eq!(annotation(&bound, "hami.io/vgpu-node"), Some("roomy"));
    assert_eq!(annotation(&bound, "hami.io/bind-phase"), Some("allocating"));
    assert_mentions(annotation(&bound, "hami.io/vgpu-devices-allocated").unwrap(), &["GPU-roomy", "4096"]);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS and HAMI_BIN"]
async fn binds_under_kube_scheduler() {
    binds_a_pod(Scheduler::Kube).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS, HAMI_BIN and VOLCANO_BIN"]
async fn binds_under_volcano() {
    binds_a_pod(Scheduler::Volcano(Volcano::Newest)).await;
}
