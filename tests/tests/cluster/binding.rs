//! Commits through kube-scheduler's bind verb.

use futures::future::join_all;
use harness::mock::REFUSAL;
use harness::prelude::*;

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn kube_scheduler_binds_mixed_pods_through_hosted_extenders_and_two_binders() {
    let fleet = machines(20, 8).map(|machine| machine.nics(4, 4).offers(FPGA, 100).offers(MLU, 100));
    let cluster = Cluster::start(fleet).await;
    let (fpga, mlu) = (cluster.mock().await, cluster.mock().await);
    let gateway = cluster.gateway(hosted_and([fpga.kube_entry(FPGA, json!({})), mlu.kube_entry(MLU, json!({}))])).await;
    let _scheduler = cluster.kube_scheduler(&gateway).await;

    let shapes: [(&str, Shape); 10] = [
        ("cpu", |pod| pod),
        ("bytes", |pod| pod.gib(3).asks(CORE, 10)),
        ("ratio", |pod| pod.asks(RATIO, 25)),
        ("percent", |pod| pod.asks(GPU, 30)),
        ("whole", |pod| pod.asks(NVIDIA, 1)),
        ("spread", |pod| pod.asks(SHARED, 2).asks(RATIO, 40)),
        ("vf", |pod| pod.gib(2).vf()),
        ("fpga", |pod| pod.asks(FPGA, 1)),
        ("fpga-gpu", |pod| pod.asks(FPGA, 1).gib(2)),
        ("mlu", |pod| pod.asks(MLU, 1)),
    ];
    let mixed = (0..30).flat_map(|index| shapes.map(|(kind, shape)| shape(pod(format!("{kind}-{index}")))));
    cluster.api.create_all(mixed).await;

    let pods = cluster.api.all_bound().await;
    assert_eq!(pods.len(), 300);
    assert_eq!(pods.iter().filter(|pod| !minors(pod, "gpu").is_empty()).count(), 210);
    for (remote, prefix) in [(&fpga, "fpga"), (&mlu, "mlu")] {
        let own: Vec<_> = pods.iter().map(name).filter(|name| name.starts_with(prefix)).collect();
        for verb in ["filter", "bind"] {
            let mut called = remote.pods(verb);
            called.dedup();
            assert_eq!(called, own, "{verb} of {prefix}");
        }
    }
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn of_three_simultaneous_binds_only_the_two_that_fit_succeed() {
    let cluster = Cluster::start([machine("node-0", 1).card_gib(24).nics(1, 2)]).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let shapes: [(&str, Shape); 2] = [("card", |pod| pod.gib(12)), ("vf", Pod::vf)];
    for (kind, shape) in shapes {
        let pods = api.create_all((0..3).map(|index| shape(pod(format!("{kind}-{index}"))))).await;
        for pod in &pods {
            gateway.caller.fits(pod, "node-0").await.unwrap();
        }
        let outcomes = join_all(pods.iter().map(|pod| gateway.caller.bind(pod, "node-0"))).await;
        let losers: Vec<_> = pods.iter().zip(&outcomes).filter(|(_, outcome)| outcome.is_err()).collect();
        let [(loser, _)] = losers[..] else { panic!("{outcomes:?}") };

        let stored = api.pod(name(loser)).await;
        assert_eq!((node_of(&stored), allocation(&stored)), (None, Value::Null));
        let answer = gateway.caller.filter(loser, &["node-0"]).await;
        assert!(answer["FailedNodes"]["node-0"].is_string(), "a full node is retryable: {answer}");
    }
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_pod_that_needs_two_binders_is_refused_at_filter() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (fpga, mlu) = (cluster.mock().await, cluster.mock().await);
    let gateway = cluster.gateway(hosted_and([fpga.kube_entry(FPGA, json!({})), mlu.kube_entry(MLU, json!({}))])).await;
    let both = cluster.api.create(pod("both").asks(FPGA, 1).asks(MLU, 1)).await;

    assert_mentions(gateway.caller.fits(&both, "node-0").await.unwrap_err(), &[&fpga.url(), &mlu.url()]);
    gateway.caller.bind(&both, "node-0").await.unwrap_err();
    assert!(fpga.calls("bind").is_empty() && mlu.calls("bind").is_empty());
    assert!(cluster.api.is_pending("both").await);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_failed_step_of_a_commit_undoes_the_earlier_ones() {
    let cluster = Cluster::start([machine("node-0", 1).nics(1, 0)]).await;
    let (first, second) = (cluster.mock().await, cluster.mock().await);
    let remotes = [first.volcano_entry(FPGA, json!({})), second.kube_entry(MLU, json!({}))];
    let (api, gateway) = (&cluster.api, cluster.gateway(hosted_and(remotes)).await);
    gateway.caller.place(&api.create(pod("nic").asks(RDMA, 100)).await, "node-0").await;

    let needs_nic = api.create(pod("needs-nic").gib(16).asks(RDMA, 100)).await;
    assert_mentions(gateway.caller.bind(&needs_nic, "node-0").await.unwrap_err(), &["rdma"]);

    second.set("bind", Behaviour::RefuseNode("node-0"));
    let needs_remotes = api.create(pod("needs-remotes").gib(16).asks(FPGA, 1).asks(MLU, 1)).await;
    assert_mentions(gateway.caller.bind(&needs_remotes, "node-0").await.unwrap_err(), &[REFUSAL]);
    assert_eq!(first.pods("bindTask"), ["needs-remotes"]);
    eventually("the first remote is told to undo", async || first.pods("deallocateFunc") == ["needs-remotes"]).await;

    gateway.caller.place(&api.create(pod("whole-card").gib(16)).await, "node-0").await;
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_repeated_bind_changes_nothing_and_calls_no_remote_twice() {
    let cluster = Cluster::start(machines(1, 2)).await;
    let remote = cluster.mock().await;
    let gateway = cluster.gateway(hosted_and([remote.volcano_entry(FPGA, json!({}))])).await;
    let created = cluster.api.create(pod("twice").gib(16).asks(FPGA, 1)).await;

    gateway.caller.place(&created, "node-0").await;
    let first = allocation(&cluster.api.pod("twice").await);
    gateway.caller.bind(&created, "node-0").await.unwrap();
    assert_eq!(allocation(&cluster.api.pod("twice").await), first);
    assert_eq!(remote.pods("bindTask"), ["twice"]);
    gateway.caller.place(&cluster.api.create(pod("other").gib(16)).await, "node-0").await;
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn one_stalled_node_delays_no_other() {
    let cluster = Cluster::start(machines(99, 1).chain([machine("stalled", 1)])).await;
    let (gateway, proxy) = cluster.proxied_gateway(json!({})).await;
    let stuck = cluster.api.create_all((0..5).map(|index| pod(format!("stuck-{index}")).gib(3))).await;
    let others = cluster.api.create_all((0..495).map(|index| pod(format!("pod-{index}")).gib(3))).await;
    let caller = &gateway.caller;

    proxy.stall("stalled");
    let stuck_binds = join_all(stuck.iter().map(|pod| caller.bind(pod, "stalled")));
    let other_binds = async {
        let by_node = others.chunks(5).enumerate().map(async |(index, pods)| {
            for pod in pods {
                caller.bind(pod, &format!("node-{index}")).await.unwrap();
            }
        });
        join_all(by_node).await;
        for pod in &stuck {
            assert!(cluster.api.is_pending(name(pod)).await, "the stall had no effect");
        }
        proxy.release();
    };
    tokio::join!(stuck_binds, other_binds);
    cluster.checker.assert_clean().await;
}
