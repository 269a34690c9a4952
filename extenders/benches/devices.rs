//! The cost of each question to a node, as a ratio to filtering a plain request.
//!
//! `cargo bench -p extender-gateway-extenders --bench devices`

#[expect(dead_code, reason = "the tests use the rest")]
#[path = "../tests/devices/support.rs"]
mod support;

use std::{hint::black_box, time::Instant};

use extenders::{
    allocate::{Candidate, Pool, choose_victims},
    model::{DeviceKind, Grant, Strategy},
};
use rand::{Rng, SeedableRng, rngs::StdRng};
use serde_json::{Value, json};
use support::*;

const NODES: usize = 5000;
const RANDOM_NODES: u64 = 40;

/// The quickest of several runs, in nanoseconds: the one least disturbed by other processes.
fn time(runs: usize, mut work: impl FnMut()) -> f64 {
    let run = |_| {
        let start = Instant::now();
        work();
        start.elapsed().as_nanos() as f64
    };
    (0..runs).map(run).fold(f64::INFINITY, f64::min)
}

fn per_node<T>(machine: &Machine, ask: impl Fn(&Pool) -> T) -> f64 {
    let pools: Vec<_> = (0..NODES).map(|_| machine.pool()).collect();
    time(20, || pools.iter().for_each(|pool| drop(black_box(ask(black_box(pool)))))) / NODES as f64
}

fn filter(machine: &Machine, pod: &Value) -> f64 {
    let request = request(pod);
    per_node(machine, |pool| pool.fits(&request))
}

fn same_pcie(limits: &str) -> Value {
    joint(hinted(pod(limits), json!({"rdma": {"vfSelector": {}}})), "SamePCIe")
}

/// The slowest joint allocation on 16 cards and 16 NICs, scattered over switches at random.
fn slowest_joint() -> f64 {
    let mut slowest = 0.0f64;
    for seed in 0..RANDOM_NODES {
        let rng = &mut StdRng::seed_from_u64(seed);
        let switches = rng.random_range(4..=16);
        let devices = (0..16).flat_map(|minor| [card(minor, "80Gi"), nic(minor, 4)]);
        let pool = Machine::of(devices.map(|device| on_switch(device, rng.random_range(0..switches)))).pool();
        for (cards, nics) in (1..=16).flat_map(|cards| (1..=16).map(move |nics| (cards, nics))) {
            let request = request(&same_pcie(&format!("nvidia.com/gpu={cards} rdma={}", nics * 100)));
            slowest = slowest.max(time(3, || drop(black_box(pool.allocate(&request, &Strategy::default())))));
        }
    }
    slowest
}

/// The median and the slowest choice among 160 pods that fill 16 cards and 16 NICs.
fn preemption(acceptable: bool) -> [f64; 2] {
    let base = Machine::switched(8, 2).pool();
    let pods = [pod("gpu=50"), pod("gpu=100"), pod("gpu=800"), pod("gpu.shared=4 gpu-memory-ratio=200")];
    let pods = pods.into_iter().chain([same_pcie("gpu=800 rdma=1"), same_pcie("gpu=400 rdma=400")]);
    let mut times = Vec::new();
    for (request, seed) in pods.flat_map(|pod| (0..8).map(move |seed| (request(&pod), seed))) {
        let rng = &mut StdRng::seed_from_u64(seed);
        let tenant = |at: u32| {
            let devices = format!("g{}={} n{}=5", at % 16, rng.random_range(8..=10), rng.random_range(0..16));
            (rng.random_range(0..1 << seed), grant(&devices))
        };
        let tenants: Vec<(i32, Grant)> = (0..160).map(tenant).collect();
        let candidates: Vec<_> =
            tenants.iter().map(|(priority, grant)| Candidate { priority: *priority, grant }).collect();
        times.push(time(3, || {
            assert_eq!(choose_victims(&base, &request, &candidates, |_| acceptable).is_some(), acceptable)
        }));
    }
    times.sort_by(f64::total_cmp);
    [times[times.len() / 2], times[times.len() - 1]]
}

fn main() {
    let half = Machine::switched(4, 1).running(&["g0=100", "g1=70", "g2=30", "g4=100", "g5=80 n2=1#0"]);
    let full = half.clone().running(&["g2=60 g3=90 g6=95 g7=85"]);
    let held = full.clone().holding(hold("a", "Restricted", "g1=30"));
    let (share, strategy) = (request(&pod("gpu=50")), Strategy::default());
    let required = annotated(owner("gpu=25"), "reservation-affinity", json!({"name": "a"}));

    let plain = filter(&half, &pod("gpu=50"));
    let show = |work: &str, nanos: f64| println!("{work:<52} {nanos:>12.0} ns {:>10.1}x", nanos / plain);
    show("filter: plain, fits", plain);
    show("filter: plain, full", filter(&full, &pod("gpu=50")));
    show("filter: plain, too large", filter(&half, &pod("gpu-memory=40Gi")));
    show("filter: SamePCIe with VFs, fits", filter(&half, &same_pcie("gpu=200 rdma=1")));
    show("filter: SamePCIe with VFs, full", filter(&full, &same_pcie("gpu=200 rdma=1")));
    show("filter: reservation affinity, fits", filter(&held, &required));
    show("filter: reservation affinity, no hold", filter(&full, &required));
    show("node score", per_node(&half, |pool| strategy.node_score(pool, &share, DeviceKind::Gpu)));
    show("allocate: plain", per_node(&half, |pool| pool.allocate(&share, &strategy)));
    let rebuild = |pool: &Pool| {
        let mut pool = Pool::new(pool.inventory().clone(), Default::default(), Default::default(), &[]);
        half.running.iter().for_each(|grant| pool.charge(grant));
        pool.fits(&share)
    };
    show("rebuild with 5 pods, then filter", per_node(&half, rebuild));
    show("allocate: SamePCIe on 16 cards and 16 NICs, slowest", slowest_joint());
    for (acceptable, which) in [(true, "any set accepted"), (false, "every set rejected")] {
        let [median, slowest] = preemption(acceptable);
        show(&format!("victims of 160, {which}, median"), median);
        show(&format!("victims of 160, {which}, slowest"), slowest);
    }
}
