//! Aliyun's gpushare extender, whose bind picks a card and creates the Binding.

use std::process::Command;

use harness::caller::Caller;
use harness::ports::free_address;
use harness::prelude::*;
use harness::process::{output, path_from};
use harness::schedulers::Volcano;

use crate::support::{Scheduler, sample, schedule};

const GIB: &str = "aliyun.com/gpu-mem";
const ISOLATED: &str = "HARNESS_IN_NETWORK_NAMESPACE";

/// This extender always listens on every interface, so the test runs itself again where only loopback exists.
async fn isolated(scheduler: Scheduler) {
    if std::env::var_os(ISOLATED).is_some() {
        return binds_a_pod(scheduler).await;
    }
    let mut command = Command::new("unshare");
    command.args(["--map-root-user", "--net", "sh", "-c", r#"ip link set lo up && exec "$0" "$@""#]);
    command.arg(std::env::current_exe().unwrap()).args(["--ignored", "--nocapture", "--exact"]);
    command.arg(std::thread::current().name().expect("the test's name")).env(ISOLATED, "1");
    assert_mentions(output(command).await, &["1 passed"]);
}

async fn binds_a_pod(scheduler: Scheduler) {
    // Both nodes have 16 in all, so only the extender knows that 8 does not fit on any one of four cards.
    let node = |name, cards: u32| machine(name, 0).offers(GIB, 16).offers("aliyun.com/gpu-count", cards);
    let cluster = Cluster::start([node("cramped", 4), node("roomy", 1)]).await;
    let address = free_address();
    let mut command = Command::new(path_from("ALIYUN_GPUSHARE_BIN"));
    command.env("PORT", address.port().to_string()).env("KUBECONFIG", cluster.plane.kubeconfig(User::Scheduler));
    let _aliyun = cluster.plane.spawn("aliyun", &mut command);
    let aliyun = Caller::new(format!("http://{address}"), None);
    eventually("the extender listens", async || aliyun.get("/version").await).await;

    let bound = schedule(&cluster, sample("aliyun-gpushare.yaml", address), scheduler, |pod| pod.asks(GIB, 8)).await;
    assert_eq!(node_of(&bound), Some("roomy"));
    assert_eq!(annotation(&bound, "ALIYUN_COM_GPU_MEM_IDX"), Some("0"));
    assert_eq!(annotation(&bound, "ALIYUN_COM_GPU_MEM_POD"), Some("8"));
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS, ALIYUN_GPUSHARE_BIN, unshare and ip"]
async fn binds_under_kube_scheduler() {
    isolated(Scheduler::Kube).await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS, ALIYUN_GPUSHARE_BIN, VOLCANO_BIN, unshare and ip"]
async fn binds_under_volcano() {
    isolated(Scheduler::Volcano(Volcano::Newest)).await;
}
