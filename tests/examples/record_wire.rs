//! Records one request body per verb from the real Volcano releases into `fixtures/wire`.
//!
//! Needs `KUBEBUILDER_ASSETS`, `VOLCANO_BIN` and `VOLCANO_OLD_BIN`.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;
use harness::api::{items, name};
use harness::control_plane::ControlPlane;
use harness::objects::{CORE, Pod, RDMA, gang, machine, priority_class};
use harness::process::repository;
use harness::schedulers::{Volcano, add_queue, install_volcano_api};
use harness::server::{Server, json_response};
use harness::wait::eventually;
use http::Request;
use parking_lot::Mutex;
use serde_json::{Value, json};

const VERBS: [&str; 9] = [
    "onSessionOpen",
    "onSessionClose",
    "predicate",
    "prioritize",
    "preemptable",
    "reclaimable",
    "queueOverused",
    "jobEnqueueable",
    "jobReady",
];
/// Sent by 1.13 and later.
const EVENT_VERBS: [&str; 2] = ["allocateFunc", "deallocateFunc"];

type Bodies = Arc<Mutex<BTreeMap<String, Bytes>>>;

#[tokio::main]
async fn main() -> std::io::Result<()> {
    for volcano in [Volcano::Newest, Volcano::Old] {
        let folder = repository("tests/fixtures/wire").join(format!("volcano-v{}", volcano.version()));
        std::fs::create_dir_all(&folder)?;
        for (name, body) in record(volcano).await {
            std::fs::write(folder.join(format!("{name}.json")), body)?;
        }
    }
    Ok(())
}

async fn record(volcano: Volcano) -> BTreeMap<String, Bytes> {
    let plane = ControlPlane::start().await;
    let api = &plane.api;
    install_volcano_api(&plane).await;
    add_queue(&plane, "other").await;
    api.create(priority_class("high", 1000)).await;
    api.create_all(["node-0", "node-1"].map(|name| machine(name, 8).card_gib(80).nics(4, 0).node())).await;

    let share = |core: u64| move |pod: Pod| pod.asks(CORE, core).gib(8).asks(RDMA, 1);
    let mut first = gang("gang", 2, |pod| share(50)(pod).annotated("volcano.sh/task-spec", "worker"));
    first[0]["spec"]["minResources"] = json!({"cpu": "200m"});
    api.create_all(first).await;

    let bodies = Bodies::default();
    let recorded = bodies.clone();
    let recorder = Server::http(move |request| std::future::ready(json_response(200, &keep(&recorded, request)))).await;
    let _volcano = volcano.start(&plane, &config(&recorder.url()));
    let seen = async |name: &str| eventually(name, async || bodies.lock().contains_key(name)).await;
    for member in api.all_bound().await {
        api.delete(&harness::pods::pod_path(name(&member))).await;
    }

    // Three members of which only two fit, so that their placements are discarded.
    if volcano == Volcano::Newest {
        api.create_all(gang("large", 3, share(500))).await;
        seen("deallocateFunc").await;
        api.delete(harness::api::PODS).await;
    }

    let mut low = gang("low", 4, share(400));
    low[0]["spec"]["minMember"] = 1.into();
    api.create_all(low).await;
    for member in api.all_bound().await {
        api.set_phase(name(&member), "Running").await;
    }
    let mut high = gang("high", 1, |pod| share(400)(pod).priority("high"));
    high[0]["spec"]["priorityClassName"] = "high".into();
    api.create_all(high).await;
    seen("preemptable").await;
    let mut other = gang("other", 1, share(400));
    other[0]["spec"]["queue"] = "other".into();
    api.create_all(other).await;
    for verb in VERBS {
        seen(verb).await;
    }
    bodies.lock().clone()
}

/// Keeps the first useful body of each kind, and gives an answer that lets scheduling go on but evicts nobody.
fn keep(bodies: &Bodies, request: Request<Bytes>) -> Value {
    let verb = request.uri().path().trim_start_matches('/').to_owned();
    let body: Value = serde_json::from_slice(request.body()).expect("a JSON request");
    let has_sibling = body["node"]["Tasks"]["default/gang-0"].is_object();
    let name = if has_sibling { "predicate-gang-sibling" } else { &verb };
    if body.get("evictor").is_none() || !items(&body["evictees"]).is_empty() {
        bodies.lock().entry(name.to_owned()).or_insert(request.into_body());
    }
    match verb.as_str() {
        "prioritize" => json!({"nodeScore": {"node-0": 100}}),
        "jobReady" => json!({"status": true}),
        "preemptable" | "reclaimable" => json!({"status": -1}),
        _ => json!({}),
    }
}

fn config(url: &str) -> String {
    let verbs = VERBS.iter().chain(&EVENT_VERBS).map(|verb| (format!("extender.{verb}Verb"), json!(verb)));
    let mut arguments: Value = verbs.collect();
    arguments["extender.urlPrefix"] = url.into();
    arguments["extender.httpTimeout"] = "10s".into();
    let plugins = json!([
        {"name": "extender", "arguments": arguments}, {"name": "priority"}, {"name": "gang"}, {"name": "predicates"},
    ]);
    json!({"actions": "enqueue, allocate, preempt, reclaim", "tiers": [{"plugins": plugins}]}).to_string()
}
