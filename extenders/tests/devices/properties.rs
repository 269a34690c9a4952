//! The allocator and the choice of victims against brute force, on seeded random nodes.

use extenders::{
    allocate::{Candidate, EXHAUSTIVE_CANDIDATES, Pool, choose_victims},
    model::{
        DeviceKind, Grant, Request,
        Strategy::{BestFit, LeastAllocated, MostAllocated},
    },
};
use rand::{Rng, SeedableRng, rngs::StdRng};

use crate::{
    model::{Role, Wish, World, subsets},
    support::*,
};

#[test]
fn a_pod_is_refused_only_when_no_choice_is_valid_and_every_grant_is_valid() {
    let (mut granted, mut reserved, mut refused) = (0, 0, 0);
    for seed in 0..1500 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let world = World::random(rng, seed as usize % 5);
        let pool = world.machine().pool();
        for strategy in [LeastAllocated, MostAllocated, BestFit] {
            let wish = Wish::random(rng);
            let (request, case) = (request(&wish.pod()), format!("seed {seed}: {wish:?}"));
            let outcome = pool.allocate(&request, &strategy);
            assert_eq!(outcome.is_ok(), world.can_place(&wish), "{case}: {outcome:?}");
            assert_eq!(pool.fits(&request).err(), outcome.clone().err(), "{case}");
            let hold_serves = world.holds().any(|hold| world.can_place_in(&wish, hold));
            assert_eq!(pool.reservation_rank(&request).is_some(), hold_serves, "{case}");

            let grant = match outcome {
                Ok(grant) => grant,
                Err(refusal) => {
                    let is_hopeless = !world.emptied().can_place(&wish);
                    assert!(wish.role == Role::MustConsume || refusal.is_unresolvable() == is_hopeless, "{case}");
                    refused += 1;
                    continue;
                }
            };
            let hold = grant.reservation.as_ref().map(|hold| hold.name.parse().unwrap());
            let chosen: Vec<_> =
                grant.devices.iter().map(|it| world.index_of(it.kind == DeviceKind::Gpu, it.minor.unwrap())).collect();
            assert!(world.is_valid(&wish, hold, &chosen) && hold.is_some() == hold_serves, "{case}: {grant:?}");
            for (device, at) in grant.devices.iter().zip(chosen) {
                assert!(device.vfs.iter().all(|vf| world.is_vf_free(&wish, hold, at, vf.minor as u32)), "{case}");
            }
            assert!(pool.admits(&request, &recorded(&grant)), "{case}");
            (granted, reserved) = (granted + 1, reserved + u32::from(hold.is_some()));
        }
    }
    assert!(granted > 700 && reserved > 100 && refused > 700, "{granted} {reserved} {refused}");
}

#[test]
fn filling_a_node_never_takes_a_device_over_capacity() {
    for seed in 0..150 {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut pool = World::random(rng, 0).machine().pool();
        let mut vfs = Vec::new();
        for _ in 0..25 {
            if let Ok(grant) = pool.allocate(&request(&Wish::random(rng).pod()), &MostAllocated) {
                vfs.extend(grant.devices.iter().flat_map(|device| device.vfs.clone()));
                pool.charge(&recorded(&grant));
            }
        }
        let devices = pool.report().devices;
        assert!(devices.iter().all(|device| device.total.covers(&device.used)), "seed {seed}: {devices:?}");
        assert_eq!(devices.iter().map(|device| device.vfs_used as usize).sum::<usize>(), vfs.len(), "seed {seed}");
    }
}

struct Crowd {
    base: Pool,
    request: Request,
    tenants: Vec<(i32, Grant)>,
}

impl Crowd {
    fn random(seed: u64, tenants: usize, priorities: i32) -> Self {
        let rng = &mut StdRng::seed_from_u64(seed);
        let mut machine = World::random(rng, tenants + 1).machine();
        let tenants = machine.running.drain(1..).map(|grant| (rng.random_range(0..priorities) - 1, grant)).collect();
        Self { base: machine.pool(), request: request(&Wish::random(rng).pod()), tenants }
    }

    fn choose(&self, acceptable: impl Fn(&[usize]) -> bool) -> Option<Vec<usize>> {
        let candidates: Vec<_> =
            self.tenants.iter().map(|(priority, grant)| Candidate { priority: *priority, grant }).collect();
        choose_victims(&self.base, &self.request, &candidates, acceptable)
    }

    fn everyone(&self) -> Vec<usize> {
        (0..self.tenants.len()).collect()
    }

    fn fits_without(&self, victims: &[usize]) -> bool {
        let mut pool = self.base.clone();
        self.everyone().into_iter().filter(|at| !victims.contains(at)).for_each(|at| pool.charge(&self.tenants[at].1));
        pool.fits(&self.request).is_ok()
    }

    fn needs_exactly(&self, victims: &[usize]) -> bool {
        let sparing = |spared: &usize| Vec::from_iter(victims.iter().copied().filter(|victim| victim != spared));
        self.fits_without(victims) && !victims.iter().any(|spared| self.fits_without(&sparing(spared)))
    }

    fn priorities(&self, victims: &[usize]) -> impl Iterator<Item = i32> {
        victims.iter().map(|&at| self.tenants[at].0)
    }
}

#[test]
fn among_few_candidates_the_victims_are_the_best_acceptable_set() {
    let mut evictions = 0;
    for seed in 0..600 {
        let crowd = Crowd::random(seed, 7, 3);
        let acceptable = |set: &[usize]| seed % 2 == 0 || set.iter().sum::<usize>() % 3 != 1;
        let everyone = crowd.everyone();
        let sets = subsets(&everyone).filter(|set| acceptable(set) && crowd.needs_exactly(set));
        let best = sets.min_by_key(|set| {
            (crowd.priorities(set).max(), set.len(), crowd.priorities(set).sum::<i32>(), set.clone())
        });
        assert_eq!(crowd.choose(acceptable), best, "seed {seed}");
        evictions += u32::from(best.is_some_and(|set| !set.is_empty()));
    }
    assert!(evictions > 80, "{evictions}");
}

#[test]
fn among_many_candidates_a_set_is_found_if_one_exists_and_nobody_in_it_is_spare() {
    let mut evictions = 0;
    for seed in 0..120 {
        let crowd = Crowd::random(seed, 3 * EXHAUSTIVE_CANDIDATES, 2);
        let victims = crowd.choose(|_| true);
        assert_eq!(victims.is_some(), crowd.fits_without(&crowd.everyone()), "seed {seed}");
        let Some(victims) = victims.filter(|victims| !victims.is_empty()) else { continue };
        let highest = crowd.priorities(&victims).max().unwrap();
        let lower: Vec<_> = crowd.everyone().into_iter().filter(|&at| crowd.tenants[at].0 < highest).collect();
        assert!(crowd.needs_exactly(&victims) && !crowd.fits_without(&lower), "seed {seed}");
        evictions += 1;
    }
    assert!(evictions > 20, "{evictions}");
}
