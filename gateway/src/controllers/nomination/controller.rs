//! Runs the planner, and its writes and calls beside it.

use std::{sync::Arc, time::Duration};

use extenders::ledger::Change;
use tokio::task::{JoinSet, block_in_place};

use super::{consulting::Consultant, state::Planner, write::NominationWriter};
use crate::{controllers::triggers::Triggers, scheduling::Scheduling};

/// Changes that arrive within this are planned together.
const PACE: Duration = Duration::from_millis(5);

/// Runs even with nomination off, to withdraw what an earlier config left behind.
pub async fn nominate_pods(scheduling: Arc<Scheduling>, writer: NominationWriter) {
    let is_wanted = |change: &Change| {
        matches!(change, Change::PendingPod(_) | Change::Refused(_) | Change::Group(_) | Change::Opening)
    };
    let mut triggers = Triggers::new(scheduling.ledger.subscribe(is_wanted), &scheduling.leadership, PACE);
    scheduling.feedback.has_planner.set(true);
    let (writer, consultant) = (Arc::new(writer), Arc::new(Consultant::new(scheduling.clone())));
    let (mut planner, mut writes, mut consultations) = (Planner::new(scheduling), JoinSet::new(), JoinSet::new());
    // If a write or a call dies, its pods would wait for ever, so the task ends.
    loop {
        tokio::select! {
            Some(written) = writes.join_next() => {
                let Ok(outcomes) = written else { return };
                planner.note_written(outcomes);
            }
            Some(consulted) = consultations.join_next() => {
                let Ok(answers) = consulted else { return };
                planner.note_answers(answers);
            }
            round = triggers.next(planner.timers()) => {
                planner.note(&round);
                if !planner.has_work() {
                    continue;
                }
                let work = block_in_place(|| planner.round());
                for batch in work.batches {
                    let writer = writer.clone();
                    writes.spawn(async move { writer.write(batch).await });
                }
                for pods in work.consultations {
                    let consultant = consultant.clone();
                    consultations.spawn(async move { consultant.consult(pods).await });
                }
            }
        }
    }
}
