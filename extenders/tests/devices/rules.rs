//! The scheduler's rules as a plan applies them: volumes, ports, affinity, spread, node groups and network topology.

use extenders::{
    ledger::{Advice, Applicant, Gang, Ledger, Lessons, Obstacle, Rule},
    model::Strategy,
    objects::{AdvisoryKind, Object, ObjectKind},
};
use serde_json::{Value, json};

use crate::{
    cluster::{arrive, empty_ledger, gang_of, later, named, node_objects, nomination, nominee, run},
    support::{container, labelled, read, with},
};

const HOST: &str = "kubernetes.io/hostname";
const ZONE: &str = "topology.kubernetes.io/zone";
const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

/// A node's zone and its node group are the first letter of its name. With no rule, the first node is chosen.
fn zoned(nodes: &[(&str, u32)]) -> Ledger {
    let mut ledger = empty_ledger(Strategy::MostAllocated);
    for (name, cards) in nodes {
        for mut object in node_objects(name, *cards, "A") {
            if let Object::Node(node) = &mut object {
                for (key, value) in [(HOST, *name), (ZONE, &name[..1]), ("volcano.sh/nodegroup-name", &name[..1])] {
                    node.metadata.labels.insert(key, value.into());
                }
            }
            ledger.apply(object);
        }
    }
    ledger
}

fn four_nodes() -> Ledger {
    zoned(&[("a1", 2), ("a2", 2), ("b1", 2), ("b2", 2)])
}

fn advise(ledger: &mut Ledger, kind: AdvisoryKind, name: &str, object: Value) {
    let object = with(object, json!({"metadata": {"name": name, "namespace": "shop"}}));
    ledger.apply(Object::Advisory(kind, read(object)));
}

fn web(uid: &str, spec: Value) -> Value {
    with(labelled(named(uid, "gpu=10"), "app", "web"), json!({"spec": spec}))
}

fn term(app: &str, key: &str) -> Value {
    json!({"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key})
}

fn one_of(key: &str, value: &str) -> Value {
    json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]})
}

/// Plans so many pods one after another. For each, its node or the obstacle.
fn plan(ledger: &mut Ledger, count: usize, spec: Value) -> String {
    let plan_one = |_| {
        let applicant = arrive(ledger, web(&format!("pod-{}", ledger.pending_pods().count()), spec.clone()));
        match nomination(ledger, &applicant) {
            Ok(node) => ledger.plan_on(&applicant, &node, later()).map(|()| node.to_string()).unwrap(),
            Err(Obstacle::RuledOut(rule)) => format!("{rule:?}"),
            Err(Obstacle::NoRoom) => "NoRoom".into(),
        }
    };
    Vec::from_iter((0..count).map(plan_one)).join(" ")
}

fn nodes_of(ledger: &Ledger, gang: &Gang) -> Result<String, Obstacle> {
    let mut plan = ledger.snapshot().plan_gang(gang, &|| true)?;
    plan.sort_by_key(|(at, _)| *at);
    Ok(Vec::from_iter(plan.iter().map(|(_, node)| node.name.as_str())).join(" "))
}

#[test]
fn a_claim_confines_its_pod_however_its_volume_is_found() {
    use AdvisoryKind::{PersistentVolume, PersistentVolumeClaim, StorageClass};
    let mut ledger = four_nodes();
    let on = |key, value| json!({"required": {"nodeSelectorTerms": [one_of(key, value)]}});
    let local = |host, size| json!({"storageClassName": "local", "capacity": {"storage": size}, "nodeAffinity": on(HOST, host)});
    let topologies = json!([{"matchLabelExpressions": [{"key": ZONE, "values": ["b"]}]}]);
    advise(&mut ledger, StorageClass, "zonal", json!({"provisioner": "csi.example", "allowedTopologies": topologies}));
    advise(&mut ledger, StorageClass, "local", json!({"provisioner": "kubernetes.io/no-provisioner"}));
    for (name, volume) in [
        ("in-b", json!({"spec": {"nodeAffinity": on(ZONE, "b")}})),
        ("labelled", json!({"metadata": {"labels": {ZONE: "c__b"}}})),
        ("far", json!({"spec": {"nodeAffinity": on(ZONE, "c")}})),
        ("small", json!({"spec": local("a1", "1Gi")})),
        ("taken", json!({"spec": with(local("a2", "9Gi"), json!({"claimRef": {"name": "other"}}))})),
        ("free", json!({"spec": local("b2", "9Gi")})),
    ] {
        advise(&mut ledger, PersistentVolume, name, volume);
    }
    let selected = json!({"annotations": {"volume.kubernetes.io/selected-node": "a2"}});
    for (claim, expected) in [
        (json!({"spec": {"volumeName": "in-b"}}), Ok("b1")),
        (json!({"spec": {"volumeName": "labelled"}}), Ok("b1")),
        (json!({"spec": {"volumeName": "far"}}), Err(Obstacle::RuledOut(Rule::Volume))),
        (json!({"spec": {"volumeName": "unseen"}}), Ok("a1")),
        (json!({"spec": {"storageClassName": "zonal"}}), Ok("b1")),
        (json!({"metadata": selected, "spec": {"storageClassName": "zonal"}}), Ok("a2")),
        (json!({"spec": {"storageClassName": "local", "resources": {"requests": {"storage": "5Gi"}}}}), Ok("b2")),
    ] {
        advise(&mut ledger, PersistentVolumeClaim, "pod-data", claim.clone());
        for volume in
            [json!({"persistentVolumeClaim": {"claimName": "pod-data"}}), json!({"name": "data", "ephemeral": {}})]
        {
            let applicant = arrive(&mut ledger, web("pod", json!({"volumes": [volume]})));
            assert_eq!(nomination(&ledger, &applicant), expected.map(Into::into), "{claim}");
        }
    }
}

#[test]
fn a_list_of_an_advisory_kind_drops_what_is_gone_and_never_stops_decisions() {
    let (mut ledger, kind) = (four_nodes(), AdvisoryKind::Queue);
    advise(&mut ledger, kind, "default", json!({"spec": {"affinity": {"nodeGroupAffinity": {REQUIRED: ["b"]}}}}));
    let applicant = arrive(&mut ledger, web("pod", json!({})));
    ledger.begin_list(ObjectKind::Advisory(kind));
    assert!(ledger.is_synced());
    assert_eq!(nomination(&ledger, &applicant).unwrap(), "b1");
    ledger.end_list(ObjectKind::Advisory(kind));
    assert!(ledger.is_synced());
    assert_eq!(nomination(&ledger, &applicant).unwrap(), "a1");
}

#[test]
fn a_host_port_is_taken_once_for_each_protocol_and_address() {
    let mut ledger = zoned(&[("a1", 2), ("a2", 2)]);
    let with_port = |port: Value| json!({"containers": [with(container("gpu=10"), json!({"ports": [port]}))]});
    assert_eq!(plan(&mut ledger, 3, with_port(json!({"hostPort": 80}))), "a1 a2 HostPort");
    assert_eq!(
        plan(&mut ledger, 1, with_port(json!({"hostPort": 80, "protocol": "TCP", "hostIP": "10.0.0.1"}))),
        "HostPort"
    );
    assert_eq!(plan(&mut ledger, 1, with_port(json!({"hostPort": 80, "protocol": "UDP"}))), "a1");
    assert_eq!(plan(&mut ledger, 2, with_port(json!({"containerPort": 80}))), "a1 a1");
}

#[test]
fn required_anti_affinity_holds_in_both_directions_and_within_its_namespaces() {
    let repels = |term: Value| json!({"affinity": {"podAntiAffinity": {REQUIRED: [term]}}});
    let mut ledger = four_nodes();
    assert_eq!(plan(&mut ledger, 3, repels(term("web", ZONE))), "a1 b1 PodAffinity");
    assert_eq!(plan(&mut ledger, 1, json!({})), "PodAffinity", "the others repel it");

    let mut ledger = four_nodes();
    run(&mut ledger, with(web("foreign", json!({})), json!({"metadata": {"namespace": "bank"}})), "a1");
    advise(&mut ledger, AdvisoryKind::Namespace, "bank", json!({"metadata": {"labels": {"tier": "gold"}}}));
    for (scope, expected) in [
        (json!({}), "a1"),
        (json!({"namespaces": ["bank"]}), "a2"),
        (json!({"namespaceSelector": {}}), "a2"),
        (json!({"namespaceSelector": {"matchLabels": {"tier": "gold"}}}), "a2"),
        (json!({"namespaceSelector": {"matchLabels": {"tier": "iron"}}}), "a1"),
    ] {
        let applicant = arrive(&mut ledger, web("pod", repels(with(term("web", HOST), scope.clone()))));
        assert_eq!(nomination(&ledger, &applicant).unwrap(), expected, "{scope}");
    }
}

#[test]
fn a_pod_with_too_many_rules_about_pods_is_left_to_the_scheduler_and_repels_nobody() {
    for (terms, is_read) in [(16, true), (17, false)] {
        let mut ledger = zoned(&[("a1", 1)]);
        let spec = json!({"affinity": {"podAntiAffinity": {REQUIRED: vec![term("web", ZONE); terms]}}});
        assert_eq!(arrive(&mut ledger, web("fussy", spec.clone())).pod.has_unmodelled_rules(), !is_read);
        run(&mut ledger, web("fussy", spec), "a1");
        assert_eq!(plan(&mut ledger, 1, json!({})), if is_read { "PodAffinity" } else { "a1" });
    }
}

#[test]
fn required_affinity_needs_company_except_for_the_first_of_its_kind() {
    let joins = |app| json!({"affinity": {"podAffinity": {REQUIRED: [term(app, ZONE)]}}});
    let mut ledger = four_nodes();
    assert_eq!(plan(&mut ledger, 1, joins("db")), "PodAffinity");
    run(&mut ledger, labelled(named("db", "gpu=200"), "app", "db"), "b1");
    assert_eq!(plan(&mut ledger, 1, joins("db")), "b2");
    assert_eq!(plan(&mut four_nodes(), 1, joins("web")), "a1");
}

#[test]
fn spread_counts_plans_and_a_hard_one_waits_for_the_emptiest_domain() {
    let spread = |when: &str, more: Value| {
        let constraint = with(term("web", ZONE), json!({"maxSkew": 1, "whenUnsatisfiable": when}));
        json!({"topologySpreadConstraints": [with(constraint, more)]})
    };
    let with_zone_b_full = || {
        let mut ledger = zoned(&[("a1", 2), ("b1", 1)]);
        run(&mut ledger, named("big", "gpu=100"), "b1");
        ledger
    };
    for when in ["DoNotSchedule", "ScheduleAnyway"] {
        assert_eq!(plan(&mut four_nodes(), 4, spread(when, json!({}))), "a1 b1 a1 b1");
    }
    assert_eq!(plan(&mut with_zone_b_full(), 2, spread("DoNotSchedule", json!({}))), "a1 Spread");
    assert_eq!(plan(&mut with_zone_b_full(), 2, spread("ScheduleAnyway", json!({}))), "a1 a1");
    assert_eq!(plan(&mut four_nodes(), 3, spread("DoNotSchedule", json!({"minDomains": 3}))), "a1 b1 Spread");
}

#[test]
fn soft_rules_decide_before_packing_and_yield_to_a_lack_of_room() {
    let weighted = |key: &str, term: Value| json!([{"weight": 10, key: term}]);
    let prefers_b2 = json!({"affinity": {"nodeAffinity": {PREFERRED: weighted("preference", one_of(HOST, "b2"))}}});
    let shuns_web =
        json!({"affinity": {"podAntiAffinity": {PREFERRED: weighted("podAffinityTerm", term("web", HOST))}}});
    assert_eq!(plan(&mut four_nodes(), 5, shuns_web), "a1 a2 b1 b2 a1");

    let mut ledger = four_nodes();
    run(&mut ledger, named("half", "gpu=50"), "a1");
    run(&mut ledger, named("most", "gpu=100"), "b2");
    run(&mut ledger, named("rest", "gpu=90"), "b2");
    assert_eq!(plan(&mut ledger, 2, prefers_b2), "b2 a1");
}

#[test]
fn a_node_that_asks_to_be_avoided_is_the_last_resort() {
    let mut ledger = zoned(&[("a1", 1), ("a2", 1)]);
    let mut tainted = (**ledger.node("a1").unwrap()).clone();
    tainted.spec.taints = read(json!([{"key": "spot", "effect": "PreferNoSchedule"}]));
    ledger.apply(Object::Node(tainted));
    assert_eq!(plan(&mut ledger, 1, json!({})), "a2");
    let whole = arrive(&mut ledger, named("whole", "gpu=100"));
    assert_eq!(nomination(&ledger, &whole).unwrap(), "a1");
}

#[test]
fn a_queues_node_groups_bind_until_volcano_shows_that_it_ignores_them() {
    let mut ledger = zoned(&[("a1", 1), ("b1", 1), ("c1", 1), ("d1", 1)]);
    let groups = json!({"nodeGroupAffinity": {PREFERRED: ["c", "d"]}, "nodeGroupAntiAffinity": {PREFERRED: ["b"]}});
    advise(&mut ledger, AdvisoryKind::Queue, "root", json!({"spec": {"affinity": groups}}));
    advise(&mut ledger, AdvisoryKind::Queue, "default", json!({"spec": {"parent": "root"}}));
    let whole = json!({"containers": [container("gpu=100")]});
    assert_eq!(plan(&mut ledger, 4, whole.clone()), "c1 d1 b1 NodeGroup");

    let (applicant, mut lessons) = (arrive(&mut ledger, web("late", whole)), Lessons::default());
    lessons.learn("", "a1");
    assert_eq!(ledger.snapshot().best_node(&ledger.nominee(applicant, lessons)).unwrap().name, "a1");
}

#[test]
fn after_a_node_is_passed_over_those_like_volcanos_own_choice_come_first() {
    let mut ledger = four_nodes();
    run(&mut ledger, named("full", "gpu=200"), "b1");
    let (applicant, mut lessons) = (arrive(&mut ledger, web("pod", json!({}))), Lessons::default());
    assert!(lessons.learn("a1", "b1"));
    let candidates = ledger.snapshot().candidates(&ledger.nominee(applicant, lessons), 9);
    assert_eq!(Vec::from_iter(candidates.iter().map(|node| node.name.as_str())), ["b2", "a2", "a1"]);
}

#[test]
fn remotes_bar_nodes_and_their_scores_add_to_ours() {
    let mut ledger = four_nodes();
    run(&mut ledger, named("half", "gpu=50"), "a2");
    let applicant = arrive(&mut ledger, web("pod", json!({})));
    let (snapshot, mut nominee) = (ledger.snapshot(), nominee(&ledger, &applicant));
    let position = |name| snapshot.candidates(&nominee, 9).iter().find(|node| node.name == name).unwrap().position;
    let (a2, b1) = (position("a2"), position("b1"));
    for (scores, expected) in [
        (vec![(a2, 0.0), (b1, 10.0)], Ok("a2")),
        (vec![(a2, 0.0), (b1, 100.0)], Ok("b1")),
        (vec![(b1, 0.0)], Ok("b1")),
        (vec![], Err(Obstacle::RuledOut(Rule::Remote))),
    ] {
        let advice = nominee.advice.insert(Advice::default());
        scores.iter().for_each(|(position, score)| advice.pass(*position, *score));
        assert_eq!(snapshot.best_node(&nominee).map(|node| node.name), expected.map(Into::into), "{scores:?}");
    }
}

fn members(ledger: &mut Ledger, limits: &[&str], spec: Value) -> Vec<Applicant> {
    let member = |(at, limits): (usize, &&str)| {
        let pod = with(labelled(named(&format!("member-{at}"), limits), "app", "web"), json!({"spec": spec}));
        arrive(ledger, with(pod, json!({"metadata": {"annotations": {"scheduling.k8s.io/group-name": "job"}}})))
    };
    limits.iter().enumerate().map(member).collect()
}

#[test]
fn a_gang_gets_as_many_nodes_as_there_are_once_its_minimum_fits() {
    let mut ledger = zoned(&[("a1", 2), ("a2", 1)]);
    let members = members(&mut ledger, &["gpu=100"; 5], json!({}));
    let planned = |needed| nodes_of(&ledger, &Gang { needed, ..gang_of(&ledger, &members) });
    assert_eq!([2, 3, 4].map(planned), [Ok("a2 a1 a1".into()), Ok("a2 a1 a1".into()), Err(Obstacle::NoRoom)]);
}

#[test]
fn a_gangs_scarcest_shape_chooses_first() {
    let mut ledger = zoned(&[("a1", 2), ("a2", 4)]);
    run(&mut ledger, named("two", "gpu=200"), "a2");
    run(&mut ledger, named("one", "gpu=100"), "a1");
    let tiny = members(&mut ledger, &["gpu=10", "gpu=200"], json!({}));
    let mut spread_first = gang_of(&ledger, &tiny);
    let mut advice = Advice::default();
    [(0, 0.0), (1, 1000.0)].into_iter().for_each(|(position, score)| advice.pass(position, score));
    spread_first.members[0].advice = Some(advice);
    assert_eq!(nodes_of(&ledger, &spread_first).unwrap(), "a1 a2");
}

#[test]
fn a_gang_that_must_stay_together_finds_the_zone_that_holds_it() {
    let mut ledger = zoned(&[("a1", 1), ("a2", 1), ("b1", 2), ("b2", 2)]);
    let together = json!({"affinity": {"podAffinity": {REQUIRED: [term("web", ZONE)]}}});
    let members = members(&mut ledger, &["gpu=100"; 5], together);
    assert_eq!(nodes_of(&ledger, &gang_of(&ledger, &members[..3])).unwrap(), "b1 b1 b2");
    assert_eq!(nodes_of(&ledger, &gang_of(&ledger, &members)), Err(Obstacle::RuledOut(Rule::PodAffinity)));
}

#[test]
fn a_member_that_needs_a_later_ones_company_is_planned_after_it() {
    let mut ledger = four_nodes();
    let follower = web("follower", json!({"affinity": {"podAffinity": {REQUIRED: [term("db", HOST)]}}}));
    let members = [follower, labelled(named("leader", "gpu=10"), "app", "db")].map(|pod| arrive(&mut ledger, pod));
    assert_eq!(nodes_of(&ledger, &gang_of(&ledger, &members)).unwrap(), "a1 a1");
}

#[test]
fn a_gang_stays_within_the_lowest_hypernode_that_it_may_use() {
    let mut ledger = zoned(&[("a1", 1), ("a2", 1), ("b1", 2), ("b2", 1), ("c1", 1)]);
    let member = |kind: &str, selector: Value| json!({"type": kind, "selector": selector});
    let child = |name: &str| member("HyperNode", json!({"exactMatch": {"name": name}}));
    for (name, tier, members) in [
        ("leaf-a", 1, vec![member("Node", json!({"regexMatch": {"pattern": "^a[0-9]$"}}))]),
        ("leaf-b", 1, vec![member("Node", json!({"labelMatch": {"matchLabels": {ZONE: "b"}}}))]),
        ("spine", 2, vec![child("leaf-a"), child("leaf-b"), child("spine")]),
    ] {
        let spec = json!({"tier": tier, "tierName": format!("tier-{tier}"), "members": members});
        advise(&mut ledger, AdvisoryKind::HyperNode, name, json!({"spec": spec}));
    }
    let members = members(&mut ledger, &["gpu=100"; 6], json!({}));
    let too_wide = Err(Obstacle::RuledOut(Rule::NetworkTopology));
    for (size, topology, expected) in [
        (3, json!({"mode": "hard", "highestTierAllowed": 2}), Ok("b2 b1 b1")),
        (4, json!({"mode": "hard", "highestTierAllowed": 1}), too_wide),
        (4, json!({"highestTierName": "tier-1"}), too_wide),
        (5, json!({"mode": "hard", "highestTierAllowed": 2}), Ok("a1 a2 b2 b1 b1")),
        (6, json!({"mode": "soft", "highestTierAllowed": 1}), Ok("a1 a2 b2 c1 b1 b1")),
    ] {
        let spec = json!({"minMember": size, "networkTopology": topology});
        ledger.apply(Object::PodGroup(read(json!({"metadata": {"namespace": "shop", "name": "job"}, "spec": spec}))));
        let gang = Gang { topology: ledger.network_topology("shop/job"), ..gang_of(&ledger, &members[..size]) };
        assert_eq!(nodes_of(&ledger, &gang), expected.map(Into::into), "{topology}");
    }
}
