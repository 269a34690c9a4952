//! Runs the planner, and its writes beside it.

use std::{sync::Arc, time::Duration};

use extenders::ledger::Change;
use tokio::task::{JoinSet, block_in_place};

use super::{
    state::Planner,
    write::{NominationWriter, Outcomes},
};
use crate::{controllers::triggers::Triggers, leader::Leadership};

/// Changes that arrive within this are planned together.
const PACE: Duration = Duration::from_millis(5);

/// Runs even with nomination off, to withdraw what an earlier config left behind.
pub async fn nominate_pods(mut planner: Planner, writer: NominationWriter, leadership: Leadership) {
    let is_wanted = |change: &Change| matches!(change, Change::PendingPod(_) | Change::Group(_) | Change::Opening);
    let mut triggers = Triggers::new(writer.pods.ledger.subscribe(is_wanted), &leadership, PACE);
    let (writer, mut writes) = (Arc::new(writer), JoinSet::<Outcomes>::new());
    loop {
        tokio::select! {
            Some(written) = writes.join_next() => {
                // Pods whose write has died would keep their gate for ever.
                let Ok(outcomes) = written else { return };
                outcomes.into_iter().for_each(|(uid, outcome)| planner.written(&uid, outcome));
            }
            round = triggers.next(planner.timers()) => {
                planner.note(&round);
                if planner.has_work() {
                    for batch in block_in_place(|| planner.round()) {
                        let writer = writer.clone();
                        writes.spawn(async move { writer.write(batch).await });
                    }
                }
            }
        }
    }
}
