//! Claims, plans and victims.

use extenders::{
    agents::koordlet::{DEVICE_ALLOCATED, grant_annotations},
    ledger::{Evictor, Ledger, Rejection, SessionTask, Stage},
    model::Strategy::{LeastAllocated, MostAllocated},
    objects::{Object, ObjectKind},
};
use serde_json::json;

use crate::{
    cluster::{arrive, as_bound, bind, later, ledger_of, named, node_objects, run, verdict},
    support::{grant, read, with},
};

#[test]
fn a_plan_steers_scores_but_refuses_nobody() {
    let mut ledger = ledger_of(MostAllocated, &[("a", 1), ("b", 1)]);
    let (planned, other) =
        (arrive(&mut ledger, named("planned", "gpu=100")), arrive(&mut ledger, named("other", "gpu=100")));
    ledger.plan_on(&planned, "a", later()).unwrap();

    assert_eq!(ledger.scores(&other, ["a", "b"]), [0.0, 100.0]);
    assert_eq!(ledger.scores(&planned, ["a", "b"]), [100.0, 100.0]);
    assert_eq!(verdict(&ledger, &other, "a"), Ok(()));
    assert_eq!(bind(&mut ledger, &other, "a"), Ok(vec![0]));
}

#[test]
fn plans_heed_cpu_selectors_taints_and_cordons() {
    let mut ledger =
        ledger_of(MostAllocated, &[("busy", 1), ("tainted", 1), ("cordoned", 1), ("other-zone", 1), ("right", 8)]);
    let node = |name: &str, zone: &str, spec| {
        Object::Node(read(
            json!({"metadata": {"name": name, "labels": {"zone": zone}}, "spec": spec, "status": {"allocatable": {"cpu": "8"}}}),
        ))
    };
    ledger.apply(node("busy", "1", json!({})));
    ledger.apply(node("tainted", "1", json!({"taints": [{"key": "team", "effect": "NoSchedule"}]})));
    ledger.apply(node("cordoned", "1", json!({"unschedulable": true})));
    ledger.apply(node("other-zone", "2", json!({})));
    ledger.apply(node("right", "1", json!({})));
    run(&mut ledger, named("hog", "cpu=7"), "busy");

    let pod = with(named("pod", "gpu=50 cpu=2"), json!({"spec": {"nodeSelector": {"zone": "1"}}}));
    let applicant = arrive(&mut ledger, pod.clone());
    assert_eq!(ledger.best_node(&applicant).unwrap(), "right");

    let tolerant =
        arrive(&mut ledger, with(pod, json!({"spec": {"tolerations": [{"key": "team", "operator": "Exists"}]}})));
    assert_eq!(ledger.best_node(&tolerant).unwrap(), "tainted");
}

#[test]
fn a_gang_that_fits_tentatively_commits_in_any_order() {
    // Spreading the two small pods first would leave no card for the whole-card one.
    let orders = [[0, 1, 2], [1, 2, 0], [2, 1, 0], [1, 0, 2]];
    for order in orders {
        let mut ledger = ledger_of(LeastAllocated, &[("a", 2)]);
        let gang = [("big", "gpu=100"), ("s1", "gpu=50"), ("s2", "gpu=50")]
            .map(|(uid, limits)| arrive(&mut ledger, named(uid, limits)));
        gang.iter().for_each(|member| ledger.assume(member, "a", SessionTask::Placed, later()).unwrap());
        assert!(order.iter().all(|&at| bind(&mut ledger, &gang[at], "a").is_ok()), "{order:?}");
    }
}

#[test]
fn a_tentative_claim_whose_release_was_lost_expires() {
    let mut ledger = ledger_of(LeastAllocated, &[("a", 1)]);
    let (lost, next) = (arrive(&mut ledger, named("lost", "gpu=100")), arrive(&mut ledger, named("next", "gpu=100")));
    let until = later();
    ledger.assume(&lost, "a", SessionTask::Placed, until).unwrap();
    assert!(verdict(&ledger, &next, "a").is_err());

    ledger.expire_soft(until);
    assert_eq!(verdict(&ledger, &next, "a"), Ok(()));
}

#[test]
fn an_edited_allocation_frees_nothing_and_closes_the_node() {
    let mut ledger = ledger_of(LeastAllocated, &[("a", 2)]);
    let (running, next) =
        (arrive(&mut ledger, named("running", "gpu=100")), arrive(&mut ledger, named("next", "gpu=10")));
    bind(&mut ledger, &running, "a").unwrap();
    ledger.apply(Object::Pod(as_bound(&running.pod, "a", Some(&grant("g1=1")))));

    assert!(
        matches!(verdict(&ledger, &next, "a"), Err(Rejection::Closed(why)) if why.contains("shop/running had its allocation edited"))
    );
    assert_eq!(ledger.report("a").unwrap().pool.unwrap().devices[0].used.ratio, 100);

    ledger.forget_pod("running");
    assert_eq!(verdict(&ledger, &next, "a"), Ok(()));
}

#[test]
fn what_a_pending_pod_claims_counts_for_nothing() {
    let mut ledger = ledger_of(LeastAllocated, &[("a", 1)]);
    let forged = with(
        named("forger", "gpu=100"),
        json!({"metadata": {"annotations": {DEVICE_ALLOCATED: grant_annotations(&grant("g0=100"))[0].1}}}),
    );
    arrive(&mut ledger, forged);
    assert_eq!(run(&mut ledger, named("honest", "gpu=100"), "a"), [0]);
}

#[test]
fn a_relist_removes_what_vanished_and_answers_nothing_meanwhile() {
    let mut ledger = ledger_of(LeastAllocated, &[("a", 1), ("b", 1)]);
    run(&mut ledger, named("deleted", "gpu=100"), "a");

    ObjectKind::ESSENTIAL.into_iter().for_each(|kind| ledger.begin_list(kind));
    node_objects("a", 1, "A").into_iter().for_each(|object| ledger.apply(object));
    assert!(!ledger.is_synced());
    ObjectKind::ESSENTIAL.into_iter().for_each(|kind| ledger.end_list(kind));

    assert!(ledger.is_synced() && ledger.claim_of("deleted").is_none());
    assert_eq!(Vec::from_iter(ledger.node_names()), ["a"]);
}

#[test]
fn a_late_answer_cannot_bring_back_a_deleted_pod() {
    let mut ledger = ledger_of(LeastAllocated, &[("a", 1)]);
    let at = |uid, version: &str| {
        as_bound(
            &read(with(named(uid, "gpu=100"), json!({"metadata": {"resourceVersion": version}}))),
            "a",
            Some(&grant("g0=100")),
        )
    };
    ledger.remove(&Object::Pod(at("deleted", "8")));
    ledger.refresh_pod(at("deleted", "7").into());
    ledger.refresh_pod(at("unwatched", "9").into());
    assert!(ledger.claim_of("deleted").is_none() && ledger.claim_of("unwatched").is_some());
}

#[test]
fn a_terminating_pod_keeps_its_card_at_commit() {
    let mut ledger = ledger_of(LeastAllocated, &[("a", 1)]);
    let (old, new) = (arrive(&mut ledger, named("old", "gpu=100")), arrive(&mut ledger, named("new", "gpu=100")));
    let mut leaving = as_bound(&old.pod, "a", Some(&grant("g0=100")));
    leaving.metadata.deletion_timestamp = Some("2027-01-01T00:00:00Z".into());
    ledger.apply(Object::Pod(leaving));

    assert!(ledger.fits_once_vacated(&new, "a"));
    ledger.assume(&new, "a", SessionTask::Pipelined, later()).unwrap();
    assert!(ledger.commit(&new, "a").is_err());
    assert_eq!(ledger.claim_of("new").unwrap().1, Stage::Tentative);
}

/// Card 0 holds `a` and `b`; card 1 holds what `others` lists as uid, request and priority.
fn crowded(others: &[(&str, &str, i32)]) -> Ledger {
    let mut ledger = ledger_of(MostAllocated, &[("n", 2)]);
    for (uid, limits, priority) in [("a", "gpu-memory=8Gi", 1), ("b", "gpu-memory=8Gi", 1)].iter().chain(others) {
        run(&mut ledger, with(named(uid, limits), json!({"spec": {"priority": priority}})), "n");
    }
    ledger
}

fn victims(ledger: &mut Ledger, limits: &str, proposed: &[&str], evictor: Evictor) -> Option<String> {
    let applicant = arrive(ledger, with(named("urgent", limits), json!({"spec": {"priority": 50}})));
    ledger.victims(&applicant, "n", proposed, evictor).map(|victims| victims.join(" "))
}

#[test]
fn a_wrong_proposal_is_replaced_only_where_that_is_allowed() {
    let mut ledger = crowded(&[("c", "gpu-memory=8Gi", 1), ("high", "gpu-memory=8Gi", 99)]);
    let mut answer =
        |may_substitute| victims(&mut ledger, "gpu-memory=16Gi", &["b", "c"], Evictor::All { may_substitute });
    assert_eq!(answer(true).unwrap(), "b a");
    assert_eq!(answer(false).unwrap(), "");
}

#[test]
fn volcano_gets_no_set_that_it_would_evict_only_part_of() {
    // With 8Gi free on card 1, Volcano's totals are met after one of the two victims.
    let mut ledger = crowded(&[("high", "gpu-memory=8Gi", 99)]);
    assert_eq!(victims(&mut ledger, "gpu-memory=16Gi", &["a", "b"], Evictor::UntilTotalsFit).unwrap(), "");
}

#[test]
fn victims_cover_cpu_too_and_are_not_chosen_when_devices_are_free() {
    let mut ledger = crowded(&[("high", "gpu-memory=16Gi", 99), ("hog", "cpu=60", 2), ("small", "cpu=1", 1)]);
    let proposed = ["a", "b", "hog", "small"];
    assert_eq!(victims(&mut ledger, "gpu-memory=16Gi cpu=32", &proposed, Evictor::UntilTotalsFit).unwrap(), "a b hog");
    assert_eq!(victims(&mut ledger, "rdma=1 cpu=32", &proposed, Evictor::UntilTotalsFit), None);
}
