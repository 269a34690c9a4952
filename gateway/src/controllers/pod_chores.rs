//! Writes that a pending pod needs once.

use std::time::Duration;

use extenders::{
    ledger::Change,
    objects::{MANAGED, Pod, Text},
};

use super::{
    pod_writer::PodWriter,
    triggers::{Triggers, changed_pods},
    writes::Writes,
};
use crate::{leader::Leadership, scheduling::Settings};

const PACE: Duration = Duration::from_millis(100);

pub enum Chore {
    Mark,
    LiftGate(&'static str),
}

/// Marks the pods that were created before the webhooks, or before their resource was managed.
pub async fn mark_pods(pods: PodWriter, leadership: Leadership, settings: Settings) {
    let is_unmarked = move |pod: &Pod| {
        let config = &settings.current().config;
        config.admission.is_some() && pod.metadata.annotation(MANAGED).is_none() && config.is_managed(pod)
    };
    do_chore(Chore::Mark, pods, leadership, is_unmarked).await;
}

/// A pod is tested whenever it changes, or is announced.
pub async fn do_chore(chore: Chore, pods: PodWriter, leadership: Leadership, is_needed: impl Fn(&Pod) -> bool) {
    let subscription = pods.ledger.subscribe(|change| matches!(change, Change::PendingPod(_)));
    let mut triggers = Triggers::new(subscription, &leadership, PACE);
    let mut writes = Writes::to(match chore {
        Chore::Mark => "mark a pending pod",
        Chore::LiftGate(_) => "release a held pod",
    });
    let (chore, pods) = (&chore, &pods);
    let write = |uid: Text| async move {
        match chore {
            Chore::Mark => pods.annotate(&uid, MANAGED, "true".into()).await,
            Chore::LiftGate(gate) => pods.lift_gate(&uid, gate).await,
        }
    };
    loop {
        let round = triggers.next([writes.agenda.next_time()]).await;
        let mut due = writes.due(changed_pods(&round.changes, &pods.ledger));
        due.retain(|uid| pods.pending(uid).is_some_and(|pod| is_needed(&pod)));
        writes.run(due.into_iter().map(|uid| (uid.clone(), write(uid))).collect()).await;
    }
}
