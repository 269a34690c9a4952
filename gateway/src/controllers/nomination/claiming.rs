//! Claims the nodes that a snapshot chose. The ledger is locked for one pod on one node at a time.

use extenders::ledger::{ChosenNode, Nominee, Obstacle, Snapshot};

use super::write::{Batch, Step};
use crate::scheduling::Claims;

/// A node may fill between the choice and the claim.
const ATTEMPTS: usize = 8;

/// Plans all of the pods or none. Each may come with a node to try first.
pub fn claim_all<'a>(
    claims: &Claims,
    snapshot: &mut Snapshot,
    pods: impl IntoIterator<Item = (&'a Nominee, Option<ChosenNode>)>,
) -> Result<Batch, Obstacle> {
    let mut batch = Batch::new();
    for (nominee, choice) in pods {
        match claim(claims, snapshot, nominee, choice) {
            Ok(node) => batch.push((nominee.applicant.pod.metadata.uid.clone(), Step::Nominate(node.name))),
            Err(obstacle) => {
                batch.iter().for_each(|(uid, _)| claims.drop_plan(uid));
                return Err(obstacle);
            }
        }
    }
    Ok(batch)
}

fn claim(
    claims: &Claims,
    snapshot: &mut Snapshot,
    nominee: &Nominee,
    mut choice: Option<ChosenNode>,
) -> Result<ChosenNode, Obstacle> {
    for _ in 0..ATTEMPTS {
        let node = choice.take().map_or_else(|| snapshot.best_node(nominee), Ok)?;
        if claims.plan(&nominee.applicant, &node, snapshot) {
            return Ok(node);
        }
    }
    Err(Obstacle::NoRoom)
}
