//! Chooses nodes on a snapshot, then claims them. The ledger is locked for one pod on one node at a time.

use std::time::{Duration, Instant};

use extenders::ledger::{Applicant, Purpose, Snapshot};

use super::write::{Batch, Step};
use crate::scheduling::Claims;

/// A gang that takes longer to plan is left to Volcano.
const GANG_TIME: Duration = Duration::from_secs(2);
/// A node may fill between the choice and the claim.
const ATTEMPTS: usize = 8;

/// Plans all of the pods or none.
pub fn plan_together(claims: &Claims, snapshot: &mut Snapshot, applicants: &[Applicant]) -> Option<Batch> {
    let begun = Instant::now();
    // A gang is tried out first, so that one that does not fit claims nothing.
    let mut chosen = match applicants {
        [_] => Vec::new(),
        gang => snapshot.plan_gang(gang, || begun.elapsed() < GANG_TIME)?,
    }
    .into_iter();
    let claim = |applicant: &Applicant| {
        let mut choice = chosen.next();
        for _ in 0..ATTEMPTS {
            let node = choice.take().or_else(|| snapshot.best_node(applicant, Purpose::Nomination))?;
            if claims.plan(applicant, &node, snapshot) {
                return Some((applicant.pod.metadata.uid.clone(), Step::Nominate(node.name)));
            }
        }
        None
    };
    let batch: Batch = applicants.iter().map_while(claim).collect();
    if batch.len() < applicants.len() {
        batch.iter().for_each(|(uid, _)| claims.drop_plan(uid));
        return None;
    }
    Some(batch)
}
