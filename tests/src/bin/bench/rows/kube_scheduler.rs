//! Bursts under kube-scheduler: with no extender, with the gateway, and with HAMi.

use harness::prelude::*;
use harness::schedulers::start_kube_scheduler;
use harness::yaml::from_yaml;

use crate::burst::{BRIEF, Outcome, PATIENT, Workload};
use crate::demand::{Demand, MIX};
use crate::fleet::Fleet;
use crate::options::Options;
use crate::peers::{self, HAMI, Peer};
use crate::report::{self, Table};
use crate::stage::Stage;

pub async fn run(options: &Options) {
    let fills = options.fills();
    let mut stage = Stage::start(Fleet { pods_per_node: 10, ..Fleet::new(options.nodes(500), fills[0]) }).await;
    println!(
        "{} nodes with 10 pods each. HAMi gets at most {BRIEF:?} under each of its node policies, and the faster one \
         counts. Its node lock is released as soon as a pod is bound.\n",
        stage.fleet.nodes
    );
    let policies: &[&str] = if report::has("HAMi", &[HAMI]) { &["binpack", "spread"] } else { &[] };
    let workload = Workload {
        pods: options.scaled(1000),
        group: None,
        mix: &MIX,
        ask: Demand::ask,
        shape: |pod| pod,
        delay: Duration::ZERO,
        window: PATIENT,
    };
    let (table, mut summaries) = (Outcome::table(), Vec::new());
    for fill in fills {
        stage.refill(fill).await;
        let stage = &stage;
        let sides = ["none", "gateway", "gateway with admission"];
        let [alone, plain, admitted] = Outcome::medians(options.rounds, async |side| {
            let outcome = match side {
                0 => workload.run(stage, &mut start_kube_scheduler(&stage.plane, json!({})), None).await,
                1 => with_gateway(stage, workload, json!({"admission": null})).await,
                _ => with_gateway(stage, workload, json!({})).await,
            };
            outcome.shown(&table, fill, sides[side])
        })
        .await;
        let ours = [(sides[1], plain), (sides[2], admitted)];
        let mut theirs = Vec::new();
        for policy in policies {
            theirs.push(with_hami(stage, workload, policy).await.shown(&table, fill, &format!("HAMi, {policy}")));
        }
        let hami = theirs.iter().max_by(|one, other| one.rate().total_cmp(&other.rate()));
        for (side, outcome) in ours {
            let against_hami = hami.map_or("skipped".into(), |hami| outcome.against(hami, 2.0));
            summaries.push([fill.to_string(), side.into(), outcome.against(&alone, 0.8), against_hami]);
        }
    }
    drop(table);
    let table = Table::new(&["Cluster", "Extender", "Against none", "Against HAMi"]);
    summaries.into_iter().for_each(|summary| table.line(summary));
}

async fn with_gateway(stage: &Stage, workload: Workload, settings: Value) -> Outcome {
    let gateway = stage.gateway(settings).await;
    let printed = from_yaml(&gateway.print(&["kube-scheduler"], &gateway.caller.url).await);
    let outcome = workload.run(stage, &mut start_kube_scheduler(&stage.plane, printed), Some(&gateway)).await;
    stage.dismiss(gateway).await;
    outcome
}

async fn with_hami(stage: &Stage, workload: Workload, policy: &str) -> Outcome {
    let hami = Peer::hami(&stage.plane, policy).await;
    // It registers the nodes one by one, and would place pods before it had them all.
    crate::usage::until_quiet().await;
    let device_plugin = peers::hami_device_plugin(&stage.plane.api).await;
    let mut scheduler = start_kube_scheduler(&stage.plane, hami.hami_scheduler_settings());
    let workload = Workload { ask: peers::ask_hami, window: BRIEF, ..workload };
    tokio::select! {
        outcome = workload.run(stage, &mut scheduler, None) => outcome,
        () = device_plugin => panic!("the device plugin's watch ended"),
    }
}
