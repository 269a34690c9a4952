//! A pod takes more than it requests only where the operator allows it.

use crate::support::*;

#[tokio::test]
async fn closing_devices_to_others_is_a_privilege() {
    let closes_switch = pod("switch").asks(GPU, 1).annotated(HINT, json!({"gpu": {"exclusivePolicy": "PCIeLevel"}}));
    let whole_nics = json!({"rdma": {"allocateStrategy": "RequestsAsCount", "exclusivePolicy": "DeviceLevel"}});
    let takes_nics = pod("nics").asks(RDMA, 2).annotated(HINT, whole_nics);
    let drains_all = pod("all").asks(RDMA, 100).annotated(HINT, json!({"rdma": {"allocateStrategy": "ApplyForAll"}}));
    for job in [closes_switch, takes_nics, drains_all].map(created) {
        for (granted, is_allowed) in [(None, false), (Some("other"), false), (Some("default"), true), (Some("*"), true)]
        {
            let settings = granted.map_or(json!({}), |name| json!({"privileges": {"exclusiveDevices": [name]}}));
            let rig = Rig::start(settings, cluster([machine("node-0", 4).nics(2, 0)], &[&job])).await;
            let outcome = rig.bind(&job, "node-0").await;
            assert_eq!(outcome.is_ok(), is_allowed, "{} with {granted:?}: {outcome:?}", name(&job));
            outcome.err().into_iter().for_each(|why| assert_mentions(why, &["privileges.exclusiveDevices"]));
        }
    }
}

#[tokio::test]
async fn taking_anothers_hold_is_a_privilege() {
    let mut held = created(reservation("held", pod("template").gib(16)));
    let annotations = &Value::from(pod("template").holding(0, 16))["metadata"]["annotations"];
    merge(
        &mut held,
        json!({"metadata": {"annotations": annotations}, "status": {"phase": "Available", "nodeName": "node-0"}}),
    );
    let borrower = created(pod("borrower").gib(8).labelled("scheduling.koordinator.sh/reservation-ignored", "true"));
    let objects = cluster(machines(1, 1), &[&held, &borrower]);

    let rig = Rig::start(json!({}), objects.clone()).await;
    assert_mentions(rig.bind(&borrower, "node-0").await.unwrap_err(), &["privileges.borrowReserved"]);
    let rig = Rig::start(json!({"privileges": {"borrowReserved": ["default"]}}), objects).await;
    rig.bind(&borrower, "node-0").await.unwrap();
}
