//! Plans a node for each pending Volcano pod and writes it as `status.nominatedNodeName`, so that
//! Volcano makes one predicate call for the pod instead of one for each node and a prioritize.
//! It is only a hint: every predicate and the commit still run.

mod idle_clock;
mod planner;
mod write;

use std::{sync::Arc, time::Duration};

use extenders::{ledger::Applicant, objects::Pod};
use gateway_config::Verb;
use tokio::{
    sync::{Notify, Semaphore},
    task::{JoinSet, block_in_place},
    time::{sleep, timeout},
};

use self::planner::Planner;
pub use self::{planner::PLAN_LIFETIME, write::our_nomination};
use crate::{cluster::kubernetes::Api, dispatch::Roster, gateway::Gateway};

/// Changes that arrive within this are planned together.
const BATCH: Duration = Duration::from_millis(5);
const IDLE: Duration = Duration::from_millis(100);
const PARALLEL_WRITES: usize = 16;

/// Pod annotations that ask Volcano's own plugins for a placement that we do not model.
const VOLCANO_RULES: [&str; 3] =
    ["volcano.sh/numa-topology-policy", "volcano.sh/revocable-zone", "volcano.sh/network-topology"];

/// The pod as an applicant, if skipping Volcano's scoring overrides nothing that its owner asked for.
pub fn applicant(gateway: &Gateway, roster: &Roster, pod: &Arc<Pod>) -> Option<Applicant> {
    let config = &roster.config;
    let is_plannable = config.nomination.enabled
        && gateway.volcano_follows_nominations()
        && config.volcano.scheduler_names.iter().any(|name| *name == pod.spec.scheduler_name)
        && !pod.has_scheduler_only_rules()
        && !pod.metadata.annotations.keys().any(|key| VOLCANO_RULES.iter().any(|rule| key.starts_with(rule)))
        && !roster.seats.iter().any(|seat| (seat.has(Verb::Prioritize) || seat.filter_reserves()) && seat.wants(pod));
    is_plannable
        .then(|| Applicant::new(pod.clone(), &roster.hosting).ok())
        .flatten()
        .filter(|applicant| applicant.request.is_some())
}

/// Runs even with nomination off, to withdraw what an earlier config left behind.
pub async fn run(gateway: Arc<Gateway>, api: Api, pending_changed: Arc<Notify>) {
    let writer = Arc::new(write::Writer { gateway: gateway.clone(), api, permits: Semaphore::new(PARALLEL_WRITES) });
    let mut writes = JoinSet::<Vec<(Arc<str>, _)>>::new();
    let mut planner = Planner::default();
    let mut is_behind = false;
    loop {
        if !std::mem::take(&mut is_behind) {
            timeout(IDLE, pending_changed.notified()).await.ok();
        }
        sleep(BATCH).await;
        while let Some(written) = writes.try_join_next() {
            // Pods whose write has died would stay held for ever.
            let Ok(outcomes) = written else { return };
            outcomes.into_iter().for_each(|(uid, outcome)| planner.written(&gateway, &uid, outcome));
        }
        if gateway.authority().is_err() {
            continue;
        }
        let batches;
        (batches, is_behind) = block_in_place(|| planner.round(&gateway));
        for batch in batches {
            let writer = writer.clone();
            writes.spawn(async move { writer.write(batch).await });
        }
    }
}
