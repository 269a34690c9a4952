//! A pod that fits comes to run.

use harness::caller::{ALLOCATED as PLACED, PENDING};
use harness::prelude::*;

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_failed_card_under_a_running_pod_strands_no_healthy_one() {
    let cluster = Cluster::start([]).await;
    let (api, host) = (&cluster.api, machine("node-0", 2));
    api.create_all([host.bare_node(), host.device()]).await;
    let gateway = cluster.gateway(json!({})).await;
    let _scheduler = cluster.kube_scheduler(&gateway).await;
    api.create(pod("running").asks(GPU, 100)).await;
    let failed = minors(&api.bound("running").await, "gpu")[0];

    let mut device = host.device();
    device["spec"]["devices"][failed as usize]["health"] = false.into();
    api.patch(&format!("{DEVICES}/node-0"), &device).await;
    // Devices are watched in order, so once this one's totals are published the failure has been weighed.
    let sentinel = machine("sentinel", 0).nics(1, 0);
    api.create_all([sentinel.bare_node(), sentinel.device()]).await;
    let total = async |node, name| api.get(&format!("{NODES}/{node}")).await["status"]["allocatable"][name].take();
    eventually("a later Device is published", async || total("sentinel", RDMA).await == "100").await;
    api.create(pod("next").asks(GPU, 100)).await;
    assert_eq!(minors(&api.bound("next").await, "gpu"), [1 - failed]);
    assert_eq!(total("node-0", CORE).await, "200", "the failed card counts while its pod runs");

    api.delete(&pod_path("running")).await;
    eventually("the failed card is withdrawn", async || total("node-0", CORE).await == "100").await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_node_that_does_not_advertise_the_pods_gpu_is_not_nominated() {
    let cluster = Cluster::start([machine("zero", 1).offers(NVIDIA, 0), machine("large", 8)]).await;
    let (api, absent) = (&cluster.api, machine("absent", 1));
    api.create_all([absent.bare_node(), absent.device()]).await;
    let _gateway =
        cluster.gateway(json!({"extenders": [{"urlPrefix": "hosted://gpu-share", "strategy": "MostAllocated"}]})).await;
    api.create_all(gang("job", 1, |pod| pod.asks(NVIDIA, 1))).await;
    assert_eq!(api.nominated("job-0").await["status"]["nominatedNodeName"], "large");
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_held_gang_is_released_nominated_whole_or_not_at_all() {
    let cluster = Cluster::start(machines(2, 1)).await;
    let (api, _gateway) = (&cluster.api, cluster.gateway(json!({"nomination": {"holdNewPods": true}})).await);
    for (group, size, is_nominated) in [("large", 3, false), ("fitting", 2, true)] {
        for object in gang(group, size, |pod| pod.gib(10)) {
            api.create(object).await;
        }
        for index in 0..size {
            let member = api.ungated(&format!("{group}-{index}")).await;
            assert_eq!(member["status"]["nominatedNodeName"].is_string(), is_nominated, "{group}-{index}");
        }
    }
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_card_freed_while_a_remote_answers_wakes_the_pod() {
    let cluster = Cluster::start(machines(1, 1).map(|machine| machine.offers(FPGA, 1))).await;
    let (api, remote) = (&cluster.api, cluster.mock().await);
    let slow = remote.kube_entry(FPGA, json!({"ignorable": true, "httpTimeout": "2s"}));
    let gateway = cluster.gateway(hosted_and([slow])).await;
    gateway.caller.place(&api.create(pod("running").gib(16)).await, "node-0").await;
    let waiting = api.create(pod("waiting").gib(16).asks(FPGA, 1)).await;

    remote.set("filter", Behaviour::Hang);
    let free_the_card = async {
        eventually("the remote is asked", async || !remote.calls("filter").is_empty()).await;
        api.delete(&pod_path("running")).await;
    };
    tokio::join!(gateway.caller.fits(&waiting, "node-0"), free_the_card).0.unwrap_err();
    api.woken("waiting").await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_discarded_trial_wakes_the_pod_that_it_kept_out() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({"nomination": {"enabled": false}})).await);
    let (trial, waiting) =
        (api.create(pod("trial").gib(16).in_group("any")).await, api.create(pod("waiting").gib(16)).await);
    gateway.caller.notify("allocateFunc", &trial, "node-0", PLACED).await.unwrap();
    gateway.caller.fits(&waiting, "node-0").await.unwrap_err();
    gateway.caller.notify("deallocateFunc", &trial, "node-0", PENDING).await.unwrap();
    api.woken("waiting").await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_reservation_that_cannot_be_written_holds_nothing() {
    let cluster = Cluster::start(machines(2, 1)).await;
    let api = &cluster.api;
    let allows =
        "request.name != 'no-write' && (request.name != 'no-status' || request.?subResource.orValue('') == '')";
    api.create_all(policy("refuse", "UPDATE", &["reservations", "reservations/status"], allows)).await;
    let (gateway, proxy) = cluster.proxied_gateway(json!({})).await;
    let pinned = |name, node| reservation(name, pod("template").gib(16).on(node));
    api.create_all([pinned("no-write", "node-0"), pinned("no-status", "node-1")]).await;
    gateway.logs("could not update a Reservation").await;
    for refused in ["reservations/no-write", "reservations/no-status/status"] {
        let attempts =
            || proxy.requests().iter().filter(|call| call.starts_with("PATCH") && call.contains(refused)).count();
        eventually("it has been refused, and retried twice", async || attempts() >= 3).await;
    }

    for node in ["node-0", "node-1"] {
        let job = api.create(pod(format!("on-{node}")).gib(16)).await;
        eventually("the card is granted", async || gateway.caller.bind(&job, node).await).await;
    }
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_discarded_trial_leaves_a_nominated_pod_its_place() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({"nomination": {"holdNewPods": true}})).await);
    api.create_all([pod_group("first", 1), pod_group("second", 1)]).await;
    api.create(pod("first").gib(16).in_group("first")).await;
    let first = api.nominated("first").await;
    gateway.caller.notify("allocateFunc", &first, "node-0", PLACED).await.unwrap();
    gateway.caller.notify("deallocateFunc", &first, "node-0", PENDING).await.unwrap();

    api.create(pod("second").gib(16).in_group("second")).await;
    assert_eq!(api.ungated("second").await["status"]["nominatedNodeName"], Value::Null);
}
