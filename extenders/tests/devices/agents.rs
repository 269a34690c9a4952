//! A second node agent beside koordlet, added with no change outside its own module.

use std::sync::Arc;

use extenders::{
    ledger::{Evictor, Hosting, Ledger, Rejection, SessionTask},
    model::{DeviceKind, Strategy},
    objects::{Object, ObjectKind, Pod},
};
use jiff::Timestamp;
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};

use crate::{
    cluster::{arrive, later, named, node_objects, run, verdict},
    support::{container, read, with},
    toy_agent::{CARDS, RECORD, SHARE, WITH_KOORDLET},
};

fn toy_node(name: &str, ids: &str) -> Object {
    Object::Node(read(json!({"metadata": {"name": name, "annotations": {CARDS: ids}}})))
}

/// The node `toy` has the cards a and b, and `koord` has two of koordlet's.
fn mixed_cluster(strategy: Strategy) -> Ledger {
    let mut ledger = Ledger::new(Arc::new(Hosting::all(WITH_KOORDLET, strategy)));
    node_objects("koord", 2, "A").into_iter().chain([toy_node("toy", "a b")]).for_each(|object| ledger.apply(object));
    ObjectKind::ESSENTIAL.into_iter().for_each(|kind| ledger.end_list(kind));
    ledger
}

/// Negative init shares stand for sidecars.
fn toy_pod(uid: &str, init: &[i64], apps: &[i64]) -> Value {
    let asking = |share: &i64| {
        let policy = (*share < 0).then_some("Always");
        with(container(&format!("{SHARE}={}", share.abs())), json!({"restartPolicy": policy}))
    };
    let [init, apps] = [init, apps].map(|shares| Vec::from_iter(shares.iter().map(asking)));
    with(named(uid, ""), json!({"spec": {"initContainers": init, "containers": apps}}))
}

/// The ids that the pod's containers get on `toy`, or why it gets none.
fn start(ledger: &mut Ledger, pod: Value) -> Result<String, String> {
    let applicant = arrive(ledger, pod);
    let describe = |rejection: Rejection| rejection.describe(applicant.request.as_ref().unwrap());
    let passes_filter = verdict(ledger, &applicant, "toy").is_ok();
    let committed = ledger.commit(&applicant, "toy");
    assert_eq!(passes_filter, committed.is_ok());
    let grant = committed.map_err(describe)?.unwrap();
    let plan = ledger.bind_plan(&applicant.pod, "toy", &grant, Timestamp::UNIX_EPOCH).unwrap();
    let bound = plan.applied_to(Pod::clone(&applicant.pod), "toy");
    let ids = bound.metadata.annotation(RECORD).unwrap().to_owned();
    ledger.apply(Object::Pod(bound));
    Ok(ids)
}

fn used(ledger: &Ledger) -> Vec<(String, i64)> {
    let report = ledger.report("toy").unwrap();
    assert_eq!(report.problems, [""; 0]);
    report.pool.unwrap().devices.iter().map(|card| (card.id.to_string(), card.used.ratio)).collect()
}

#[test]
fn each_pod_goes_to_a_node_whose_agent_serves_its_names() {
    let mut ledger = mixed_cluster(Strategy::default());
    let (toy, koord) = (arrive(&mut ledger, toy_pod("t", &[], &[50])), arrive(&mut ledger, named("k", "gpu=50")));
    assert_eq!([&toy, &koord].map(|pod| ledger.best_node(pod).unwrap().as_str()), ["toy", "koord"]);
    assert_eq!(verdict(&ledger, &toy, "koord"), Err(Rejection::OtherAgent));
    assert_eq!(verdict(&ledger, &koord, "toy"), Err(Rejection::OtherAgent));
    assert_eq!(run(&mut ledger, named("k", "gpu=50"), "koord"), [0]);
}

#[test]
fn containers_get_cards_of_their_own_and_the_refusal_names_the_one_that_has_none() {
    let mut ledger = mixed_cluster(Strategy::MostAllocated);
    let refusal = start(&mut ledger, toy_pod("three", &[], &[70, 70, 60])).unwrap_err();
    assert_eq!(refusal, "wants 60% of a card; 60% is free but the largest piece is 30%, on card 0");
    assert_eq!(start(&mut ledger, toy_pod("two", &[], &[30, 60, 70])).unwrap(), "a b a");
    assert_eq!(used(&ledger), [("a".into(), 100), ("b".into(), 60)]);
}

#[test]
fn spreading_gives_way_when_only_a_tight_fit_serves_every_container() {
    let mut ledger = mixed_cluster(Strategy::LeastAllocated);
    assert_eq!(start(&mut ledger, toy_pod("full", &[], &[50, 50, 34, 33, 33])).unwrap(), "a a b b b");
}

#[test]
fn init_containers_reuse_the_apps_share_and_sidecars_add_to_it() {
    let mut ledger = mixed_cluster(Strategy::MostAllocated);
    assert_eq!(start(&mut ledger, toy_pod("staged", &[-10, 80, 60], &[30, 20])).unwrap(), "a a a a a");
    assert_eq!(used(&ledger), [("a".into(), 90), ("b".into(), 0)]);
}

#[test]
fn use_follows_a_cards_id_when_the_node_renumbers_them() {
    let mut ledger = mixed_cluster(Strategy::MostAllocated);
    assert_eq!(start(&mut ledger, toy_pod("first", &[], &[100])).unwrap(), "a");
    ledger.apply(toy_node("toy", "b a"));
    assert_eq!(ledger.report("toy").unwrap().pods[0].minors[&DeviceKind::Gpu], [1]);
    assert_eq!(start(&mut ledger, toy_pod("second", &[], &[100])).unwrap(), "b");
}

#[test]
fn a_pod_keeps_its_containers_cards_from_tentative_to_commit() {
    let mut ledger = mixed_cluster(Strategy::LeastAllocated);
    let applicant = arrive(&mut ledger, toy_pod("pod", &[40], &[20, 30]));
    ledger.assume(&applicant, "toy", SessionTask::Placed, later()).unwrap();
    let tentative = ledger.claim_of("pod").unwrap().2.cloned();
    ledger.set_hosting(Arc::new(Hosting::all(WITH_KOORDLET, Strategy::MostAllocated)));
    assert_eq!(ledger.commit(&applicant, "toy").unwrap(), tentative);
}

#[test]
fn victims_make_room_for_every_container() {
    let mut ledger = mixed_cluster(Strategy::MostAllocated);
    for (uid, share) in [("x", 90), ("y", 50), ("z", 50)] {
        start(&mut ledger, toy_pod(uid, &[], &[share])).unwrap();
    }
    let urgent = arrive(&mut ledger, with(toy_pod("urgent", &[], &[100, 40]), json!({"spec": {"priority": 9}})));
    let victims = ledger.victims(&urgent, "toy", &["y"], Evictor::All { may_substitute: true });
    assert_eq!(victims.unwrap().join(" "), "y x");
}

#[test]
fn a_node_with_two_agents_is_closed() {
    let mut ledger = mixed_cluster(Strategy::default());
    ledger.apply(toy_node("koord", "a"));
    let pod = arrive(&mut ledger, named("k", "gpu=50"));
    assert_eq!(
        verdict(&ledger, &pod, "koord"),
        Err(Rejection::Closed("its devices are listed by two node agents".into()))
    );
}

#[test]
fn at_no_moment_of_any_pods_start_is_a_card_over_capacity() {
    let mut started = 0;
    for seed in 0..200 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut ledger = mixed_cluster([Strategy::LeastAllocated, Strategy::LeastFragmentation][seed as usize % 2]);
        let mut peaks = [0, 0];
        for uid in 0..8 {
            let mut shares = |count, range: std::ops::Range<i64>| -> Vec<i64> {
                (0..rng.random_range(count)).map(|_| rng.random_range(range.clone())).filter(|it| *it != 0).collect()
            };
            let (init, apps) = (shares(0..3, -20..60), shares(1..4, 1..50));
            let Ok(ids) = start(&mut ledger, toy_pod(&uid.to_string(), &init, &apps)) else { continue };
            let ids: Vec<&str> = ids.split(' ').collect();
            for (peak, card) in peaks.iter_mut().zip(["a", "b"]) {
                let on_card = |shares: &[i64], ids: &[&str]| -> Vec<i64> {
                    shares.iter().zip(ids).filter(|(_, id)| **id == card).map(|(share, _)| *share).collect()
                };
                let (init, apps) = (on_card(&init, &ids), on_card(&apps, &ids[init.len()..]));
                let sidecars: i64 = init.iter().filter(|share| **share < 0).sum();
                *peak += init.into_iter().fold(apps.into_iter().sum(), i64::max) - sidecars;
            }
            assert!(peaks.iter().all(|peak| *peak <= 100), "seed {seed}: {peaks:?}");
            assert_eq!(Vec::from_iter(used(&ledger).into_iter().map(|(_, used)| used)), peaks, "seed {seed}");
            started += 1;
        }
    }
    assert!(started > 400, "{started}");
}
