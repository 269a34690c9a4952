//! The gateway under real Volcano schedulers, with the settings that it prints for each.

mod eviction;
mod finding;
mod installation;
#[path = "../common/preemption.rs"]
mod preemption;
mod stock;
mod wishes;

use harness::cluster::volcano_settings;
use harness::prelude::*;
use harness::schedulers::Volcano;
use harness::yaml::from_yaml;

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
        #[ignore = "needs KUBEBUILDER_ASSETS, and the variable of its release"]
        async fn $scenario() {
            crate::stock::$scenario($volcano).await;
        }
    )*};
}

release!(newest, crate::Volcano::Newest);
release!(first_verifying, crate::Volcano::FirstVerifying);
release!(old, crate::Volcano::Old);

/// Runs each scenario with Volcano's CRDs and controllers, against the releases that call no predicate.
macro_rules! verifying {
    ($($module:ident::$scenario:ident,)*) => {$(
        mod $scenario {
            verifying!(@test newest, Newest, $module::$scenario);
            verifying!(@test first_verifying, FirstVerifying, $module::$scenario);
        }
    )*};
    (@test $name:ident, $release:ident, $module:ident::$scenario:ident) => {
        #[tokio::test]
        #[ignore = "needs KUBEBUILDER_ASSETS, VOLCANO_SOURCE, VOLCANO_CONTROLLERS_BIN and the variable of its release"]
        async fn $name() {
            crate::$module::$scenario(crate::Volcano::$release).await;
        }
    };
}

verifying!(
    finding::the_one_node_in_a_thousand_is_found_within_three_sessions,
    finding::node_groups_are_followed_or_learned_within_three_sessions,
    finding::an_elastic_gang_binds_the_members_that_fit,
    finding::a_gang_with_a_hard_network_topology_stays_within_it,
    finding::a_waiting_pod_says_why_and_looks_unschedulable,
    finding::nobody_is_evicted_for_a_pod_that_fits_elsewhere,
    wishes::soft_rules_and_preferred_node_groups_decide,
    wishes::replicas_keep_apart_and_gangs_pack,
    wishes::a_remote_filters_scores_and_binds,
);

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS and VOLCANO_BIN"]
async fn settings_with_predicate_and_prioritize_still_bind_a_nominated_pod_without_a_scan() {
    let cluster = Cluster::start(machines(8, 1)).await;
    let gateway = cluster.gateway(json!({})).await;
    cluster.api.create_all(gang("job", 1, |pod| pod.gib(8))).await;
    let nominated = cluster.api.nominated("job-0").await["status"]["nominatedNodeName"].take();
    let mut settings = from_yaml(&volcano_settings(Volcano::Newest, &gateway.caller.url, &gateway).await);
    let verbs = json!({"extender.predicateVerb": "predicate", "extender.prioritizeVerb": "prioritize"});
    merge(&mut settings["tiers"][1]["plugins"][6]["arguments"], verbs);
    let _volcano = Volcano::Newest.start(&cluster.plane, &settings.to_string());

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
