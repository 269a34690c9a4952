//! What the ledger reports as changed, snapshots, and the waitlist.

use extenders::{
    ledger::{Applicant, Change, Ledger, Obstacle, Purpose, SessionTask, Waitlist},
    model::Strategy,
    objects::{Object, Text},
};
use rand::{Rng, SeedableRng, rngs::StdRng, seq::IndexedRandom};
use serde_json::{Value, json};

use crate::{
    cluster::{arrive, bind, gang_of, later, ledger_of, named, nomination, nominee, run},
    support::{annotated, hold, labelled, read, with},
};

/// Plans what the waitlist offers, as the gateway does. Returns every offer, and those that were planned.
fn sweep(ledger: &mut Ledger, waitlist: &mut Waitlist<Text>) -> [Vec<Text>; 2] {
    let (mut snapshot, mut offered, mut planned) = (ledger.snapshot(), Vec::new(), Vec::new());
    waitlist.begin_sweep(&snapshot);
    while waitlist.is_sweeping() {
        let Some(uid) = waitlist.step(&snapshot) else { continue };
        let applicant = Applicant::new(ledger.pending_pod(&uid).unwrap().clone(), ledger.hosting()).unwrap();
        if let Ok(node) = snapshot.best_node(&nominee(ledger, &applicant)) {
            ledger.plan_on(&applicant, &node.name, later()).unwrap();
            ledger.refresh_snapshot(&mut snapshot, &node);
            waitlist.remove(&uid);
            planned.push(uid.clone());
        }
        offered.push(uid);
    }
    [offered, planned]
}

fn wait(ledger: &mut Ledger, waitlist: &mut Waitlist<Text>, pod: Value) {
    let applicant = arrive(ledger, pod);
    assert_eq!(nomination(ledger, &applicant), Err(Obstacle::NoRoom));
    waitlist.insert(applicant.pod.metadata.uid.clone(), &[applicant], ledger.openings());
}

#[test]
fn one_freed_card_is_offered_to_as_few_as_it_can_take_and_by_priority() {
    let (mut ledger, mut waitlist) = (ledger_of(Strategy::default(), &[("a", 1)]), Waitlist::new(Purpose::Nomination));
    run(&mut ledger, named("running", "gpu=100"), "a");
    for at in 0..100 {
        wait(&mut ledger, &mut waitlist, labelled(named(&format!("half-{at}"), "gpu=50"), "index", &at.to_string()));
        wait(&mut ledger, &mut waitlist, named(&format!("two-{at}"), "gpu=200"));
        let elsewhere = json!({"spec": {"nodeSelector": {"zone": "none"}}});
        wait(&mut ledger, &mut waitlist, with(named(&format!("picky-{at}"), "gpu=10"), elsewhere));
    }
    wait(&mut ledger, &mut waitlist, with(named("urgent", "gpu=40"), json!({"spec": {"priority": 1}})));
    assert!(!waitlist.is_behind(ledger.openings()));

    ledger.forget_pod("running");
    assert!(waitlist.is_behind(ledger.openings()));
    assert_eq!(sweep(&mut ledger, &mut waitlist)[0], ["urgent", "half-0"]);
    assert!(!waitlist.is_behind(ledger.openings()));
}

#[test]
fn a_new_reservation_is_offered_to_its_owners_only() {
    let (mut ledger, mut waitlist) =
        (ledger_of(Strategy::default(), &[("node-1", 1)]), Waitlist::new(Purpose::Nomination));
    run(&mut ledger, named("running", "gpu=100"), "node-1");
    wait(&mut ledger, &mut waitlist, named("stranger", "gpu=100"));
    for uid in ["owner", "second-owner"] {
        wait(&mut ledger, &mut waitlist, labelled(named(uid, "gpu=100"), "team", "ml"));
    }
    ledger.forget_pod("running");
    ledger.apply(Object::Reservation(read(hold("r", "Aligned", "g0=100"))));
    assert_eq!(sweep(&mut ledger, &mut waitlist)[0], ["owner"]);
}

#[test]
fn after_a_sweep_nothing_on_the_list_fits_anywhere() {
    let (nodes, mut planned) = ([("a", 1), ("b", 2), ("node-1", 4)], 0);
    for seed in 0..60 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let (mut ledger, mut waitlist) = (ledger_of(Strategy::default(), &nodes), Waitlist::new(Purpose::Nomination));
        let (mut waiting, mut placed) = (Vec::<Applicant>::new(), Vec::<Text>::new());
        for step in 0..150 {
            match rng.random_range(0..10) {
                0..5 => {
                    let limits =
                        ["gpu=30", "gpu=70", "gpu=200", "gpu-memory=9Gi", "gpu=10 cpu=40"].choose(rng).unwrap();
                    let mut pod =
                        labelled(named(&step.to_string(), limits), "team", ["ml", "web"].choose(rng).unwrap());
                    if rng.random_ratio(1, 6) {
                        pod = annotated(pod, "reservation-affinity", json!({"name": "r"}));
                    }
                    let applicant = arrive(&mut ledger, pod);
                    let uid = applicant.pod.metadata.uid.clone();
                    match ledger.snapshot().best_node(&nominee(&ledger, &applicant)).ok() {
                        Some(node) => placed.extend(bind(&mut ledger, &applicant, &node.name).map(|_| uid)),
                        None => {
                            waitlist.insert(uid, std::slice::from_ref(&applicant), ledger.openings());
                            waiting.push(applicant);
                        }
                    }
                }
                5..8 if !placed.is_empty() => ledger.forget_pod(&placed.swap_remove(rng.random_range(0..placed.len()))),
                8 if rng.random() => ledger.apply(Object::Reservation(read(hold("r", "Aligned", "g2=100 g3=100")))),
                8 => ledger.remove(&Object::Reservation(read(hold("r", "Aligned", "g2=100")))),
                _ => {
                    let [_, newly] = sweep(&mut ledger, &mut waitlist);
                    waiting.retain(|applicant| !newly.contains(&applicant.pod.metadata.uid));
                    let snapshot = ledger.snapshot();
                    let forgotten = waiting.iter().find(|it| snapshot.best_node(&nominee(&ledger, it)).is_ok());
                    assert!(forgotten.is_none(), "seed {seed}, step {step}: {forgotten:?}");
                    planned += newly.len();
                    placed.extend(newly);
                }
            }
        }
    }
    assert!(planned > 500, "{planned}");
}

#[test]
fn a_gang_is_planned_on_a_snapshot_that_neither_changes_the_ledger_nor_follows_it() {
    let mut ledger = ledger_of(Strategy::default(), &[("a", 2), ("b", 1)]);
    let gang = ["0", "1", "2", "3"].map(|uid| arrive(&mut ledger, named(uid, "gpu=100")));
    let snapshot = ledger.snapshot();
    let [three, four] = [3, 4].map(|size| gang_of(&ledger, &gang[..size]));
    assert_eq!([&three, &four].map(|gang| snapshot.may_have_room_for(&gang.needs())), [true, false]);
    assert_eq!(snapshot.plan_gang(&four, &|| true), Err(Obstacle::NoRoom));
    assert_eq!(snapshot.plan_gang(&three, &|| false), Err(Obstacle::NoRoom));

    run(&mut ledger, named("late", "gpu=100"), "b");
    let mut nodes: Vec<Text> =
        snapshot.plan_gang(&three, &|| true).unwrap().into_iter().map(|(_, it)| it.name).collect();
    nodes.sort();
    assert_eq!(nodes, ["a", "a", "b"]);
    assert!(ledger.claim_of("0").is_none() && ledger.plan_on(&gang[0], "b", later()).is_err());
}

#[test]
fn a_pods_way_from_plan_to_bound_opens_no_room_and_its_end_does() {
    let mut ledger = ledger_of(Strategy::default(), &[("a", 1)]);
    assert_eq!(ledger.take_changes().count(), 0);
    let applicant = arrive(&mut ledger, named("pod", "gpu=50"));
    ledger.plan_on(&applicant, "a", later()).unwrap();
    ledger.assume(&applicant, "a", SessionTask::Placed, later()).unwrap();
    bind(&mut ledger, &applicant, "a").unwrap();
    assert_eq!(Vec::from_iter(ledger.take_changes()), [(); 2].map(|()| Change::PendingPod("pod".into())));

    ledger.forget_pod("pod");
    assert_eq!(Vec::from_iter(ledger.take_changes()), [Change::Opening]);
}

#[test]
fn a_podgroup_is_reported_for_its_terms_and_not_for_its_status() {
    let mut ledger = ledger_of(Strategy::default(), &[]);
    ledger.take_changes().for_each(drop);
    for (min_member, phase) in [(2, "Pending"), (2, "Inqueue"), (3, "Inqueue")] {
        let group = json!({"metadata": {"namespace": "shop", "name": "g"}, "spec": {"minMember": min_member}, "status": {"phase": phase}});
        ledger.apply(Object::PodGroup(read(group)));
    }
    assert_eq!(Vec::from_iter(ledger.take_changes()), [(); 2].map(|()| Change::Group("shop/g".into())));
}
