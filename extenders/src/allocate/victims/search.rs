//! The best set is a covering problem, so the search is exhaustive only over a few candidates. With more, it runs
//! over shortlists: the tenants of the devices that are cheapest to clear. Either way the set that it returns
//! makes room and has no member to spare.

use super::{candidate::Candidate, shortlist};
use crate::{
    allocate::pool::Pool,
    model::{Grant, Request},
};

/// Up to this many candidates of low enough priority, every set is considered.
pub const EXHAUSTIVE_CANDIDATES: usize = 12;
/// Fit tests to spend on one shortlist, beyond its first answer.
const TESTS_PER_SHORTLIST: usize = 100;
/// Fit tests after which no further shortlist is tried.
const TESTS_IN_ALL: usize = 8_000;
/// Charging this many pods takes about as long as one fit test.
const CHARGES_PER_TEST: usize = 16;

/// The lesser is the better set of victims.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Cost {
    highest_priority: i32,
    count: usize,
    priority_sum: i64,
    /// Ascending.
    victims: Vec<usize>,
}

struct Search<'a, A> {
    base: &'a Pool,
    request: &'a Request,
    candidates: &'a [Candidate<'a>],
    acceptable: A,
    best: Option<Cost>,
    tests: usize,
}

/// The indexes of the candidates to evict, ascending: empty if the request fits already, None if no set helps.
///
/// `base` has everything that stays charged, but not the candidates. Sets are ordered as kube-scheduler orders
/// them: by their highest priority, their size, then their sum of priorities; earlier candidates win ties.
/// Only sets in which every victim is needed for the devices are put to `acceptable`.
pub fn choose_victims(
    base: &Pool,
    request: &Request,
    candidates: &[Candidate],
    acceptable: impl Fn(&[usize]) -> bool,
) -> Option<Vec<usize>> {
    let mut search = Search { base, request, candidates, acceptable, best: None, tests: 0 };
    if search.without(&[]).can_take(request) {
        return Some(Vec::new());
    }
    let is_in_the_way = |grant: &Grant| {
        grant.reservation.is_some() || grant.devices.iter().any(|device| request.demand(device.kind).is_some())
    };
    let mut ranked: Vec<usize> = (0..candidates.len()).filter(|&at| is_in_the_way(candidates[at].grant)).collect();
    ranked.sort_by_key(|&at| candidates[at].priority);

    // Each round admits the candidates of one more priority, starting with the first that could be enough.
    let cleared = Some(search.without(&ranked)).filter(|cleared| cleared.can_take(request))?;
    let (enough, _) = search.shortest_prefix(&cleared, &ranked);
    let ends_priority = |end: &usize| {
        ranked.get(*end).is_none_or(|&next| candidates[next].priority > candidates[ranked[end - 1]].priority)
    };
    for end in (enough..=ranked.len()).filter(ends_priority) {
        search.among(&ranked[..end]);
        if search.best.is_some() || (end >= EXHAUSTIVE_CANDIDATES && search.tests > TESTS_IN_ALL) {
            break;
        }
    }
    search.best.map(|cost| cost.victims)
}

impl<A: Fn(&[usize]) -> bool> Search<'_, A> {
    fn among(&mut self, evictable: &[usize]) {
        if evictable.len() <= EXHAUSTIVE_CANDIDATES {
            return self.spare(&self.without(evictable), evictable, &mut Vec::new(), usize::MAX);
        }
        let (full, cleared) = (self.without(&[]), self.without(evictable));
        let mut searched = Vec::new();
        for order in shortlist::orders(&full, &cleared, self.request.largest(), self.candidates, evictable) {
            if self.tests > TESTS_IN_ALL {
                return;
            }
            let (end, pool) = self.shortest_prefix(&cleared, &order);
            let shortlist = &order[..end];
            let mut members = shortlist.to_vec();
            members.sort_unstable();
            if !searched.contains(&members) {
                searched.push(members);
                let until = self.tests + 2 * end + TESTS_PER_SHORTLIST;
                self.spare(&pool, shortlist, &mut Vec::new(), until);
            }
        }
    }

    /// The node once `victims` have left.
    fn without(&self, victims: &[usize]) -> Pool {
        let mut stays = vec![true; self.candidates.len()];
        victims.iter().for_each(|&at| stays[at] = false);
        let mut pool = self.base.clone();
        self.candidates.iter().zip(stays).filter(|(_, stays)| *stays).for_each(|(it, _)| pool.charge(it.grant));
        pool
    }

    /// How many of `order` must leave, from its start, for the request to fit, and the node once they have.
    /// It fits on `cleared`, which lacks them all, and does not fit if none leaves.
    fn shortest_prefix(&mut self, cleared: &Pool, order: &[usize]) -> (usize, Pool) {
        let (mut too_few, mut enough, mut pool) = (0, order.len(), cleared.clone());
        while enough - too_few > 1 {
            let middle = too_few.midpoint(enough);
            match self.keeping(&pool, &order[middle..enough]) {
                Some(kept) => (enough, pool) = (middle, kept),
                None => too_few = middle,
            }
        }
        (enough, pool)
    }

    /// The pool with these candidates back on it, if the request still fits.
    fn keeping(&mut self, pool: &Pool, kept: &[usize]) -> Option<Pool> {
        self.tests += 1 + kept.len() / CHARGES_PER_TEST;
        let mut pool = pool.clone();
        kept.iter().for_each(|&at| pool.charge(self.candidates[at].grant));
        pool.can_take(self.request).then_some(pool)
    }

    /// Decides the `undecided` from the last to the first, sparing each before trying to evict it.
    /// The request fits on `pool`, which lacks them and `victims`.
    fn spare(&mut self, pool: &Pool, mut undecided: &[usize], victims: &mut Vec<usize>, until: usize) {
        let decided = victims.len();
        while self.tests < until && self.best.as_ref().is_none_or(|best| victims.len() <= best.count) {
            let Some((&next, rest)) = undecided.split_last() else {
                self.offer(pool, victims);
                break;
            };
            if let Some(kept) = self.keeping(pool, &[next]) {
                self.spare(&kept, rest, victims, until);
            }
            victims.push(next);
            undecided = rest;
        }
        victims.truncate(decided);
    }

    fn offer(&mut self, pool: &Pool, victims: &[usize]) {
        let priorities = victims.iter().map(|&at| self.candidates[at].priority);
        let mut cost = Cost {
            highest_priority: priorities.clone().max().unwrap_or(i32::MIN),
            count: victims.len(),
            priority_sum: priorities.map(i64::from).sum(),
            victims: victims.to_vec(),
        };
        cost.victims.sort_unstable();
        if self.best.as_ref().is_none_or(|best| cost < *best)
            && victims.iter().all(|&victim| self.keeping(pool, &[victim]).is_none())
            && (self.acceptable)(&cost.victims)
        {
            self.best = Some(cost);
        }
    }
}
