//! The ledger as operators see it.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::{Ledger, Stage, book::Claim};
use crate::{kind::DeviceKind, pool::PoolReport};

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
        let (pool, mut problems) = match &book.inventory {
            None => (None, Vec::new()),
            Some(Err(error)) => (None, vec![format!("the Device object is unreadable: {error}")]),
            Some(Ok(inventory)) => (
                Some(book.pool(inventory, |claim| claim.stage >= Stage::Committing).report()),
                book.problems().map(ToString::to_string).collect(),
            ),
        };
        let mut pods: Vec<ClaimReport> = book.claims.iter().filter_map(ClaimReport::of).collect();
        pods.sort_by(|a, b| a.pod.cmp(&b.pod));
        problems.sort();
        problems.dedup();
        Some(NodeReport { name: node.into(), pool, pods, problems })
    }
}

impl ClaimReport {
    fn of(claim: &Claim) -> Option<Self> {
        let grant = claim.grant.as_ref()?;
        let minors = DeviceKind::ALL.into_iter().map(|kind| (kind, grant.minors(kind).collect::<Vec<_>>()));
        Some(Self {
            pod: format!("{}/{}", claim.pod.namespace, claim.pod.name),
            stage: claim.stage,
            minors: minors.filter(|(_, minors)| !minors.is_empty()).collect(),
            reservation: grant.reservation.as_ref().map(|reservation| reservation.name.to_string()),
        })
    }
}
