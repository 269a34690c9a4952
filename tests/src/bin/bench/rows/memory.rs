//! The gateway's peak resident memory: on two sizes of cluster, and under many large requests at once.

use std::net::SocketAddr;

use harness::prelude::*;
use harness::process::Process;

use crate::client::{Connection, post};
use crate::demand::{BY_BYTES, PLAIN};
use crate::fed_gateway::FedGateway;
use crate::fleet::{Fill, Fleet};
use crate::options::{CONTROL_PLANE, Options};
use crate::report::{self, Table, Target, time};
use crate::requests::{self, node_info, task_info};
use crate::stage::Stage;
use crate::usage::{peak_megabytes, until_quiet};

const BODY_BYTES: usize = 60_000_000;
/// What the gateway logs when a watch has expired.
const RELISTING: &str = "listing again";
const WATCHED_KINDS: usize = 5;

pub async fn run(options: &Options) {
    let fill = options.fill.unwrap_or(Fill::Full);
    println!(
        "Peak resident memory (VmHWM) on a {fill} cluster, through the Kubernetes back end. Pods are 8 KB of JSON. The \
         large cluster comes from a fake API server in this program. On the real one, start-up includes the wait \
         for the webhooks.\n"
    );
    let has_control_plane = report::has("The real API server", &[CONTROL_PLANE]);
    let table = Table::new(&[
        "Nodes",
        "Pods",
        "With devices",
        "API server",
        "Start-up",
        "Peak by then",
        "Peak after a relist and calls",
    ]);
    if has_control_plane {
        table.line(on_a_real_server(Fleet::new(options.nodes(1000), fill)).await);
    }
    let large = Fleet { pods_per_node: 30, pod_per_card: true, ..Fleet::new(options.nodes(5000), fill) };
    table.line(on_the_fake_server(large).await);
    drop(table);
    under_large_bodies(Fleet::new(1000, fill), options.scaled(BODY_BYTES)).await;
}

async fn on_a_real_server(fleet: Fleet) -> Vec<String> {
    let mut stage = Stage::start(fleet).await;
    let started = Instant::now();
    let gateway = stage.gateway(json!({})).await;
    let start = ["real".into(), time(started.elapsed()), megabytes(&gateway.process)];
    // A restarted API server cannot resume a watch from before the last write.
    let write = json!({"metadata": {"annotations": {"benchmark": "relist"}}});
    stage.plane.api.try_patch("/api/v1/namespaces/default", &write).await.expect("annotate a namespace");
    stage.plane.restart_apiserver().await;
    cells(fleet, start, peak_after_relist(&gateway.process, gateway.addresses.http, fleet).await, 40.0)
}

async fn on_the_fake_server(fleet: Fleet) -> Vec<String> {
    let gateway = FedGateway::start(fleet, json!({})).await;
    let start = ["fake".into(), time(gateway.start_up), megabytes(&gateway.process)];
    until_quiet().await;
    gateway.store.expire_watches();
    cells(fleet, start, peak_after_relist(&gateway.process, gateway.address, fleet).await, 200.0)
}

/// The answers at the end show that the gateway really holds the whole cluster.
async fn peak_after_relist(gateway: &Process, address: SocketAddr, fleet: Fleet) -> f64 {
    let relists = async || gateway.log().matches(RELISTING).count() >= WATCHED_KINDS;
    eventually("the gateway lists everything again", relists).await;
    until_quiet().await;
    let caller = harness::caller::Caller::new(format!("http://{address}"), None);
    eventually("the gateway is ready again", async || caller.get("/readyz").await).await;
    let mut connection = Connection::open(address);
    for demand in PLAIN {
        requests::filter(demand, fleet).time(&mut connection);
        requests::prioritize(demand, fleet).time(&mut connection);
    }
    peak_megabytes(gateway.id())
}

fn megabytes(process: &Process) -> String {
    format!("{:.1} MB", peak_megabytes(process.id()))
}

fn cells(fleet: Fleet, start: [String; 3], peak: f64, target: f64) -> Vec<String> {
    let with_devices = fleet.hosts().map(|host| host.holdings().len()).sum();
    let counts = [fleet.nodes, fleet.nodes * fleet.pods_per_node, with_devices].map(|count| count.to_string());
    counts.into_iter().chain(start).chain([Target::AtMost(target).judge(peak, " MB")]).collect()
}

/// Memory is bounded if four times as many callers need hardly any more of it.
async fn under_large_bodies(fleet: Fleet, bytes: usize) {
    let names = fleet.names();
    let names = &names[..bytes.div_ceil(node_info(&names[0]).len())];
    let nodes: Vec<_> = names.iter().map(|name| node_info(name)).collect();
    let body = format!(r#"{{"task":{},"nodes":[{}]}}"#, task_info(BY_BYTES), nodes.join(","));
    let request = post("/volcano/prioritize", &body);
    let mut fitting = fleet.fitting(BY_BYTES);
    fitting.retain(|name| names.contains(name));

    let gateway = FedGateway::start(fleet, json!({})).await;
    let idle = megabytes(&gateway.process);
    let prioritize = || {
        let answer: Value = serde_json::from_slice(Connection::open(gateway.address).exchange(&request)).expect("JSON");
        let has_scores = fitting.iter().all(|name| answer["nodeScore"][name].is_number());
        assert!(has_scores, "every node with room has a score: {:.600}", answer.to_string());
    };
    let [few, many] = [4, 16].map(|callers| {
        std::thread::scope(|scope| (0..callers).for_each(|_| drop(scope.spawn(prioritize))));
        peak_megabytes(gateway.process.id())
    });
    let table =
        Table::new(&["Prioritize body", "Peak before", "Peak with 4 at once", "Peak with 16 at once", "16 / 4"]);
    let [size, few_cell, many_cell] = [body.len() as f64 / 1e6, few, many].map(|figure| format!("{figure:.1} MB"));
    table.line([size, idle, few_cell, many_cell, Target::AtMost(1.5).ratio(many / few)]);
}
