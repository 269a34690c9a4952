//! The life of a Reservation with no koord-scheduler.

use harness::prelude::*;

const CONSUMED: &str = "scheduling.koordinator.sh/reservation-allocated";

async fn in_phase(cluster: &Cluster, reservation: &str, phase: &str) -> Value {
    eventually(&format!("{reservation} is {phase}"), async || {
        let found = cluster.api.get(&format!("{RESERVATIONS}/{reservation}")).await;
        if found["status"]["phase"] == phase { Ok(found) } else { Err(found) }
    })
    .await
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_reservation_is_placed_held_for_its_owner_and_consumed() {
    let cluster = Cluster::start([machine("node-0", 1), machine("no-cards", 0)]).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let _scheduler = cluster.kube_scheduler(&gateway).await;
    api.create(reservation("held", pod("template").gib(16))).await;
    let placed = in_phase(&cluster, "held", "Available").await;
    assert_eq!((text(&placed["status"]["nodeName"]), minors(&placed, "gpu")), ("node-0", vec![0]));

    api.create(pod("stranger").gib(8)).await;
    api.event_with("stranger", "gpu-share").await;
    api.create(pod("owner").gib(8).labelled("reservation", "held")).await;
    let owner = api.bound("owner").await;
    assert_mentions(annotation(&owner, CONSUMED).unwrap(), &["held", text(&placed["metadata"]["uid"])]);

    // By default the first owner ends the Reservation, which releases the rest of the card.
    let consumed = in_phase(&cluster, "held", "Succeeded").await;
    assert_eq!(consumed["status"]["currentOwners"][0]["name"], "owner");
    api.bound("stranger").await;
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn an_expired_reservation_releases_its_card() {
    let cluster = Cluster::start(machines(1, 1)).await;
    let (api, gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let stranger = api.create(pod("stranger").gib(16)).await;
    let mut brief = reservation("brief", pod("template").gib(16));
    brief["spec"]["ttl"] = "10s".into();
    api.create(brief).await;

    in_phase(&cluster, "brief", "Available").await;
    gateway.caller.fits(&stranger, "node-0").await.unwrap_err();
    in_phase(&cluster, "brief", "Failed").await;
    gateway.caller.place(&stranger, "node-0").await;
    cluster.checker.assert_clean().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_reservation_of_another_scheduler_is_left_alone() {
    let cluster = Cluster::start(machines(1, 2)).await;
    let (api, _gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    let template = pod("template").gib(16);
    let foreign = template.clone().with(json!({"spec": {"schedulerName": "koord-scheduler"}}));
    let created = api.create(reservation("foreign", foreign)).await;
    api.create(reservation("ours", template)).await;

    in_phase(&cluster, "ours", "Available").await;
    // A write that went out together with that one's has landed by the time that a later one is placed.
    api.create(reservation("later", pod("template").gib(16))).await;
    in_phase(&cluster, "later", "Available").await;
    assert_eq!(api.get(&format!("{RESERVATIONS}/foreign")).await, created);
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn a_reservation_fails_with_its_node_and_is_deleted_only_a_day_later() {
    let cluster = Cluster::start(machines(1, 2)).await;
    let (api, _gateway) = (&cluster.api, cluster.gateway(json!({})).await);
    for name in ["old", "recent"] {
        api.create(reservation(name, pod("template").gib(16))).await;
        in_phase(&cluster, name, "Available").await;
    }
    api.delete(&format!("{NODES}/node-0")).await;
    in_phase(&cluster, "recent", "Failed").await;

    let mut conditions = in_phase(&cluster, "old", "Failed").await["status"]["conditions"].take();
    for condition in conditions.as_array_mut().unwrap() {
        condition["lastTransitionTime"] = json!("2020-01-01T00:00:00Z");
    }
    let aged = json!({"status": {"conditions": conditions}});
    api.try_patch(&format!("{RESERVATIONS}/old/status"), &aged).await.unwrap();
    eventually("only the recent one is left", async || {
        let listed = api.get(RESERVATIONS).await;
        listed["items"].as_array().unwrap().iter().map(name).eq(["recent"])
    })
    .await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn waiting_reservations_take_room_as_it_opens_in_their_order_and_on_their_own_node() {
    let cluster = Cluster::start(machines(2, 1)).await;
    let api = &cluster.api;
    api.create_all([0, 1].map(|at| pod(format!("on-{at}")).holding(0, 16).on(&format!("node-{at}")))).await;
    let _gateway = cluster.gateway(json!({})).await;
    let template = pod("template").gib(16);
    let refused_with = async |name: &str, template: Pod, words: &str| {
        api.create(reservation(name, template)).await;
        let status = async || api.get(&format!("{RESERVATIONS}/{name}")).await["status"].to_string();
        eventually(&format!("{name} is refused"), async || status().await.contains(words)).await;
    };
    refused_with("pinned", template.clone().on("node-2"), "there is no node node-2").await;
    refused_with("older", template.clone(), "no node has room").await;
    refused_with("newer", template, "no node has room").await;

    for (pod, reservation, node) in [("on-1", "older", "node-1"), ("on-0", "newer", "node-0")] {
        api.set_phase(pod, "Succeeded").await;
        assert_eq!(in_phase(&cluster, reservation, "Available").await["status"]["nodeName"], node);
    }
    api.create_all(machine("node-2", 1).with(json!({"spec": {"unschedulable": true}})).objects()).await;
    assert_eq!(in_phase(&cluster, "pinned", "Available").await["status"]["nodeName"], "node-2");
}
