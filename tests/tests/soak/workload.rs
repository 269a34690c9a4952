//! A seeded stream of jobs that keeps the cluster about full.

use std::cell::{Cell, RefCell};
use std::collections::HashSet;

use futures::{StreamExt, stream};
use harness::api::{Api, ApiResult};
use harness::prelude::*;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use tokio::sync::watch;

/// Enough for a fault and a queue, but less than the five minutes after which kube-scheduler retries unprompted.
pub const PATIENCE: Duration = Duration::from_secs(240);
const LIVE_JOBS: usize = 48;

const SHAPES: [Shape; 9] = [
    |pod| pod.gib(3),
    |pod| pod.gib(9).asks(CORE, 20),
    |pod| pod.asks(GPU, 35),
    |pod| pod.asks(RATIO, 60).vf(),
    |pod| pod.asks(SHARED, 2).asks(RATIO, 50),
    |pod| pod.asks(NVIDIA, 1),
    |pod| pod.asks(GPU, 200).asks(RDMA, 30),
    |pod| pod.gib(5).asks(FPGA, 1),
    Pod::vf,
];

struct Job {
    name: String,
    size: usize,
    objects: Vec<Value>,
    runs_for: Duration,
    /// The phase that its pods reach before they are deleted, if any.
    last_phase: Option<&'static str>,
    /// It is deleted without waiting to be bound, and so does not count as a lifetime.
    cancelled: bool,
}

pub struct Workload {
    api: Api,
    random: RefCell<StdRng>,
    bound: watch::Sender<HashSet<String>>,
    lifetimes: Cell<usize>,
}

impl Workload {
    pub fn new(api: &Api) -> Self {
        let random = RefCell::new(StdRng::seed_from_u64(1));
        Self { api: api.clone(), random, bound: watch::Sender::default(), lifetimes: Cell::new(0) }
    }

    /// How many pods have been created, bound and deleted.
    pub fn lifetimes(&self) -> usize {
        self.lifetimes.get()
    }

    /// Runs jobs until at least `pods` more lifetimes have ended.
    pub async fn run(&self, pods: usize) {
        let (mut jobs, mut planned) = (Vec::new(), 0);
        while planned < pods {
            let job = self.next_job();
            planned += if job.cancelled { 0 } else { job.size };
            jobs.push(job);
        }
        tokio::select! {
            () = stream::iter(jobs).for_each_concurrent(LIVE_JOBS, |job| self.live(job)) => {}
            () = self.track_bound_pods() => {}
        }
    }

    fn next_job(&self) -> Job {
        let random = &mut *self.random.borrow_mut();
        let (name, shape) = (format!("job-{:012x}", random.random::<u64>() >> 16), *SHAPES.choose(random).unwrap());
        let (size, objects) = match random.random_range(0..5) {
            0..3 => (1, vec![shape(pod(format!("{name}-0"))).into()]),
            3 => (1, gang(&name, 1, shape)),
            _ => (2, gang(&name, 2, shape)),
        };
        let last_phase = *[None, Some("Succeeded"), Some("Failed")].choose(random).unwrap();
        let runs_for = Duration::from_millis(random.random_range(0..1000));
        Job { name, size, objects, runs_for, last_phase, cancelled: random.random_ratio(1, 20) }
    }

    async fn live(&self, job: Job) {
        let api = &self.api;
        for object in &job.objects {
            persist("an object is created", 409, async || api.try_create(object.clone()).await).await;
        }
        let members: Vec<_> = (0..job.size).map(|index| format!("{}-{index}", job.name)).collect();
        if !job.cancelled {
            self.until_bound(&members).await;
        }
        pace::pod_runs_for(job.runs_for).await;
        for path in members.iter().map(|member| pod_path(member)) {
            if let Some(phase) = job.last_phase {
                let (path, status) = (format!("{path}/status"), json!({"status": {"phase": phase}}));
                persist("a pod finishes", 404, async || api.try_patch(&path, &status).await).await;
            }
            persist("a pod is deleted", 404, async || api.try_delete(&path).await).await;
        }
        if job.objects.len() > job.size {
            let group = format!("/apis/scheduling.volcano.sh/v1beta1/namespaces/default/podgroups/{}", job.name);
            persist("a PodGroup is deleted", 404, async || api.try_delete(&group).await).await;
        }
        self.lifetimes.set(self.lifetimes() + if job.cancelled { 0 } else { job.size });
    }

    async fn until_bound(&self, members: &[String]) {
        let mut bound = self.bound.subscribe();
        let deadline = tokio::time::Instant::now() + PATIENCE;
        for member in members {
            if tokio::time::timeout_at(deadline, bound.wait_for(|bound| bound.contains(member))).await.is_err() {
                panic!("never bound: {}\n{:#?}", self.api.pod(member).await, self.api.events(member).await);
            }
        }
    }

    /// One list serves every job, which costs far less than each polling for itself.
    async fn track_bound_pods(&self) {
        loop {
            if let Ok(list) = self.api.try_get(&format!("{PODS}?fieldSelector=spec.nodeName!=")).await {
                self.bound.send_replace(items(&list["items"]).iter().map(|pod| name(pod).to_owned()).collect());
            }
            pace::between_rounds(Duration::from_millis(250)).await;
        }
    }
}

/// Retries through outages. The code `already_done` means that an earlier try took effect.
async fn persist(what: &str, already_done: u16, mut call: impl AsyncFnMut() -> ApiResult) {
    within(PATIENCE, what, async || match call().await {
        Err(error) if error.code != already_done => Err(error),
        _ => Ok(()),
    })
    .await;
}
