//! Who arrives and who leaves, in what order. It does not depend on placement, so all configs see the same.

use std::{
    collections::BTreeSet,
    iter::{repeat_n, repeat_with},
};

use rand::{Rng, SeedableRng, rngs::StdRng, seq::SliceRandom};

use super::trace::{Trace, TraceError};

const MAX_ARRIVALS: u64 = 5_000_000;
/// With departures, a run lasts this many times the arrivals that first fill the cluster.
const TURNOVERS: usize = 5;

/// Loads are in percent of the cluster's GPUs.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Protocol {
    /// File order, leaving when the file says.
    AsWritten,
    /// Shuffled, sampled up or down to this load, and never leaving.
    Fill(f64),
    /// As `Fill`, and then random pods leave to make way for more.
    Churn(f64),
}

#[derive(Clone, Copy)]
pub enum Event {
    /// A position in `Trace::jobs`.
    Arrive(usize),
    /// A position among the arrivals.
    Leave(usize),
}

pub struct Schedule {
    /// Positions in `Trace::hosts`. The ledger gives ties to the earlier node.
    pub hosts: Vec<usize>,
    pub events: Vec<Event>,
}

impl Protocol {
    pub fn load(self) -> Option<f64> {
        match self {
            Self::AsWritten => None,
            Self::Fill(load) | Self::Churn(load) => Some(load),
        }
    }

    /// Refuses a run that would not end, or not soon.
    pub fn check(self, trace: &Trace) -> Result<(), TraceError> {
        let Some(load) = self.load() else { return Ok(()) };
        let asked: f64 = trace.jobs.iter().map(|job| job.load).sum();
        if asked == 0.0 {
            return Err(TraceError::NothingToFillWith);
        }
        let rounds = if self == Self::Churn(load) { TURNOVERS } else { 1 };
        let arrivals = ((trace.jobs.len() * rounds) as f64 * trace.capacity() * load / 100.0 / asked) as u64;
        if arrivals > MAX_ARRIVALS { Err(TraceError::TooLong(arrivals, MAX_ARRIVALS)) } else { Ok(()) }
    }
}

impl Schedule {
    pub fn new(trace: &Trace, protocol: Protocol, seed: u64) -> Self {
        let mut hosts: Vec<usize> = (0..trace.hosts.len()).collect();
        let Some(load) = protocol.load() else { return Self { hosts, events: as_written(trace) } };
        let (random, limit) = (&mut StdRng::seed_from_u64(seed), trace.capacity() * load / 100.0);
        hosts.shuffle(random);
        let jobs = sample(trace, limit, random);
        let events = match protocol {
            Protocol::Churn(_) => churn(trace, jobs, limit, random),
            _ => jobs.into_iter().map(Event::Arrive).collect(),
        };
        Self { hosts, events }
    }
}

fn as_written(trace: &Trace) -> Vec<Event> {
    // The bits of floats that are not negative sort as the floats do.
    let sortable = |time: f64| time.abs().to_bits();
    let (mut events, mut leaving) = (Vec::new(), BTreeSet::new());
    for (at, job) in trace.jobs.iter().enumerate() {
        let now = job.timed.arrives.map(sortable);
        while let Some(&(_, gone)) = leaving.first().filter(|(time, _)| Some(*time) <= now) {
            leaving.pop_first();
            events.push(Event::Leave(gone));
        }
        events.push(Event::Arrive(at));
        leaving.extend(job.timed.leaves.map(|time| (sortable(time), at)));
    }
    events
}

/// The shuffled jobs and then random copies, for as long as their load stays within the limit.
fn sample(trace: &Trace, limit: f64, random: &mut StdRng) -> Vec<usize> {
    let mut shuffled: Vec<usize> = (0..trace.jobs.len()).collect();
    shuffled.shuffle(random);
    let copies = repeat_with(|| random.random_range(0..trace.jobs.len()));
    let mut total = 0.0;
    let is_within_limit = |&job: &usize| {
        total += trace.jobs[job].load;
        total <= limit
    };
    shuffled
        .into_iter()
        .chain(copies)
        .flat_map(|job| repeat_n(job, trace.replicas))
        .take_while(is_within_limit)
        .collect()
}

fn churn(trace: &Trace, mut jobs: Vec<usize>, limit: f64, random: &mut StdRng) -> Vec<Event> {
    let arrivals = jobs.len().max(1) * TURNOVERS;
    jobs.truncate(jobs.len() - jobs.len() % trace.replicas);
    let more = repeat_with(|| random.random_range(0..trace.jobs.len())).flat_map(|job| repeat_n(job, trace.replicas));
    jobs.extend(more.take(arrivals - jobs.len()));
    let (mut events, mut present, mut offered) = (Vec::new(), Vec::<usize>::new(), 0.0);
    for (at, &job) in jobs.iter().enumerate() {
        offered += trace.jobs[job].load;
        while offered > limit && !present.is_empty() {
            let gone = present.swap_remove(random.random_range(0..present.len()));
            offered -= trace.jobs[jobs[gone]].load;
            events.push(Event::Leave(gone));
        }
        events.push(Event::Arrive(job));
        present.push(at);
    }
    events
}
