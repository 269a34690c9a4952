//! Publishes device totals on Nodes where nothing else does. Volcano never asks us about a node
//! whose allocatable lacks a name that the pod requests.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Change, Hosting, Ledger},
    objects::{Node, Quantity, Text},
};
use foldhash::HashMap;

use super::{
    triggers::{Round, Triggers},
    writes::Writes,
};
use crate::{
    cluster::{ClusterClient, SharedLedger},
    leader::Leadership,
    scheduling::Settings,
    support::keys::PUBLISHED,
};

const PACE: Duration = Duration::from_millis(250);
/// A Device is often gone for a moment, as when its agent restarts. Meanwhile our totals are what
/// shows that the node's cards are not the vendor plugin's to hand out.
const WITHDRAW_AFTER: Duration = Duration::from_secs(300);

type Totals = Vec<(&'static str, Quantity)>;

struct Patch {
    /// None removes the name.
    amounts: BTreeMap<String, Option<Quantity>>,
    /// The names that are ours afterwards.
    listed: Option<String>,
}

pub async fn publish_allocatable(
    ledger: SharedLedger,
    cluster: ClusterClient,
    leadership: Leadership,
    settings: Settings,
) {
    let mut triggers = Triggers::new(ledger.subscribe(|change| matches!(change, Change::Node(_))), &leadership, PACE);
    let mut writes = Writes::to("publish a node's allocatable devices");
    let mut withdraw_at: HashMap<Text, Instant> = HashMap::default();
    let cluster = &cluster;
    let write =
        |node: Text, patch: Patch| async move { cluster.publish_totals(&node, &patch.amounts, patch.listed).await };
    loop {
        let round = triggers.next([writes.agenda.next_time()]).await;
        let (extenders, now) = (settings.current(), Instant::now());
        let due = writes.due(changed_nodes(round, &ledger));
        let mut patches = Vec::new();
        for name in due.into_iter().filter(|_| extenders.config.publish_allocatable) {
            let deadline = withdraw_at.remove(&name).unwrap_or(now + WITHDRAW_AFTER);
            let Some((node, totals)) = node_with_totals(&ledger.read(), &name) else { continue };
            if lost_names(&extenders.hosting, &node, &totals).next().is_some() {
                withdraw_at.insert(name.clone(), deadline);
                if now < deadline {
                    writes.agenda.add(name.clone(), deadline);
                }
            }
            patches.extend(
                patch(&extenders.hosting, &node, &totals, now < deadline).map(|it| (name.clone(), write(name, it))),
            );
        }
        writes.run(patches).await;
    }
}

fn changed_nodes(round: Round, ledger: &SharedLedger) -> Vec<Text> {
    let names = |change| match change {
        Change::Node(name) => vec![name],
        _ => ledger.read().nodes().map(|node| node.metadata.name.clone()).collect(),
    };
    round.changes.into_iter().flat_map(names).collect()
}

fn node_with_totals(ledger: &Ledger, name: &str) -> Option<(Arc<Node>, Totals)> {
    Some((ledger.node(name)?.clone(), ledger.allocatable(name)))
}

fn published(node: &Node) -> impl Iterator<Item = &str> {
    node.metadata.annotation(PUBLISHED).into_iter().flat_map(|names| names.split(','))
}

/// The names that we publish and still host, and for which the node no longer has devices.
fn lost_names<'a>(hosting: &Hosting, node: &'a Node, totals: &Totals) -> impl Iterator<Item = &'a str> {
    published(node).filter(|name| hosting.hosts(name) && totals.iter().all(|(total, _)| total != name))
}

fn patch(hosting: &Hosting, node: &Node, totals: &Totals, keeps_lost: bool) -> Option<Patch> {
    let was_ours: BTreeSet<&str> = published(node).collect();
    let current = |name: &str| node.status.allocatable.get(name).and_then(|amount| amount.value().ok());
    let mut ours: BTreeSet<&str> = lost_names(hosting, node, totals).filter(|_| keeps_lost).collect();
    let mut amounts = BTreeMap::new();
    for &(name, ref amount) in totals {
        // A kubelet that registers again sets every extended resource to zero.
        if hosting.hosts(name) && (was_ours.contains(name) || current(name).unwrap_or(0) == 0) {
            ours.insert(name);
            if current(name) != amount.value().ok() {
                amounts.insert(name.into(), Some(amount.clone()));
            }
        }
    }
    // A kubelet can edit the annotation, so it cannot make us remove anything but device names.
    let withdrawn = was_ours.difference(&ours).filter(|name| hosting.agents.kind_of_own(name).is_some());
    amounts.extend(withdrawn.map(|name| (name.to_string(), None)));

    let listed = Some(Vec::from_iter(ours).join(",")).filter(|names| !names.is_empty());
    (!amounts.is_empty()).then_some(Patch { amounts, listed })
}
