//! `hosted://fpga`, a kind of device that is one row of a table.

use harness::prelude::*;

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn fpgas_are_published_reserved_shared_and_recovered_only_once_they_are_hosted() {
    let cluster = Cluster::start([machine("node-0", 1).fpgas(4), machine("node-1", 1)]).await;
    let api = &cluster.api;
    let advertised =
        async |resource: &str| api.get(&format!("{NODES}/node-0")).await["status"]["allocatable"][resource].clone();
    api.patch(&format!("{NODES}/node-0/status"), &json!({"status": {"allocatable": {CORE: null}}})).await;
    let mut by_default = cluster.gateway(json!({})).await;
    eventually("the cards are published", async || advertised(CORE).await == "100").await;
    assert_eq!(advertised(HOSTED_FPGA).await, Value::Null);
    by_default.stop().await;

    let settings = hosted_and([json!({"urlPrefix": "hosted://fpga"})]);
    let mut gateway = cluster.gateway(settings.clone()).await;
    let scheduler = cluster.kube_scheduler(&gateway).await;
    eventually("the FPGAs are published", async || advertised(HOSTED_FPGA).await == "400").await;
    api.create(reservation("kept", pod("template").asks(HOSTED_FPGA, 100))).await;
    let kept = eventually("the Reservation is placed", async || {
        let found = api.get(&format!("{RESERVATIONS}/kept")).await;
        if found["status"]["phase"] == "Available" { Ok(found) } else { Err(found) }
    })
    .await;

    api.create_all([pod("two").asks(HOSTED_FPGA, 200), pod("share").asks(HOSTED_FPGA, 60).gib(4)]).await;
    let (two, share) = (api.bound("two").await, api.bound("share").await);
    let mut taken = [&kept, &two, &share].map(|holder| minors(holder, "fpga")).concat();
    taken.sort_unstable();
    assert_eq!((taken, minors(&share, "gpu")), (vec![0, 1, 2, 3], vec![0]));

    // The node's total still has room for it, so only the rebuilt ledger can refuse it.
    drop(scheduler);
    gateway.stop().await;
    let gateway = cluster.gateway(settings).await;
    let _scheduler = cluster.kube_scheduler(&gateway).await;
    api.create(pod("late").asks(HOSTED_FPGA, 50)).await;
    api.event_with("late", "hosted://fpga").await;
    api.create(pod("owner").asks(HOSTED_FPGA, 100).labelled("reservation", "kept")).await;
    assert_eq!(minors(&api.bound("owner").await, "fpga"), minors(&kept, "fpga"));
    api.set_phase("share", "Succeeded").await;
    assert_eq!(minors(&api.bound("late").await, "fpga"), minors(&share, "fpga"));
    cluster.checker.assert_clean().await;
}
