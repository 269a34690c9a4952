//! Bursts under stock Volcano: with no extender, with one that does no work, and with the gateway.

use harness::cluster::volcano_settings;
use harness::prelude::*;
use harness::schedulers::Volcano;
use harness::yaml::from_yaml;

use crate::baseline::Baseline;
use crate::burst::{BRIEF, Outcome, PATIENT, Workload};
use crate::demand::Demand;
use crate::options::Options;
use crate::report::Table;
use crate::stage::Stage;

/// At about two pods a second, the whole burst would take eight minutes.
const NO_WORK_PODS: usize = 40;

pub async fn shares(options: &Options, stage: &mut Option<Stage>) {
    println!("Single pods, each with its own PodGroup.\n");
    let workload = Workload { pods: options.scaled(1000), group: Some(1), ask: Demand::ask, window: PATIENT };
    compare(options, stage, workload, [20.0, 0.6]).await;
}

pub async fn gangs(options: &Options, stage: &mut Option<Stage>) {
    println!(
        "Gangs of 8 pods, each of which also asks for an RDMA virtual function. Targets are half those for single pods.\n"
    );
    let ask = |demand: Demand, pod| demand.ask(pod).vf();
    let workload = Workload { pods: options.scaled(1000), group: Some(8), ask, window: PATIENT };
    compare(options, stage, workload, [10.0, 0.3]).await;
}

async fn compare(options: &Options, stage: &mut Option<Stage>, workload: Workload, targets: [f64; 2]) {
    let (stage, fills) = Stage::shared(options, stage).await;
    println!(
        "{} nodes with 10 pods each. The extender that does no work gets at most {NO_WORK_PODS} pods, and the gateway \
         without `holdNewPods` at most {BRIEF:?}. A pod took the slow path if Volcano called prioritize for it.\n",
        stage.fleet.nodes
    );
    let (table, mut summaries) = (Outcome::table(), Vec::new());
    for fill in fills {
        stage.refill(fill).await;
        let stage = &*stage;
        let [alone, held] = Outcome::medians(async |side| match side {
            0 => without_gateway(stage, workload, None).await.shown(&table, fill, "none"),
            _ => with_gateway(stage, workload, json!({})).await.shown(&table, fill, "gateway"),
        })
        .await;
        let few = Workload { pods: NO_WORK_PODS.min(workload.pods), ..workload };
        let no_work = without_gateway(stage, few, Some(Baseline::start().await)).await.shown(&table, fill, "no work");
        let unheld =
            with_gateway(stage, Workload { window: BRIEF, ..workload }, json!({"nomination": {"holdNewPods": false}}));
        let unheld = unheld.await.shown(&table, fill, "gateway, no hold");
        for (side, outcome) in [("gateway", held), ("gateway, no hold", unheld)] {
            let ratios = [outcome.against(&no_work, targets[0]), outcome.against(&alone, targets[1])];
            summaries.push([[fill.to_string(), side.into()], ratios].concat().into_iter().chain([outcome.slow_path()]));
        }
    }
    drop(table);
    let table = Table::new(&["Cluster", "Extender", "Against no work", "Against none", "Slow path"]);
    summaries.into_iter().for_each(|summary| table.line(summary));
}

async fn with_gateway(stage: &Stage, workload: Workload, settings: Value) -> Outcome {
    let gateway = stage.gateway(settings).await;
    let printed = volcano_settings(Volcano::Newest, &gateway.caller.url, &gateway).await;
    workload.run(stage, Volcano::Newest.start(&stage.plane, &printed), Some(gateway)).await
}

/// The settings that the gateway prints, with only the extender plugin changed.
async fn without_gateway(stage: &Stage, workload: Workload, extender: Option<Baseline>) -> Outcome {
    let config = stage.plane.write_new("gateway.yaml", r#"{"admission": {"url": "https://127.0.0.1:9443"}}"#);
    let (config, version) = (config.to_string_lossy(), Volcano::Newest.version());
    let print = ["print", "volcano", "--url=http://127.0.0.1:8888", "--volcano-version", version, "--config", &config];
    let mut settings = from_yaml(&harness::gateway::run(&print).await);
    let tiers = settings["tiers"].as_array_mut().expect("tiers").iter_mut();
    let mut tiers: Vec<_> = tiers.map(|tier| tier["plugins"].as_array_mut().expect("a tier of plugins")).collect();
    tiers.iter_mut().for_each(|plugins| plugins.retain(|plugin| plugin["name"] != "extender"));
    let plugins = tiers.pop().expect("a last tier");
    plugins.extend(extender.as_ref().map(|extender| {
        json!({"name": "extender", "arguments": {
            "extender.urlPrefix": format!("http://{}/drain", extender.address), "extender.httpTimeout": "30s",
            "extender.predicateVerb": "predicate", "extender.prioritizeVerb": "prioritize",
        }})
    }));
    workload.run(stage, Volcano::Newest.start(&stage.plane, &settings.to_string()), None).await
}
