//! Whom to evict.

use extenders::allocate::{Candidate, choose_victims};
use serde_json::{Value, json};

use crate::support::*;

fn victims_if(
    machine: &Machine,
    pod: &Value,
    candidates: &[(i32, impl AsRef<str>)],
    acceptable: impl Fn(&[usize]) -> bool,
) -> Option<Vec<usize>> {
    let grants: Vec<_> = candidates.iter().map(|(priority, text)| (*priority, grant(text.as_ref()))).collect();
    let candidates: Vec<_> = grants.iter().map(|(priority, grant)| Candidate { priority: *priority, grant }).collect();
    choose_victims(&machine.pool(), &request(pod), &candidates, acceptable)
}

fn victims(machine: &Machine, pod: &Value, candidates: &[(i32, impl AsRef<str>)]) -> Option<Vec<usize>> {
    victims_if(machine, pod, candidates, |_| true)
}

#[test]
fn victims_free_one_card_together_or_nobody_goes() {
    let machine = Machine::cards(2).running(&["g1=8Gi"]);
    let low = [(0, "g1=8Gi"), (0, "g0=8Gi"), (0, "g0=8Gi")];
    assert_eq!(victims(&machine, &pod("gpu-memory=16Gi"), &low), Some(vec![1, 2]));
    assert_eq!(victims(&machine, &pod("gpu=200"), &low), None);
    assert_eq!(victims(&machine, &pod("gpu-memory=8Gi"), &low[1..]), Some(vec![]));
}

#[test]
fn the_highest_priority_counts_first_then_the_number_then_the_sum() {
    let choose = |candidates: &[(i32, &str)]| victims(&Machine::cards(2), &pod("gpu=100"), candidates).unwrap();
    assert_eq!(choose(&[(5, "g0=100"), (4, "g1=50"), (4, "g1=50")]), [1, 2]);
    assert_eq!(choose(&[(-9, "g1=50"), (5, "g1=50"), (5, "g0=100")]), [2]);
    assert_eq!(choose(&[(4, "g0=50"), (5, "g0=50"), (1, "g1=50"), (5, "g1=50")]), [2, 3]);
    assert_eq!(choose(&[(5, "g1=100"), (5, "g0=100")]), [0]);
}

#[test]
fn an_unacceptable_set_gives_way_to_the_next_but_is_never_padded() {
    let candidates = [(0, "g0=100"), (7, "g1=50"), (7, "g1=50")];
    let choose = |least| victims_if(&Machine::cards(2), &pod("gpu=100"), &candidates, |set| set.len() >= least);
    assert_eq!((choose(2), choose(3)), (Some(vec![1, 2]), None));
}

#[test]
fn a_victim_hands_back_its_vf() {
    let pod = hinted(pod("rdma=1"), json!({"rdma": {"vfSelector": {}}}));
    assert_eq!(victims(&Machine::of([nic(0, 1)]), &pod, &[(0, "n0=50"), (1, "n0=1#0")]), Some(vec![1]));
}

#[test]
fn a_victim_inside_a_hold_returns_its_devices_and_its_slot_to_the_hold() {
    let one_pod = with(hold("a", "Restricted", "g0=100"), json!({"status": {"allocatable": {"pods": 1}}}));
    let machine = Machine::cards(1).holding(one_pod);
    assert_eq!(victims(&machine, &owner("gpu=10"), &[(0, "g0=10 @a")]), Some(vec![0]));
    assert_eq!(victims(&machine, &pod("gpu=10"), &[(0, "g0=10 @a")]), None);
}

#[test]
fn among_many_candidates_the_cards_with_fewest_tenants_are_cleared() {
    let tenants = |card: u32| if [3, 10, 11].contains(&card) { 2 + card / 10 } else { 10 };
    let shares = (0..16).flat_map(|card| (0..tenants(card)).map(move |_| (card, 100 / tenants(card))));
    let (cards, candidates): (Vec<_>, Vec<_>) =
        shares.map(|(card, share)| (card, (0, format!("g{card}={share}")))).unzip();
    let cleared = |pod: Value| -> Vec<u32> {
        victims(&Machine::switched(8, 2), &pod, &candidates).unwrap().into_iter().map(|at| cards[at]).collect()
    };
    assert_eq!(cleared(pod("gpu=50")), [3]);
    assert_eq!(cleared(pod("gpu=200")), [3, 3, 10, 10, 10]);
    let neighbours = hinted(pod("gpu=200"), json!({"gpu": {"requiredTopologyScope": "PCIe"}}));
    assert_eq!(cleared(neighbours), [10, 10, 10, 11, 11, 11]);
}
