//! Two small writes to pending pods.

use std::{sync::Arc, time::Instant};

use extenders::ledger::Applicant;

use super::{next_round, write_all};
use crate::{
    annotations::{MANAGED, TOUCHED, touch_value},
    cluster::ClusterError,
    dispatch::notes::Parked,
    gateway::Gateway,
};

/// One freed card must not send a whole queue back to the scheduler at once.
const WAKES_PER_ROUND: usize = 16;
const CHECKS_PER_ROUND: usize = 256;

/// Marks the pods that were created before the gate, or before their resource was managed.
pub async fn mark(gateway: Arc<Gateway>) {
    loop {
        next_round(&gateway).await;
        let roster = gateway.roster();
        if roster.config.admission.is_none() {
            continue;
        }
        let writes = {
            let ledger = gateway.ledger.read();
            let unmarked =
                ledger.pending_pods().filter(|pod| pod.metadata.annotation(MANAGED).is_none() && roster.is_gated(pod));
            unmarked.map(|pod| annotate(&gateway, pod.metadata.uid.as_str().into(), MANAGED, "true".into())).collect()
        };
        write_all("mark a pending pod", writes).await;
    }
}

/// kube-scheduler retries a pod that we refused on the next cluster event, which may come before we
/// have seen the room open, or not for five minutes. Changing the pod is such an event.
pub async fn wake(gateway: Arc<Gateway>) {
    loop {
        next_round(&gateway).await;
        let is_due = |parked: &Parked| parked.retry_at.is_some_and(|at| Instant::now() >= at);
        let mut parked = gateway.notes.parked();
        let openings = {
            let ledger = gateway.ledger.read();
            // A pod that our watch has not shown yet stays parked until it has.
            parked.retain(|(uid, _)| ledger.pending_pod(uid).is_some());
            ledger.openings()
        };
        parked.retain(|(_, parked)| parked.openings != openings || is_due(parked));
        parked.sort_by_key(|(_, parked)| parked.openings);

        let mut writes = Vec::new();
        for (uid, parked) in parked.into_iter().take(CHECKS_PER_ROUND) {
            if writes.len() == WAKES_PER_ROUND {
                break;
            }
            let wakes = is_due(&parked) || has_room(&gateway, &uid);
            gateway.notes.set_parked(&uid, (!wakes).then_some(Parked { openings, ..parked }));
            let gateway = &gateway;
            writes.extend(wakes.then_some(async move {
                let touched = annotate(gateway, uid.clone(), TOUCHED, touch_value()).await;
                touched.inspect_err(|_| gateway.notes.set_parked(&uid, Some(parked)))
            }));
        }
        write_all("wake a waiting pod", writes).await;
    }
}

fn has_room(gateway: &Gateway, uid: &str) -> bool {
    let ledger = gateway.ledger.read();
    let applicant = ledger.pending_pod(uid).and_then(|pod| Applicant::new(pod.clone(), ledger.hosting()).ok());
    applicant.is_some_and(|applicant| applicant.request.is_some() && ledger.best_node(&applicant).is_some())
}

/// Leaves alone a pod that is being committed, since any change would fail its Binding.
async fn annotate(gateway: &Gateway, uid: Arc<str>, key: &'static str, value: String) -> Result<(), ClusterError> {
    let turn = gateway.turns.take(&uid).await;
    let Some(pod) = gateway.ledger.read().pending_pod(&uid).filter(|_| turn.is_none()).cloned() else { return Ok(()) };
    let pod = gateway.cluster.annotate(&pod, &vec![(key, Some(value))]).await?;
    gateway.ledger.write().refresh_pod(pod);
    Ok(())
}
