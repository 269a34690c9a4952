//! Runs every config on every seed.

use std::{
    num::NonZero,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering},
    },
};

use extenders::ledger::Hosting;
use indicatif::ProgressBar;
use parking_lot::Mutex;

use super::{
    arrivals::{Protocol, Schedule},
    replay::{self, Placement},
    summary::{Comparison, Outcome},
    trace::Trace,
};

/// One of the configs under comparison.
pub struct Candidate {
    pub name: String,
    pub hosting: Arc<Hosting>,
}

/// Runs every candidate on every seed, a thread to a core. The placements are those of the first of each.
pub fn compare(
    trace: &Trace,
    protocol: Protocol,
    candidates: &[Candidate],
    seeds: &[u64],
    progress: &ProgressBar,
) -> (Comparison, Vec<Placement>) {
    let runs: Vec<_> = candidates.iter().flat_map(|it| seeds.iter().map(move |&seed| (it, seed))).collect();
    progress.set_length(runs.len() as u64 * replay::PROGRESS_STEPS);
    let (next, outcomes, placements) = (AtomicUsize::new(0), Mutex::new(Vec::new()), Mutex::new(Vec::new()));
    let work = || {
        loop {
            let at = next.fetch_add(1, Ordering::Relaxed);
            let Some(&(candidate, seed)) = runs.get(at) else { return };
            let arrivals = replay::run(trace, &Schedule::new(trace, protocol, seed), &candidate.hosting, progress);
            let outcome = Outcome::of(trace, protocol, seed, &arrivals);
            outcomes.lock().push((at, outcome));
            if at == 0 {
                *placements.lock() = arrivals;
            }
        }
    };
    let threads = std::thread::available_parallelism().map_or(1, NonZero::get).min(runs.len());
    std::thread::scope(|scope| (0..threads).for_each(|_| drop(scope.spawn(work))));

    let mut outcomes = outcomes.into_inner();
    outcomes.sort_by_key(|(at, _)| *at);
    let mut outcomes = outcomes.into_iter().map(|(_, outcome)| outcome);
    let by_candidate = candidates.iter().map(|it| (it.name.clone(), outcomes.by_ref().take(seeds.len()).collect()));
    (Comparison::new(trace, protocol, seeds, by_candidate), placements.into_inner())
}
