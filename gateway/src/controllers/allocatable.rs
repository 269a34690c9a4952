//! Publishes device totals on Nodes where nothing else does. Volcano never asks us about a node
//! whose allocatable lacks a name that the pod requests.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::objects::{Node, Quantity, Text};
use foldhash::HashMap;
use gateway_config::Config;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::{next_round, writes::Writes};
use crate::{
    annotations::PUBLISHED,
    cluster::{
        ClusterError,
        kubernetes::{Api, ApiPath},
    },
    gateway::Gateway,
};

/// A Device is often gone for a moment, as when its agent restarts. Meanwhile our totals are what
/// shows that the node's cards are not the vendor plugin's to hand out.
const WITHDRAW_AFTER: Duration = Duration::from_secs(300);

type Totals = Vec<(&'static str, Quantity)>;

pub async fn publish(gateway: Arc<Gateway>, api: Api) {
    let mut writes = Writes::to("publish a node's allocatable devices");
    let mut done_for = None;
    let mut withdraw_at: HashMap<Text, Instant> = HashMap::default();
    loop {
        next_round(&gateway).await;
        let (roster, now) = (gateway.roster(), Instant::now());
        let state = (gateway.ledger.read().openings(), roster.hosting.clone());
        let is_done = done_for.as_ref() == Some(&state) && withdraw_at.values().all(|at| now < *at);
        if !roster.config.publish_allocatable || is_done {
            continue;
        }
        let nodes: Vec<(Arc<Node>, Totals)> = {
            let ledger = gateway.ledger.read();
            ledger.nodes().map(|node| (node.clone(), ledger.allocatable(&node.metadata.name))).collect()
        };
        let lacking = nodes.iter().filter(|(node, totals)| lost_names(&roster.config, node, totals).next().is_some());
        let deadline = |name: &Text| (name.clone(), withdraw_at.get(name).copied().unwrap_or(now + WITHDRAW_AFTER));
        withdraw_at = lacking.map(|(node, _)| deadline(&node.metadata.name)).collect();

        let patches = nodes.iter().filter_map(|(node, totals)| {
            let is_patient = withdraw_at.get(&node.metadata.name).is_some_and(|at| now < *at);
            Some((node.metadata.name.clone(), write(&api, node, patch(&roster.config, node, totals, is_patient)?)))
        });
        done_for = writes.run(patches.collect()).await.then_some(state);
    }
}

fn published(node: &Node) -> impl Iterator<Item = &str> {
    node.metadata.annotation(PUBLISHED).into_iter().flat_map(|names| names.split(','))
}

/// The names that we publish and still host, and for which the node no longer has devices.
fn lost_names<'a>(config: &Config, node: &'a Node, totals: &Totals) -> impl Iterator<Item = &'a str> {
    published(node).filter(|name| config.hosting().hosts(name) && totals.iter().all(|(total, _)| total != name))
}

async fn write(api: &Api, node: &Node, patch: Value) -> Result<(), ClusterError> {
    api.merge::<IgnoredAny>(&ApiPath::core(&["nodes", &node.metadata.name, "status"])?, &patch).await.map(drop)
}

fn patch(config: &Config, node: &Node, totals: &Totals, keeps_lost: bool) -> Option<Value> {
    let was_ours: BTreeSet<&str> = published(node).collect();
    let current = |name: &str| node.status.allocatable.get(name).and_then(|amount| amount.value().ok());
    let mut ours: BTreeSet<&str> = lost_names(config, node, totals).filter(|_| keeps_lost).collect();
    let mut changes = Map::new();
    for &(name, ref amount) in totals {
        // A kubelet that registers again sets every extended resource to zero.
        if config.hosting().hosts(name) && (was_ours.contains(name) || current(name).unwrap_or(0) == 0) {
            ours.insert(name);
            if current(name) != amount.value().ok() {
                changes.insert(name.into(), json!(amount));
            }
        }
    }
    // A kubelet can edit the annotation, so it cannot make us remove anything but device names.
    let withdrawn = was_ours.difference(&ours).filter(|name| name.starts_with("koordinator.sh/"));
    changes.extend(withdrawn.map(|name| (name.to_string(), Value::Null)));

    let listed = Some(Vec::from_iter(ours).join(",")).filter(|names| !names.is_empty());
    (!changes.is_empty()).then(|| json!({"metadata": {"annotations": {PUBLISHED: listed}}, "status": {"capacity": changes, "allocatable": changes}}))
}
