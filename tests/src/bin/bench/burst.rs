//! Creates pods under a running scheduler, and times them from the first create to the last bind.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use futures::{StreamExt, stream};
use harness::api::{Api, CONCURRENCY, Watch};
use harness::checker::Checker;
use harness::prelude::*;
use harness::process::Process;
use http::Method;

use crate::demand::Demand;
use crate::fleet::{Fill, Fleet};
use crate::report::{Table, Target, time};
use crate::stage::Stage;
use crate::usage;

const LABEL: &str = "burst";
const POD_GROUPS: &str = "/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups";
/// A burst asks for no more than this of what is free, so that it fits under any sensible placement.
const FITTING_PERCENT: u64 = 60;

/// For a side that should bind every pod.
pub const PATIENT: Duration = Duration::from_secs(90);
/// For a side that may be too slow to wait for.
pub const BRIEF: Duration = Duration::from_secs(20);

#[derive(Clone, Copy)]
pub struct Workload {
    pub pods: usize,
    /// The size of each PodGroup. With none, the pods are kube-scheduler's.
    pub group: Option<usize>,
    /// What its jobs ask for, in turn.
    pub mix: &'static [Demand],
    pub ask: fn(Demand, Pod) -> Pod,
    /// What else each pod has.
    pub shape: Shape,
    /// How long after the first pod's bind it begins.
    pub delay: Duration,
    /// Binds after this long do not count.
    pub window: Duration,
}

pub struct Outcome {
    created: usize,
    last_create: Duration,
    /// When each pod was bound, in order.
    binds: Vec<Duration>,
    cpu: BTreeMap<String, Duration>,
    gateway_counts: BTreeMap<String, u64>,
}

impl Workload {
    /// The demand of each job.
    fn demands(self, fleet: Fleet) -> Vec<Demand> {
        let size = self.group.unwrap_or(1);
        let mut room = fleet.free() * FITTING_PERCENT / 100;
        let fits = |demand: &Demand| room.checked_sub(demand.total() * size as u64).map(|left| room = left).is_some();
        let mut demands: Vec<_> =
            self.mix.iter().copied().cycle().take(self.pods.div_ceil(size)).take_while(fits).collect();
        if fleet.fill == Fill::Full {
            // Otherwise small shares could spoil the few free cards, and the burst might never end.
            demands.sort_by_key(|demand| Reverse(demand.total()));
        }
        demands
    }

    /// The job's PodGroup, if any, and then its pods.
    fn job(self, name: &str, demand: Demand) -> Vec<Value> {
        let shape = |pod| (self.shape)((self.ask)(demand, pod)).labelled(LABEL, "true");
        self.group.map_or_else(|| vec![shape(pod(name)).into()], |size| gang(name, size, shape))
    }

    /// Runs the burst and clears up. With a gateway, the checker judges what was bound.
    pub async fn run(self, stage: &Stage, scheduler: &mut Process, gateway: Option<&Gateway>) -> Outcome {
        let api = &stage.plane.api;
        self.warm_up(api).await;
        pace::between_rounds(self.delay).await;
        let counts = async || match gateway {
            Some(gateway) => usage::gateway_counts(&gateway.caller).await,
            None => BTreeMap::new(),
        };
        let counts_before = counts().await;
        let outcome = self.measure(api, stage.fleet).await;
        let outcome = Outcome { gateway_counts: growth(&counts_before, counts().await), ..outcome };
        scheduler.assert_running();
        if gateway.is_some() {
            // No pod has left, so whatever was wrong at any moment still is.
            Checker::start(api).await.assert_clean().await;
        }
        clear_up(api).await;
        outcome
    }

    /// Creates its pods, and leaves them for the next burst to clear up.
    pub async fn submit(self, api: &Api, fleet: Fleet) {
        create(api, self.jobs("waiting", fleet)).await;
    }

    /// One small pod, whose bind shows that the scheduler and its extender have read the cluster.
    async fn warm_up(self, api: &Api) {
        let created = api.create_all(Self { group: self.group.map(|_| 1), ..self }.job("warm-up", self.mix[0])).await;
        let name = name(created.last().expect("a job has a pod"));
        within(PATIENT, "the first pod is bound", async || !api.is_pending(name).await).await;
    }

    fn jobs(self, prefix: &str, fleet: Fleet) -> Vec<Vec<Value>> {
        let demands = self.demands(fleet).into_iter().enumerate();
        demands.map(|(index, demand)| self.job(&format!("{prefix}-{index}"), demand)).collect()
    }

    async fn measure(self, api: &Api, fleet: Fleet) -> Outcome {
        let jobs = self.jobs("job", fleet);
        let created = jobs.len() * self.group.unwrap_or(1);
        let mut watch = watch_binds(api).await;
        let (cpu_before, started) = (usage::cpu_by_program(), Instant::now());

        let create = async {
            create(api, jobs).await;
            started.elapsed()
        };
        let mut binds = Vec::new();
        let count = tokio::time::timeout(self.window, async {
            while binds.len() < created {
                watch.next().await.expect("the watch lasts as long as the burst");
                binds.push(started.elapsed());
            }
        });
        let (last_create, _) = tokio::join!(create, count);
        let cpu = growth(&cpu_before, usage::cpu_by_program());
        Outcome { created, last_create, binds, cpu, gateway_counts: BTreeMap::new() }
    }
}

async fn create(api: &Api, jobs: Vec<Vec<Value>>) {
    let create_job = async |job: Vec<Value>| {
        for object in job {
            api.create(object).await;
        }
    };
    stream::iter(jobs).for_each_concurrent(CONCURRENCY, create_job).await;
}

async fn clear_up(api: &Api) {
    api.delete(&format!("{PODS}?labelSelector={LABEL}")).await;
    api.delete(POD_GROUPS).await;
}

/// The pods of a burst, as they are bound.
pub struct Binds(Watch);

pub async fn watch_binds(api: &Api) -> Binds {
    let now = harness::checker::revision_of(&api.get(&format!("{NODES}?limit=1")).await);
    let path = format!("{PODS}?watch=true&resourceVersion={now}&labelSelector={LABEL}&fieldSelector=spec.nodeName!=");
    let response = api.request(Method::GET, &path).send().await.and_then(reqwest::Response::error_for_status);
    Binds(response.expect("watch the pods").into())
}

impl Binds {
    pub async fn next(&mut self) -> Option<Value> {
        loop {
            let mut event = self.0.next().await?;
            // A pod enters the selection, and so is added, when it gets its node.
            if event["type"] == "ADDED" {
                return Some(event["object"].take());
            }
        }
    }
}

fn growth<T>(before: &BTreeMap<String, T>, after: BTreeMap<String, T>) -> BTreeMap<String, T>
where
    T: Copy + Default + std::ops::Sub<Output = T>,
{
    after.into_iter().map(|(key, value)| (key.clone(), value - before.get(&key).copied().unwrap_or_default())).collect()
}

impl Outcome {
    pub fn table() -> Table {
        Table::new(&[
            "Case",
            "Extender",
            "Bound",
            "Last create",
            "Median bind",
            "Last bind",
            "Pods/s",
            "CPU seconds",
            "Gateway counts",
        ])
    }

    /// Adds its line to a [`Outcome::table`].
    pub fn shown(self, table: &Table, case: impl ToString, side: &str) -> Self {
        let cpu = self.cpu.iter().map(|(program, cpu)| format!("{program} {:.1}", cpu.as_secs_f64()));
        let counts = self.gateway_counts.iter().map(|(what, count)| format!("{what} {count}"));
        let moment = |bind: Option<&Duration>| bind.copied().map_or("-".into(), time);
        table.line([
            case.to_string(),
            side.into(),
            format!("{} of {}", self.binds.len(), self.created),
            time(self.last_create),
            moment(self.binds.get(self.binds.len() / 2)),
            moment(self.binds.last()),
            format!("{:.1}", self.rate()),
            cpu.collect::<Vec<_>>().join(", "),
            counts.collect::<Vec<_>>().join(", "),
        ]);
        self
    }

    /// Runs the sides in turn, `count` times over, and keeps each one's median round. Whether a burst meets the API
    /// server's garbage collection, or just misses a Volcano session, changes its rate by half.
    pub async fn medians<const SIDES: usize>(count: u8, run: impl AsyncFn(usize) -> Self) -> [Self; SIDES] {
        let mut rounds: [Vec<Self>; SIDES] = std::array::from_fn(|_| Vec::new());
        for side in (0..SIDES).cycle().take(SIDES * usize::from(count)) {
            rounds[side].push(run(side).await);
        }
        rounds.map(Self::median)
    }

    pub fn median(mut rounds: Vec<Self>) -> Self {
        rounds.sort_by(|one, other| one.rate().total_cmp(&other.rate()));
        rounds.swap_remove(rounds.len() / 2)
    }

    pub fn rate(&self) -> f64 {
        self.binds.last().map_or(0.0, |last| self.binds.len() as f64 / last.as_secs_f64())
    }

    /// Whether this side is at least `target` times as fast as `other`. It cannot be if it left pods unbound.
    pub fn against(&self, other: &Self, target: f64) -> String {
        let ratio = self.rate() / other.rate();
        match self.created - self.binds.len() {
            0 => Target::AtLeast(target).ratio(ratio),
            left => format!("{ratio:.2}x with {left} pods unbound (target ≥ {target}x: **missed**)"),
        }
    }
}
