//! Publishes device totals on Nodes where nothing else does. Volcano never asks us about a node
//! whose allocatable lacks a name that the pod requests.

use std::{collections::BTreeSet, sync::Arc};

use extenders::{inventory::Inventory, objects::Node};
use gateway_config::Config;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json};

use super::{next_round, write_all};
use crate::{
    annotations::PUBLISHED,
    cluster::{
        ClusterError,
        kubernetes::{Api, ApiPath},
    },
    gateway::Gateway,
};

pub async fn publish(gateway: Arc<Gateway>, api: Api) {
    let mut done_for = None;
    loop {
        next_round(&gateway).await;
        let roster = gateway.roster();
        let state = (gateway.ledger.read().inventory_changes(), roster.hosting.clone());
        if !roster.config.publish_allocatable || done_for.as_ref() == Some(&state) {
            continue;
        }
        let nodes: Vec<_> = {
            let ledger = gateway.ledger.read();
            ledger.nodes().map(|node| (node.clone(), ledger.inventory(&node.metadata.name).cloned())).collect()
        };
        let writes = nodes.iter().filter_map(|(node, inventory)| {
            Some(write(&api, node, patch(&roster.config, node, inventory.as_deref())?))
        });
        done_for = write_all("publish a node's allocatable devices", writes.collect()).await.then_some(state);
    }
}

async fn write(api: &Api, node: &Node, patch: Value) -> Result<(), ClusterError> {
    api.merge::<IgnoredAny>(&ApiPath::core(&["nodes", &node.metadata.name, "status"])?, &patch).await.map(drop)
}

fn patch(config: &Config, node: &Node, inventory: Option<&Inventory>) -> Option<Value> {
    let was_ours: BTreeSet<&str> =
        node.metadata.annotation(PUBLISHED).into_iter().flat_map(|names| names.split(',')).collect();
    let current = |name: &str| node.status.allocatable.get(name).and_then(|amount| amount.value().ok());
    let mut ours = BTreeSet::new();
    let mut changes = Map::new();
    for (name, amount) in inventory.map(|it| it.allocatable(&Default::default())).unwrap_or_default() {
        // A kubelet that registers again sets every extended resource to zero.
        if config.hosts(name) && (was_ours.contains(name) || current(name).unwrap_or(0) == 0) {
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
