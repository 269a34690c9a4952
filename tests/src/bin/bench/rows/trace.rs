//! A small packing trace through real Volcano, against what `simulate` predicts for the same files.

use std::path::Path;

use harness::api::Api;
use harness::prelude::*;
use harness::process::Process;
use harness::schedulers::{Volcano, after_sessions};
use harness::wait::DEADLINE;
use rand::rngs::StdRng;
use rand::seq::IndexedRandom;
use rand::{Rng, SeedableRng};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::options::Options;
use crate::report::{Table, Target};

const SEED: u64 = 1;
/// What `simulate` assumes, as openb gives no sizes.
const CARD_GIB: u64 = 25;
/// What the pods ask for, in percent of the cluster's GPUs.
const LOAD: u64 = 102;
/// So many sessions with no bind mean that nothing more fits.
const SETTLED_SESSIONS: usize = 10;

/// The columns of an openb node list.
#[derive(Clone, Deserialize, Serialize)]
struct TraceNode {
    sn: String,
    cpu_milli: u64,
    memory_mib: u64,
    gpu: u64,
    model: String,
}

/// The columns of an openb pod list, less the times: no pod leaves.
#[derive(Clone, Deserialize, Serialize)]
struct TracePod {
    name: String,
    cpu_milli: u64,
    memory_mib: u64,
    num_gpu: u64,
    gpu_milli: u64,
}

pub async fn run(options: &Options) {
    let mut random = StdRng::seed_from_u64(SEED);
    let (source, (node_kinds, pod_kinds)) = match std::env::var_os("TRACE_DIR") {
        Some(folder) => ("the openb default trace", openb(Path::new(&folder))),
        None => ("a generated trace (TRACE_DIR names a folder of openb files)", generated(&mut random)),
    };
    let nodes = sample_nodes(&node_kinds, options.scaled(40), &mut random);
    let capacity: u64 = nodes.iter().map(|node| node.gpu * 100).sum();
    let pods = sample_pods(&pod_kinds, capacity * LOAD / 100, &mut random);
    println!(
        "{} nodes with {} GPUs, and {} GPU pods that mount a volume and ask for {LOAD}% of them, drawn from {source}.\n",
        nodes.len(),
        capacity / 100,
        pods.len()
    );

    let cluster = Cluster::start(nodes.iter().map(TraceNode::machine)).await;
    let files =
        [cluster.plane.write_new("nodes.csv", &to_csv(&nodes)), cluster.plane.write_new("pods.csv", &to_csv(&pods))];
    let [node_file, pod_file] = files.each_ref().map(|file| file.to_string_lossy());
    let simulated = harness::gateway::run(&["simulate", "--nodes", &node_file, "--pods", &pod_file, "--json"]).await;
    let simulated: Value = serde_json::from_str(&simulated).expect("JSON from simulate");
    let predicted = simulated["configs"][0]["unallocatedAtEnd"].as_f64().expect("simulate's unallocated GPUs");

    let gateway = cluster.gateway(json!({})).await;
    let volcano = cluster.volcano(Volcano::Newest, &gateway).await;
    cluster.api.create_all(pods.iter().flat_map(|pod| bound_volume(&pod.name, None))).await;
    for pod in &pods {
        for object in gang(&pod.name, 1, |bare| pod.ask(bare).mounts(&pod.name)) {
            cluster.api.create(object).await;
        }
    }
    let bound = bound_once_settled(&cluster.api, &volcano).await;
    cluster.checker.assert_clean().await;

    let allocated: u64 =
        pods.iter().filter(|pod| bound.contains(&format!("{}-0", pod.name))).map(TracePod::percent).sum();
    let measured = 100.0 - 100.0 * allocated as f64 / capacity as f64;
    Table::new(&["Bound", "Unallocated under Volcano", "Unallocated in `simulate`", "Difference"]).line([
        format!("{} of {}", bound.len(), pods.len()),
        format!("{measured:.2}%"),
        format!("{predicted:.2}%"),
        Target::AtMost(0.5).judge((measured - predicted).abs(), " points"),
    ]);
}

/// The names of the bound pods.
async fn bound_once_settled(api: &Api, volcano: &Process) -> Vec<String> {
    let mut bound = Vec::new();
    loop {
        let now = api.list(&format!("{PODS}?fieldSelector=spec.nodeName!=")).await;
        if now.len() == bound.len() && !now.is_empty() {
            return bound;
        }
        bound = now.iter().map(|pod| name(pod).to_owned()).collect();
        if bound.is_empty() {
            api.bound("pod-0-0").await;
        }
        let has_tried = after_sessions(volcano, SETTLED_SESSIONS);
        within(DEADLINE * 5, "Volcano has tried again", async || has_tried()).await;
    }
}

impl TraceNode {
    fn machine(&self) -> Machine {
        let model = json!({"metadata": {"labels": {"node.koordinator.sh/gpu-model": self.model}}});
        let machine = machine(&self.sn, self.gpu).card_gib(CARD_GIB).with(model);
        machine.offers("cpu", format!("{}m", self.cpu_milli)).offers("memory", format!("{}Mi", self.memory_mib))
    }
}

impl TracePod {
    fn percent(&self) -> u64 {
        self.num_gpu * self.gpu_milli / 10
    }

    fn ask(&self, pod: Pod) -> Pod {
        let pod = pod.asks("cpu", format!("{}m", self.cpu_milli)).asks("memory", format!("{}Mi", self.memory_mib));
        pod.asks(CORE, self.percent()).asks(RATIO, self.percent())
    }
}

fn sample_nodes(kinds: &[TraceNode], count: usize, random: &mut StdRng) -> Vec<TraceNode> {
    let mut draw = || kinds.choose(random).expect("the trace has nodes").clone();
    (0..count).map(|index| TraceNode { sn: format!("node-{index:03}"), ..draw() }).collect()
}

/// Pods that together ask for at least `percent` of a card.
fn sample_pods(kinds: &[TracePod], percent: u64, random: &mut StdRng) -> Vec<TracePod> {
    // A pod can name only whole percents.
    let kinds: Vec<_> = kinds.iter().filter(|pod| pod.percent() > 0 && pod.gpu_milli.is_multiple_of(10)).collect();
    let (mut pods, mut asked) = (Vec::new(), 0);
    while asked < percent {
        let kind = *kinds.choose(random).expect("the trace has GPU pods");
        asked += kind.percent();
        pods.push(TracePod { name: format!("pod-{}", pods.len()), ..kind.clone() });
    }
    pods
}

fn generated(random: &mut StdRng) -> (Vec<TraceNode>, Vec<TracePod>) {
    let node = |gpu| TraceNode {
        sn: String::new(),
        cpu_milli: 16_000 * gpu,
        memory_mib: 65_536 * gpu,
        gpu,
        model: "T4".into(),
    };
    let pod = |_| {
        let (num_gpu, gpu_milli) = match random.random_range(0..100) {
            0..50 => (1, 10 * random.random_range(10..=80)),
            50..96 => (1, 1000),
            96..99 => (2, 1000),
            _ => (8, 1000),
        };
        let cpu_milli = num_gpu * gpu_milli * random.random_range(4..=16);
        TracePod { name: String::new(), cpu_milli, memory_mib: 4 * cpu_milli, num_gpu, gpu_milli }
    };
    ([2, 2, 4, 8, 8].map(node).into(), (0..100).map(pod).collect())
}

fn openb(folder: &Path) -> (Vec<TraceNode>, Vec<TracePod>) {
    (from_csv(&folder.join("openb_node_list_gpu_node.csv")), from_csv(&folder.join("openb_pod_list_default.csv")))
}

fn from_csv<T: DeserializeOwned>(file: &Path) -> Vec<T> {
    let rows = csv::Reader::from_path(file).and_then(|reader| reader.into_deserialize().collect());
    rows.unwrap_or_else(|error| panic!("{}: {error}", file.display()))
}

fn to_csv(rows: &[impl Serialize]) -> String {
    let mut writer = csv::Writer::from_writer(Vec::new());
    rows.iter().try_for_each(|row| writer.serialize(row)).expect("write to memory");
    String::from_utf8(writer.into_inner().expect("write to memory")).expect("CSV in UTF-8")
}
