//! Volcano sees only totals, and every pod that fits must still be bound.

use harness::prelude::*;
use harness::process::Process;
use harness::schedulers::{A_FEW_SESSIONS, Volcano, after_sessions, sessions};

use crate::installation::{Installation, NODE_GROUP, gang_with, halves, open_queue, with_node_groups};

const NEEDLE: &str = "a-250";

/// A thousand nodes. In zone `a` only `NEEDLE` has a free card, though all have the totals for 12Gi. Zone `b` is free of
/// GPU pods, and each of its nodes runs a `db` pod on host port 80.
async fn haystack(label: fn(Machine, &str) -> Machine) -> Installation {
    let names = |zone: &'static str| (0..500).map(move |index| format!("{zone}-{index:03}"));
    let nodes =
        names("a").chain(names("b")).map(|name| label(machine(&name, 2).labelled(ZONE, &name[..1]), &name[..1]));
    let installation = Installation::start(nodes).await;
    let in_a =
        names("a").filter(|name| name != NEEDLE).flat_map(|name| halves(&name)).map(|it| it.labelled("app", "cache"));
    let in_b = names("b").map(|name| with_port(pod(&name).labelled("app", "db").on(&name)));
    installation.cluster.api.create_all(in_a.chain(in_b)).await;
    installation
}

fn with_port(pod: Pod) -> Pod {
    let mut containers = Value::from(pod.clone())["spec"]["containers"].take();
    containers[0]["ports"] = json!([{"containerPort": 80, "hostPort": 80}]);
    pod.with(json!({"spec": {"containers": containers}}))
}

fn about(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

fn requiring(pod: Pod, kind: &str, term: Value) -> Pod {
    pod.with(json!({"spec": {"affinity": {kind: {"requiredDuringSchedulingIgnoredDuringExecution": [term]}}}}))
}

/// Creates the job, sees its pods onto the needle in time, and deletes them.
async fn assert_found(cluster: &Cluster, scheduler: &Process, job: Vec<Value>) {
    let pods = &cluster.api.create_all(job).await[1..];
    // The session under way has missed them.
    let first = sessions(scheduler) + 1;
    for pod in pods {
        assert_eq!(node_of(&cluster.api.bound(name(pod)).await), Some(NEEDLE), "{}", name(pod));
    }
    let taken = sessions(scheduler).saturating_sub(first);
    println!("{} took {taken} more sessions", name(&pods[0]));
    assert!(taken <= 3, "{} took {taken} sessions", name(&pods[0]));
    for pod in pods {
        cluster.api.delete(&pod_path(name(pod))).await;
    }
}

pub async fn the_one_node_in_a_thousand_is_found_within_three_sessions(volcano: Volcano) {
    let installation = haystack(|machine, _| machine).await;
    let cluster = &installation.cluster;
    cluster.api.create_all(bound_volume("data", Some("a"))).await;
    let gateway = cluster.gateway(json!({})).await;
    let scheduler = installation.scheduler(volcano, &gateway, |_| {}).await;
    let shapes: [(&str, usize, Shape); 8] = [
        ("selector", 1, |pod| pod.with(json!({"spec": {"nodeSelector": {ZONE: "a"}}}))),
        ("volume", 1, |pod| pod.mounts("data")),
        ("gang", 2, |pod| pod.mounts("data")),
        ("port", 1, with_port),
        ("affinity", 2, |pod| requiring(pod, "podAffinity", about("cache", ZONE))),
        ("anti-affinity", 1, |pod| requiring(pod, "podAntiAffinity", about("db", HOSTNAME))),
        ("unmodelled", 2, |pod| pod.mounts("data").annotated("volcano.sh/numa-topology-policy", "none")),
        ("spread", 1, |pod| {
            let mut constraint = about("db", ZONE);
            merge(&mut constraint, json!({"maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}));
            pod.with(json!({"spec": {"topologySpreadConstraints": [constraint]}}))
        }),
    ];
    for (name, size, shape) in shapes {
        assert_found(cluster, &scheduler, gang(name, size, |pod| shape(pod.gib(12)))).await;
    }
    cluster.checker.assert_clean().await;
}

pub async fn node_groups_are_followed_or_learned_within_three_sessions(volcano: Volcano) {
    let installation =
        haystack(|machine, zone| if zone == "b" { machine.labelled(NODE_GROUP, "b") } else { machine }).await;
    let (cluster, api) = (&installation.cluster, &installation.cluster.api);
    let gateway = cluster
        .gateway(json!({"extenders": [{"urlPrefix": "hosted://gpu-share", "strategy": "LeastAllocated"}]}))
        .await;
    let scheduler = installation.scheduler(volcano, &gateway, with_node_groups).await;
    // Nothing but the plugin itself says that a queue with no affinity may not use a node in a group.
    for (name, size) in [("learner", 1), ("learners", 2)] {
        assert_found(cluster, &scheduler, gang(name, size, |pod| pod.gib(12).prefers("b-000"))).await;
    }

    for node in (200..300).map(|index| format!("{NODES}/a-{index}")) {
        api.patch(&node, &json!({"metadata": {"labels": {NODE_GROUP: "a"}}})).await;
    }
    let groups = json!({"nodeGroupAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": ["a"]}});
    open_queue(cluster, "team", json!({"affinity": groups})).await;
    assert_found(cluster, &scheduler, gang_with("team", 2, json!({"queue": "team"}), |pod| pod.gib(12))).await;
    cluster.checker.assert_clean().await;
}

/// Forty nodes, of which only those named have free cards.
async fn fragmented_but_for(free: &[&str]) -> Installation {
    let installation = Installation::start(machines(40, 2)).await;
    let names = (0..40).map(|index| format!("node-{index}")).filter(|name| !free.contains(&name.as_str()));
    // Volcano's own scores then favour the nodes that have no free card.
    let busy = free.iter().map(|node| pod(*node).asks("cpu", 100).asks("memory", "800Gi").on(node));
    installation.cluster.api.create_all(names.flat_map(|name| halves(&name)).chain(busy)).await;
    installation
}

async fn nodes_of(cluster: &Cluster, job: &str) -> Vec<String> {
    let pods = cluster.api.list(PODS).await;
    let mut nodes =
        Vec::from_iter(pods.iter().filter(|pod| name(pod).starts_with(job)).filter_map(node_of).map(String::from));
    nodes.sort();
    nodes
}

pub async fn an_elastic_gang_binds_the_members_that_fit(volcano: Volcano) {
    let installation = fragmented_but_for(&["node-7", "node-8"]).await;
    let (cluster, gateway) = (&installation.cluster, installation.cluster.gateway(json!({})).await);
    let _scheduler = installation.scheduler(volcano, &gateway, |_| {}).await;
    cluster.api.create_all(gang_with("job", 6, json!({"minMember": 3}), |pod| pod.gib(12))).await;
    eventually("four are bound", async || nodes_of(cluster, "job").await.len() == 4).await;
    cluster.api.delete(&pod_path("node-20-0")).await;
    eventually("a fifth takes the card that came free", async || nodes_of(cluster, "job").await.len() == 5).await;
    cluster.checker.assert_clean().await;
}

pub async fn a_gang_with_a_hard_network_topology_stays_within_it(volcano: Volcano) {
    let installation = fragmented_but_for(&["node-10", "node-21", "node-22"]).await;
    let cluster = &installation.cluster;
    let leaf = |tens: usize| {
        let members = json!([{"type": "Node", "selector": {"regexMatch": {"pattern": format!("^node-{tens}[0-9]$")}}}]);
        json!({
            "apiVersion": "topology.volcano.sh/v1alpha1", "kind": "HyperNode", "metadata": {"name": format!("leaf-{tens}")},
            "spec": {"tier": 1, "members": members},
        })
    };
    cluster.api.create_all([1, 2, 3].map(leaf)).await;
    let gateway = cluster.gateway(json!({})).await;
    let aware = |settings: &mut Value| {
        settings["tiers"][1]["plugins"].as_array_mut().unwrap().push(json!({"name": "network-topology-aware"}));
    };
    let _scheduler = installation.scheduler(volcano, &gateway, aware).await;
    let topology = json!({"networkTopology": {"mode": "hard", "highestTierAllowed": 1}});
    cluster.api.create_all(gang_with("job", 4, topology, |pod| pod.gib(12))).await;
    eventually("the gang is bound", async || nodes_of(cluster, "job").await.len() == 4).await;
    assert_eq!(nodes_of(cluster, "job").await, ["node-21", "node-21", "node-22", "node-22"]);
    cluster.checker.assert_clean().await;
}

pub async fn a_waiting_pod_says_why_and_looks_unschedulable(volcano: Volcano) {
    let installation = fragmented_but_for(&[]).await;
    let (api, gateway) = (&installation.cluster.api, installation.cluster.gateway(json!({})).await);
    let scheduler = installation.scheduler(volcano, &gateway, |_| {}).await;
    api.create(pod("lone").gib(12).with(json!({"spec": {"schedulerName": "volcano"}}))).await;
    api.create_all(gang("gang", 2, |pod| pod.gib(12))).await;
    for name in ["lone", "gang-0"] {
        assert_mentions(api.event_with(name, "No node has room").await, &["hosted://gpu-share", "12Gi", "8Gi"]);
    }
    let state = async || {
        let (pod, events) = (api.pod("lone").await, api.events("lone").await);
        let condition = items(&pod["status"]["conditions"]).iter().find(|it| it["type"] == "PodScheduled").cloned();
        assert_eq!(condition.map(|it| it["reason"].clone()), Some(json!("Unschedulable")));
        assert_eq!((nominated_node(&pod), &pod["spec"]["schedulingGates"]), (None, &Value::Null));
        (pod["metadata"]["resourceVersion"].clone(), events.iter().filter(|it| it.contains("gpu-share")).count())
    };
    let has_settled = after_sessions(&scheduler, 2);
    eventually("Volcano has reported too", async || has_settled()).await;
    let settled = state().await;
    holds_until(after_sessions(&scheduler, A_FEW_SESSIONS), "nothing more is written", async || {
        state().await == settled
    })
    .await;

    api.delete(&pod_path("node-33-1")).await;
    assert_eq!(node_of(&api.bound("lone").await), Some("node-33"));
}

pub async fn nobody_is_evicted_for_a_pod_that_fits_elsewhere(volcano: Volcano) {
    let installation = fragmented_but_for(&["node-7", "node-8"]).await;
    let (cluster, api) = (&installation.cluster, &installation.cluster.api);
    api.create_all([priority_class("low", 10), priority_class("high", 1000)]).await;
    let low = |card| {
        gang_with(&format!("low-{card}"), 1, json!({"priorityClassName": "low"}), |pod| {
            pod.priority("low").holding(card, 16).on("node-8")
        })
    };
    api.create_all([0, 1].into_iter().flat_map(low)).await;
    for name in ["low-0-0", "low-1-0"] {
        api.set_phase(name, "Running").await;
    }
    let gateway = cluster.gateway(json!({})).await;
    let evicting = |settings: &mut Value| settings["actions"] = "enqueue, allocate, preempt, reclaim, backfill".into();
    let _scheduler = installation.scheduler(volcano, &gateway, evicting).await;

    // With this annotation it is nominated only after a refusal, so the same session goes on to preempt.
    let urgent = |pod: Pod| pod.priority("high").gib(12).annotated("volcano.sh/numa-topology-policy", "none");
    let is_evicted = |pod: &Value| pod["metadata"]["deletionTimestamp"].is_string();
    for job in ["first", "second"] {
        api.create_all(gang_with(job, 1, json!({"priorityClassName": "high"}), urgent)).await;
        assert_eq!(node_of(&api.bound(&format!("{job}-0")).await), Some("node-7"));
        assert!(!api.list(PODS).await.iter().any(is_evicted));
    }
    api.create_all(gang_with("third", 1, json!({"priorityClassName": "high"}), urgent)).await;
    let victim = eventually("now one must go", async || api.list(PODS).await.into_iter().find(is_evicted)).await;
    api.delete(&pod_path(name(&victim))).await;
    assert_eq!(node_of(&api.bound("third-0").await), Some("node-8"));
    assert!(!api.list(PODS).await.iter().any(is_evicted));
    cluster.checker.assert_clean().await;
}
