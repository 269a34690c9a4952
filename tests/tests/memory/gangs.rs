//! What Volcano places within a session counts against cards, and leaves no trace when it is discarded.

use crate::support::*;

const NODE: &str = "node-0";

fn members<const N: usize>(sizes: [u64; N]) -> [Value; N] {
    std::array::from_fn(|index| created(pod(format!("gang-{index}")).gib(sizes[index]).in_group("gang")))
}

async fn start(strategy: &str, cards: u64, pods: &[&Value]) -> Rig {
    Rig::start(placing_by(strategy), cluster([machine(NODE, cards)], pods)).await
}

/// Places members as a session does, up to the first refusal. Releases before 1.13 have no callbacks.
async fn place<'a>(rig: &Rig, gang: &'a [Value], has_callbacks: bool) -> (Vec<(&'a Value, u32)>, Answer) {
    let mut placed = Vec::new();
    for member in gang {
        let answer = rig.predicate(member, NODE, &placed).await;
        if answer != Answer::Yes {
            return (placed, answer);
        }
        if has_callbacks {
            rig.notify("allocateFunc", member, NODE, PLACED).await.unwrap();
        }
        placed.push((member, PLACED));
    }
    (placed, Answer::Yes)
}

#[tokio::test]
async fn a_gang_that_fits_by_totals_but_not_by_cards_is_stopped_before_commit() {
    for has_callbacks in [false, true] {
        let (rig, gang) = (start("LeastAllocated", 2, &[]).await, members([10, 10, 10]));
        let (placed, answer) = place(&rig, &gang, has_callbacks).await;
        assert_eq!(placed.len(), 2);
        assert_mentions(answer.refused(UNSCHEDULABLE), &["10Gi", "12Gi", "6Gi"]);
        // A replayed placement comes with no predicate.
        assert_mentions(rig.notify("allocateFunc", &gang[2], NODE, PLACED).await.unwrap_err(), &["gpu-share"]);
        assert_eq!(rig.gib_used(NODE).await, [0, 0]);
    }
}

#[tokio::test]
async fn a_gang_that_fits_binds_whole_in_any_order() {
    // Chosen afresh with the small members first, both would go to one card and shut out a large one.
    let gang = members([12, 12, 4, 4]);
    let orders = [[3, 2, 1, 0], [2, 3, 0, 1], [3, 0, 2, 1], [1, 3, 2, 0]];
    for (order, has_callbacks) in orders.into_iter().flat_map(|order| [(order, false), (order, true)]) {
        let rig = start("MostAllocated", 2, &[]).await;
        assert_eq!(place(&rig, &gang, has_callbacks).await.1, Answer::Yes);
        for at in order {
            let committed = rig.commit("bindTask", &gang[at], NODE).await;
            assert_eq!(committed, Ok(()), "member {at} of {order:?}, callbacks: {has_callbacks}");
        }
        assert_eq!(rig.gib_used(NODE).await, [16, 16]);
    }
}

#[tokio::test]
async fn a_discarded_trial_leaves_nothing_even_if_its_callbacks_are_lost() {
    let (gang, other) = (members([16; 4]), created(pod("other").gib(16)));
    for are_callbacks_lost in [false, true] {
        let rig = start("LeastAllocated", 4, &[&other]).await;
        assert_eq!(place(&rig, &gang, true).await.1, Answer::Yes);
        assert!(rig.filter(&other, &[NODE]).await.retryable.contains_key(NODE));
        if are_callbacks_lost {
            assert_eq!(rig.predicate(&other, NODE, &[]).await, Answer::Yes);
        } else {
            for member in &gang {
                rig.notify("deallocateFunc", member, NODE, PENDING).await.unwrap();
            }
        }
        assert_eq!(rig.holders().await, [""; 0]);
        rig.bind(&other, NODE).await.unwrap();

        // Volcano leaves the node name on the pods of a discarded placement.
        let retried = gang.clone().map(|member| with(member, json!({"spec": {"nodeName": NODE}})));
        let (placed, answer) = place(&rig, &retried, true).await;
        assert_eq!(placed.len(), 3);
        answer.refused(UNSCHEDULABLE);
    }
}

#[tokio::test]
async fn a_trial_on_another_node_moves_the_hold() {
    let ([member], other) = (members([16]), created(pod("other").gib(16)));
    let rig = Rig::start(json!({}), cluster(machines(2, 1), &[])).await;
    for (held, free) in [("node-0", "node-1"), ("node-1", "node-0")] {
        rig.notify("allocateFunc", &member, held, PLACED).await.unwrap();
        assert_eq!(rig.filter(&other, &[held, free]).await.passed, [free]);
    }
}

#[tokio::test]
async fn a_remotes_refusal_of_a_placement_frees_the_card() {
    let remote = Remote::start().await;
    remote.says("allocateFunc", json!({"errorMessage": "no FPGA left"}));
    let rig = Rig::start(patient([remote.volcano(&[FPGA], "allocateFunc")]), cluster(machines(1, 1), &[])).await;
    let refusal = rig.notify("allocateFunc", &created(pod("job").gib(8).asks(FPGA, 1)), NODE, PLACED).await;
    assert_mentions(refusal.unwrap_err(), &[&remote.name(), "no FPGA left"]);
    assert_eq!(rig.holders().await, [""; 0]);
}

#[tokio::test]
async fn a_committed_pod_keeps_its_card_whatever_the_session_says() {
    let (rig, [bound, other]) = (start("LeastAllocated", 1, &[]).await, members([12, 12]));
    rig.commit("bindTask", &bound, NODE).await.unwrap();
    rig.notify("deallocateFunc", &bound, NODE, PENDING).await.unwrap();
    rig.predicate(&other, NODE, &[]).await.refused(UNSCHEDULABLE);
    // A committed task reads as placed until the next session, and is counted once.
    assert_eq!(rig.predicate(&created(pod("small").gib(4)), NODE, &[(&bound, PLACED)]).await, Answer::Yes);
}

#[tokio::test]
async fn a_pod_may_wait_for_a_releasing_pods_card_but_not_take_it() {
    let deleted = json!({"metadata": {"deletionTimestamp": "2027-01-01T00:00:00Z"}});
    let (leaving, [waiting, late]) = (created(pod("leaving").holding(0, 16).on(NODE).with(deleted)), members([12, 12]));
    let rig = start("LeastAllocated", 1, &[&leaving]).await;

    assert_eq!(rig.predicate(&waiting, NODE, &[(&leaving, RELEASING)]).await, Answer::Yes);
    rig.notify("allocateFunc", &waiting, NODE, PIPELINED).await.unwrap();
    rig.predicate(&late, NODE, &[(&leaving, RELEASING), (&waiting, PIPELINED)]).await.refused(UNSCHEDULABLE);
    assert_mentions(rig.commit("bindTask", &waiting, NODE).await.unwrap_err(), &["gpu-share"]);
    assert!(rig.filter(&late, &[NODE]).await.retryable.contains_key(NODE));
    assert_eq!(rig.gib_used(NODE).await, [16]);
}

#[tokio::test]
async fn a_releasing_card_does_not_pass_a_pod_that_volcano_would_bind_at_once() {
    let [leaving, staying] = [0, 1].map(|card| created(pod(format!("on-{card}")).holding(card, 10).on(NODE)));
    let rig = start("LeastAllocated", 2, &[&leaving, &staying]).await;
    // 12Gi is idle in all, so Volcano would allocate instead of pipelining.
    let tasks = [(&leaving, RELEASING), (&staying, RUNNING)];
    rig.predicate(&created(pod("job").gib(8)), NODE, &tasks).await.refused(UNSCHEDULABLE);
}

#[tokio::test]
async fn an_eviction_that_is_taken_back_frees_nothing() {
    let (victim, [job]) = (created(pod("victim").holding(0, 16).on(NODE)), members([16]));
    let rig = start("LeastAllocated", 1, &[&victim]).await;
    rig.notify("deallocateFunc", &victim, NODE, RELEASING).await.unwrap();
    rig.notify("allocateFunc", &job, NODE, PIPELINED).await.unwrap();

    rig.notify("deallocateFunc", &job, NODE, PENDING).await.unwrap();
    rig.notify("allocateFunc", &victim, NODE, RUNNING).await.unwrap();
    assert_mentions(rig.notify("allocateFunc", &job, NODE, PIPELINED).await.unwrap_err(), &["gpu-share"]);
    assert_eq!(rig.holders().await, ["victim"]);
}
