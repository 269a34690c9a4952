//! The measures of a run, and their means over seeds.

use std::collections::BTreeMap;

use serde::Serialize;

use super::{
    arrivals::Protocol,
    replay::Placement,
    trace::{JobKind, Trace},
};

/// A reading at some load is the mean over arrivals within this many points of it.
const WINDOW: f64 = 0.5;
const CURVE_POINTS: usize = 200;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Comparison {
    pub nodes: usize,
    pub gpus: usize,
    pub pods: usize,
    pub fill: Option<f64>,
    pub departures: bool,
    pub seeds: Vec<u64>,
    pub notes: Vec<String>,
    pub configs: Vec<ConfigResult>,
}

#[derive(Serialize)]
pub struct ConfigResult {
    pub config: String,
    #[serde(flatten)]
    pub mean: Measures,
    pub runs: Vec<Outcome>,
}

#[derive(Serialize)]
pub struct Outcome {
    pub seed: u64,
    #[serde(flatten)]
    pub measures: Measures,
    /// Evenly spaced over the run, and as many for every run.
    #[serde(skip)]
    pub curve: Vec<Point>,
}

/// Loads and unallocated GPUs are in percent of the cluster's GPUs.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Measures {
    pub arrivals: f64,
    pub unallocated_at_100: Option<f64>,
    pub unallocated_at_fill: Option<f64>,
    pub unallocated_at_end: f64,
    /// The load offered when a pod first failed.
    pub first_failure_at: Option<f64>,
    pub failed: f64,
    pub failed_by_kind: BTreeMap<JobKind, f64>,
    /// Of the pods that arrived while at most 100% was offered.
    pub failed_by_kind_up_to_100: BTreeMap<JobKind, f64>,
    pub decision_micros_mean: f64,
    pub decision_micros_p99: f64,
}

#[derive(Clone, Copy)]
pub struct Point {
    pub arrivals: f64,
    pub offered: f64,
    pub unallocated: f64,
    pub failed: f64,
}

pub fn mean(values: impl IntoIterator<Item = f64>) -> Option<f64> {
    let (count, sum) = values.into_iter().fold((0, 0.0), |(count, sum), value| (count + 1, sum + value));
    (count > 0).then(|| sum / f64::from(count))
}

impl Outcome {
    pub fn of(trace: &Trace, protocol: Protocol, seed: u64, arrivals: &[Placement]) -> Self {
        let failures = || arrivals.iter().filter(|arrival| arrival.node.is_none());
        let failed_up_to = |load: f64| {
            let of_kind = |kind| failures().filter(|it| it.offered <= load && trace.jobs[it.job].kind == kind).count();
            JobKind::ALL.into_iter().map(|kind| (kind, of_kind(kind) as f64)).collect()
        };
        let mut micros: Vec<f64> = arrivals.iter().map(|arrival| arrival.decided_in.as_secs_f64() * 1e6).collect();
        micros.sort_by(f64::total_cmp);
        let measures = Measures {
            arrivals: arrivals.len() as f64,
            unallocated_at_100: unallocated_at(100.0, protocol, arrivals),
            unallocated_at_fill: protocol.load().and_then(|load| unallocated_at(load, protocol, arrivals)),
            unallocated_at_end: arrivals.last().map_or(100.0, |last| last.unallocated),
            first_failure_at: failures().next().map(|first| first.offered),
            failed: failures().count() as f64,
            failed_by_kind: failed_up_to(f64::INFINITY),
            failed_by_kind_up_to_100: failed_up_to(100.0),
            decision_micros_mean: mean(micros.iter().copied()).unwrap_or(0.0),
            decision_micros_p99: micros.get(micros.len() * 99 / 100).copied().unwrap_or(0.0),
        };
        Self { seed, measures, curve: curve(arrivals) }
    }
}

fn unallocated_at(load: f64, protocol: Protocol, arrivals: &[Placement]) -> Option<f64> {
    let measured = match protocol {
        Protocol::Churn(held) if held != load => return None,
        // The first half still remembers the empty cluster.
        Protocol::Churn(_) => &arrivals[arrivals.len() / 2..],
        _ => arrivals,
    };
    let near = measured.iter().filter(|arrival| (arrival.offered - load).abs() <= WINDOW);
    // In a small cluster one pod can step over the whole window.
    let last_below = || {
        let is_reached = protocol.load() >= Some(load) || measured.iter().any(|arrival| arrival.offered > load);
        measured.iter().take_while(|arrival| is_reached && arrival.offered <= load).last().map(|it| it.unallocated)
    };
    mean(near.map(|arrival| arrival.unallocated)).or_else(last_below)
}

fn curve(arrivals: &[Placement]) -> Vec<Point> {
    let mut points = vec![Point { arrivals: 0.0, offered: 0.0, unallocated: 100.0, failed: 0.0 }];
    for &Placement { ref node, offered, unallocated, .. } in arrivals {
        let failed = points[points.len() - 1].failed + f64::from(node.is_none());
        points.push(Point { arrivals: points.len() as f64, offered, unallocated, failed });
    }
    (0..=CURVE_POINTS).map(|step| points[step * arrivals.len() / CURVE_POINTS]).collect()
}

impl Measures {
    /// A measure that some runs lack is the mean of the rest.
    fn mean_of(runs: &[Outcome]) -> Self {
        let some = |read: &dyn Fn(&Self) -> Option<f64>| mean(runs.iter().filter_map(|run| read(&run.measures)));
        let all = |read: &dyn Fn(&Self) -> f64| some(&|it| Some(read(it))).unwrap_or(0.0);
        let by_kind = |read: fn(&Self) -> &BTreeMap<JobKind, f64>| {
            JobKind::ALL.into_iter().map(|kind| (kind, all(&|it| read(it)[&kind]))).collect()
        };
        Self {
            arrivals: all(&|it| it.arrivals),
            unallocated_at_100: some(&|it| it.unallocated_at_100),
            unallocated_at_fill: some(&|it| it.unallocated_at_fill),
            unallocated_at_end: all(&|it| it.unallocated_at_end),
            first_failure_at: some(&|it| it.first_failure_at),
            failed: all(&|it| it.failed),
            failed_by_kind: by_kind(|it| &it.failed_by_kind),
            failed_by_kind_up_to_100: by_kind(|it| &it.failed_by_kind_up_to_100),
            decision_micros_mean: all(&|it| it.decision_micros_mean),
            decision_micros_p99: all(&|it| it.decision_micros_p99),
        }
    }
}

impl ConfigResult {
    /// The mean, with the standard deviation if there are several seeds.
    fn cell(&self, read: &dyn Fn(&Measures) -> Option<f64>, decimals: usize) -> String {
        let Some(centre) = read(&self.mean) else { return "-".into() };
        let values: Vec<f64> = self.runs.iter().filter_map(|run| read(&run.measures)).collect();
        if values.len() < 2 {
            return format!("{centre:.decimals$}");
        }
        let variance = values.iter().map(|value| (value - centre).powi(2)).sum::<f64>() / (values.len() - 1) as f64;
        format!("{centre:.decimals$} ±{:.decimals$}", variance.sqrt())
    }
}

impl Comparison {
    pub fn new(
        trace: &Trace,
        protocol: Protocol,
        seeds: &[u64],
        runs: impl Iterator<Item = (String, Vec<Outcome>)>,
    ) -> Self {
        Self {
            nodes: trace.hosts.len(),
            gpus: trace.cards,
            pods: trace.jobs.len(),
            fill: protocol.load(),
            departures: matches!(protocol, Protocol::Churn(_)),
            seeds: seeds.into(),
            notes: trace.notes.clone(),
            configs: runs.map(|(config, runs)| ConfigResult { config, mean: Measures::mean_of(&runs), runs }).collect(),
        }
    }

    pub fn headline(&self) -> String {
        let order = match self.fill {
            None => "in the order given".into(),
            Some(load) if self.departures => format!("shuffled, with departures holding the load at {load}%"),
            Some(load) => format!("shuffled and sampled to a load of {load}%"),
        };
        let seeds = match self.seeds[..] {
            [first, .., last] => format!(" Mean ± standard deviation over seeds {first} to {last}."),
            _ => String::new(),
        };
        format!("{} nodes with {} GPUs; {} pods, {order}.{seeds}", self.nodes, self.gpus, self.pods)
    }

    /// Each measure's name, then its value under each config.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let mut rows = Vec::new();
        let mut row = |label: &str, decimals, read: &dyn Fn(&Measures) -> Option<f64>| {
            let cells = self.configs.iter().map(|config| config.cell(read, decimals));
            rows.push([label.to_owned()].into_iter().chain(cells).collect());
        };
        if self.fill != Some(100.0) && self.configs.iter().any(|it| it.mean.unallocated_at_100.is_some()) {
            row("Unallocated GPU % at 100% load", 2, &|it| it.unallocated_at_100);
        }
        match self.fill {
            Some(load) => row(&format!("Unallocated GPU % at {load}% load"), 2, &|it| it.unallocated_at_fill),
            None => row("Unallocated GPU % at the end", 2, &|it| Some(it.unallocated_at_end)),
        }
        row("Load % at the first failure", 1, &|it| it.first_failure_at);
        row("Failed pods", 0, &|it| Some(it.failed));
        // Past 100% pods must fail, which would drown the failures that a config could have avoided.
        let is_overfilled = self.fill > Some(100.0) && !self.departures;
        if is_overfilled {
            row("Failed pods up to 100% load", 0, &|it| Some(it.failed_by_kind_up_to_100.values().sum()));
        }
        for kind in JobKind::ALL {
            row(&format!("  {}", kind.label()), 0, &|it| {
                Some(if is_overfilled { &it.failed_by_kind_up_to_100 } else { &it.failed_by_kind }[&kind])
            });
        }
        row("Decision µs, mean", 0, &|it| Some(it.decision_micros_mean));
        row("Decision µs, 99th percentile", 0, &|it| Some(it.decision_micros_p99));
        rows
    }
}
