//! The gateway under real Volcano schedulers, with the settings that it prints for each.

mod eviction;
#[path = "../common/preemption.rs"]
mod preemption;
mod stock;

use harness::prelude::*;
use harness::schedulers::Volcano;

/// Runs each scenario of [`stock`] against one release.
macro_rules! release {
    ($module:ident, $volcano:expr) => {
        mod $module {
            release!(@tests $volcano;
                gangs_bind_through_the_gate,
                a_gang_that_fits_by_totals_but_not_by_cards_binds_no_member,
                a_same_pcie_gang_of_eight_gpu_pods_binds,
                a_refused_commit_is_retried_on_another_node,
                an_outage_stops_only_device_pods_and_leaks_no_token,
                preemption_evicts_exactly_the_pair_on_one_card,
                preemption_evicts_nobody_when_no_set_helps,
            );
        }
    };
    (@tests $volcano:expr; $($scenario:ident,)*) => {$(
        #[tokio::test]
        #[ignore = "needs KUBEBUILDER_ASSETS, and VOLCANO_BIN or VOLCANO_OLD_BIN"]
        async fn $scenario() {
            crate::stock::$scenario($volcano).await;
        }
    )*};
}

release!(newest, crate::Volcano::Newest);
release!(old, crate::Volcano::Old);

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS and VOLCANO_BIN"]
async fn newest_binds_a_nominated_pod_without_scanning_other_nodes() {
    let cluster = Cluster::start(machines(8, 1)).await;
    let gateway = cluster.gateway(json!({})).await;
    cluster.api.create_all(gang("job", 1, |pod| pod.gib(8))).await;
    let nominated = cluster.api.ungated("job-0").await["status"]["nominatedNodeName"].take();
    let _volcano = cluster.volcano(Volcano::Newest, &gateway).await;

    assert_eq!(cluster.api.bound("job-0").await["spec"]["nodeName"], nominated);
    let metrics = gateway.caller.get("/metrics").await.unwrap();
    let calls = |verb: &str| {
        let counts =
            metrics.lines().filter(|line| line.contains("request_duration_seconds_count") && line.contains(verb));
        counts.map(|line| line.rsplit(' ').next().unwrap().parse::<u32>().unwrap()).sum::<u32>()
    };
    assert_eq!((calls("predicate"), calls("prioritize")), (1, 0), "{metrics}");
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS and VOLCANO_PR2683_BIN"]
async fn pr2683_binds_a_gpu_share_and_rdma_gang_through_bind_task() {
    let cluster = Cluster::start(machines(2, 2).map(|machine| machine.nics(1, 2).offers(FPGA, 4))).await;
    let remote = cluster.mock().await;
    let mut settings = hosted_and([remote.volcano_entry(FPGA, json!({}))]);
    merge(&mut settings, json!({"admission": null, "volcano": {"sendsBindTask": true}}));
    let gateway = cluster.gateway(settings).await;
    let _volcano = cluster.volcano(Volcano::Pr2683, &gateway).await;

    cluster.api.create_all(gang("gang", 4, |pod| pod.gib(10).asks(CORE, 50).vf().asks(FPGA, 1))).await;
    for member in cluster.api.all_bound().await {
        assert_eq!((minors(&member, "gpu").len(), minors(&member, "rdma").len()), (1, 1));
        assert_eq!(annotation(&member, MARKER), None, "no webhook was involved");
    }
    assert_eq!(remote.pods("bindTask"), ["gang-0", "gang-1", "gang-2", "gang-3"]);
    cluster.checker.assert_clean().await;
}
