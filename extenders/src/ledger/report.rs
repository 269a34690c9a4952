//! The ledger as operators see it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{
    book::NodeBook,
    claim::{Claim, Stage},
    state::Ledger,
};
use crate::{allocate::PoolReport, model::DeviceKind};

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct NodeReport {
    pub name: String,
    /// Use by committing and bound pods. None without a readable Device object.
    pub pool: Option<PoolReport>,
    pub pods: Vec<ClaimReport>,
    /// What the ledger cannot account for. Any entry closes the node to new device pods.
    pub problems: Vec<String>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ClaimReport {
    /// `namespace/name`
    pub pod: String,
    pub stage: Stage,
    pub minors: BTreeMap<DeviceKind, Vec<u32>>,
    pub reservation: Option<String>,
}

impl Ledger {
    pub fn report(&self, node: &str) -> Option<NodeReport> {
        let book = self.book(node)?;
        let is_shown = |kind: DeviceKind| kind.is_default() || book.hosted[kind];
        let mut problems: Vec<String> = book.unaccounted_use().map(ToString::to_string).collect();
        problems.extend(book.inventory_problem().map(|problem| format!("the {problem}")));
        let pool = book.readable_inventory().map(|it| book.pool(it, |claim| claim.stage >= Stage::Committing));
        let pool = pool.map(|pool| pool.report_of(is_shown));
        let mut pods: Vec<_> = book.claims.iter().filter_map(|claim| ClaimReport::of(claim, book, is_shown)).collect();
        pods.sort_by(|a, b| a.pod.cmp(&b.pod));
        problems.sort();
        problems.dedup();
        Some(NodeReport { name: node.into(), pool, pods, problems })
    }
}

impl ClaimReport {
    fn of(claim: &Claim, book: &NodeBook, is_shown: impl Fn(DeviceKind) -> bool) -> Option<Self> {
        let grant = claim.grant.as_ref()?;
        let minors_of = |kind| match book.readable_inventory() {
            Some(inventory) => inventory.minors_of(grant, kind),
            None => grant.minors(kind).collect(),
        };
        let kinds = DeviceKind::ALL.into_iter().filter(|kind| is_shown(*kind) && grant.has(*kind));
        let minors: BTreeMap<_, _> = kinds.map(|kind| (kind, minors_of(kind))).collect();
        if minors.is_empty() {
            return None;
        }
        Some(Self {
            pod: format!("{}/{}", claim.pod.namespace, claim.pod.name),
            stage: claim.stage,
            minors,
            reservation: grant.reservation.as_ref().map(|reservation| reservation.name.to_string()),
        })
    }
}
