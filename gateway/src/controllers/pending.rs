//! Small writes to pending pods.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::Applicant,
    objects::{Pod, Text},
};

use super::{next_round, writes::Writes};
use crate::{
    admission::needs_watching,
    annotations::{CALLER_GATE, MANAGED, TOUCHED, touch_value},
    cluster::{ClusterError, kubernetes::Api},
    dispatch::notes::Parked,
    gateway::Gateway,
};

/// One freed card must not send a whole queue back to the scheduler at once.
const WAKES_PER_ROUND: usize = 16;
const CHECKING_PER_ROUND: Duration = Duration::from_millis(25);

/// Marks the pods that were created before the gate, or before their resource was managed.
pub async fn mark(gateway: Arc<Gateway>) {
    let mut writes = Writes::to("mark a pending pod");
    loop {
        next_round(&gateway).await;
        let roster = gateway.roster();
        if roster.config.admission.is_none() {
            continue;
        }
        let is_unmarked = |pod: &&Arc<Pod>| pod.metadata.annotation(MANAGED).is_none();
        let unmarked: Vec<Arc<Pod>> = gateway.ledger.read().pending_pods().filter(is_unmarked).cloned().collect();
        let uids = unmarked.iter().filter(|pod| roster.is_gated(pod)).map(|pod| &pod.metadata.uid);
        writes.run(uids.map(|uid| (uid.clone(), annotate(&gateway, uid, MANAGED, "true".into()))).collect()).await;
    }
}

/// Lets a held pod go to its scheduler once its Binding cannot skip us.
pub async fn release(gateway: Arc<Gateway>, api: Api) {
    let mut writes = Writes::to("release a held pod");
    loop {
        next_round(&gateway).await;
        let roster = gateway.roster();
        let is_held = |pod: &&Arc<Pod>| pod.has_scheduling_gate(CALLER_GATE);
        let mut held: Vec<Arc<Pod>> = gateway.ledger.read().pending_pods().filter(is_held).cloned().collect();
        held.retain(|pod| gateway.gate.watches(&pod.metadata.uid) || !needs_watching(&gateway, &roster.config, pod));
        let (gateway, api) = (&gateway, &api);
        let lift = |pod: Arc<Pod>| async move {
            api.lift_scheduling_gate(&pod, CALLER_GATE).await.map(|pod| gateway.ledger.write().refresh_pod(pod))
        };
        writes.run(held.into_iter().map(|pod| (pod.metadata.uid.clone(), lift(pod))).collect()).await;
    }
}

/// kube-scheduler retries a pod that we refused on the next cluster event, which may come before we
/// have seen the room open, or not for five minutes. Changing the pod is such an event.
pub async fn wake(gateway: Arc<Gateway>) {
    let mut writes = Writes::to("wake a waiting pod");
    let mut last_term = None;
    loop {
        let term = next_round(&gateway).await;
        if last_term.replace(term) != Some(term) {
            park_inherited(&gateway);
        }
        let is_due = |parked: &Parked| parked.retry_at.is_some_and(|at| Instant::now() >= at);
        let mut parked = gateway.notes.parked();
        let openings = {
            let ledger = gateway.ledger.read();
            // A pod that our watch has not shown yet stays parked until it has.
            parked.retain(|(uid, _)| ledger.pending_pod(uid).is_some());
            ledger.openings()
        };
        parked.retain(|(uid, parked)| (parked.openings != openings || is_due(parked)) && !writes.is_resting(uid));
        parked.sort_by_key(|(_, parked)| parked.openings);

        let (mut wakes, begun) = (Vec::new(), Instant::now());
        for (uid, parked) in parked {
            if wakes.len() == WAKES_PER_ROUND || begun.elapsed() > CHECKING_PER_ROUND {
                break;
            }
            let is_woken = is_due(&parked) || has_room(&gateway, &uid);
            gateway.notes.set_parked(&uid, (!is_woken).then_some(Parked { openings, ..parked }));
            let (gateway, key) = (&gateway, Text::from(&*uid));
            let touch = async move {
                let touched = annotate(gateway, &uid, TOUCHED, touch_value()).await;
                touched.inspect_err(|_| gateway.notes.set_parked(&uid, Some(parked)))
            };
            wakes.extend(is_woken.then_some((key, touch)));
        }
        writes.run(wakes).await;
    }
}

/// A new leader does not know which pods the last one refused, so it takes all to be waiting for room.
fn park_inherited(gateway: &Gateway) {
    let (roster, ledger) = (gateway.roster(), gateway.ledger.read());
    let is_volcanos =
        |pod: &Pod| roster.config.volcano.scheduler_names.iter().any(|name| *name == pod.spec.scheduler_name);
    for pod in ledger.pending_pods().filter(|pod| !is_volcanos(pod) && roster.is_gated(pod)) {
        gateway.notes.park_unless_known(&pod.metadata.uid);
    }
}

fn has_room(gateway: &Gateway, uid: &str) -> bool {
    let pod = gateway.ledger.read().pending_pod(uid).cloned();
    let applicant = pod.and_then(|pod| Applicant::new(pod, &gateway.roster().hosting).ok());
    let ledger = gateway.ledger.read();
    let names = || ledger.nodes().map(|node| node.metadata.name.as_str());
    applicant.filter(|applicant| applicant.request.is_some()).is_some_and(|applicant| {
        let verdicts: Vec<_> = ledger.check(&applicant, names().collect::<Vec<_>>()).collect();
        names()
            .zip(verdicts)
            .any(|(node, verdict)| verdict.is_ok() && ledger.scheduler_objection(&applicant, node).is_none())
    })
}

/// Leaves alone a pod that is being committed, since any change would fail its Binding.
async fn annotate(gateway: &Gateway, uid: &str, key: &'static str, value: String) -> Result<(), ClusterError> {
    let turn = gateway.turns.take(uid).await;
    let Some(pod) = gateway.ledger.read().pending_pod(uid).filter(|_| turn.is_none()).cloned() else { return Ok(()) };
    let pod = gateway.cluster.annotate(&pod, &vec![(key, Some(value))]).await?;
    gateway.ledger.write().refresh_pod(pod);
    Ok(())
}
