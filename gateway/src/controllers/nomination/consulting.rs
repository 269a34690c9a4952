//! Has the remotes filter and score a pod's candidates, beside the planner so that a slow one delays only its own pods.

use std::sync::Arc;

use extenders::{
    ledger::{Advice, Nominee},
    objects::Text,
};
use futures::future::join_all;
use gateway_config::Protocol;
use tokio::{sync::Semaphore, task::block_in_place};

use crate::{
    cluster::PodRef,
    scheduling::{Call, Cause, Denial, Occasion, Outlook, Scheduling, Verdict, advisers, ask_for_advice},
};

/// Each holds a list of nodes while it lasts.
const PARALLEL_PODS: usize = 16;

/// Pods whose answers the planner needs together.
pub type Consultation = Vec<(Nominee, Occasion)>;
/// By UID, with the reason for some node that was refused.
pub type Answers = Vec<(Text, (Advice, Verdict))>;

pub struct Consultant {
    scheduling: Arc<Scheduling>,
    permits: Semaphore,
}

impl Consultant {
    pub fn new(scheduling: Arc<Scheduling>) -> Self {
        Self { scheduling, permits: Semaphore::new(PARALLEL_PODS) }
    }

    pub async fn consult(&self, pods: Consultation) -> Answers {
        let answers = join_all(pods.iter().map(|(nominee, occasion)| self.about(nominee, *occasion))).await;
        pods.iter().map(|(nominee, _)| nominee.applicant.pod.metadata.uid.clone()).zip(answers).collect()
    }

    async fn about(&self, nominee: &Nominee, occasion: Occasion) -> (Advice, Verdict) {
        let _permit = self.permits.acquire().await;
        let (scheduling, pod) = (&*self.scheduling, &nominee.applicant.pod);
        // The ledger keeps only the fields that we read, and a remote may read any.
        let json = match scheduling.cluster.read_pod(&PodRef::of(pod)).await {
            Ok(document) => document.json,
            Err(error) => return (Advice::default(), Some(Denial::ours(Cause::ApiServer, Outlook::Failed, error))),
        };
        let best = |most| {
            let snapshot = scheduling.ledger.read().snapshot();
            block_in_place(|| snapshot.candidates(nominee, most))
        };
        let (extenders, call) =
            (scheduling.settings.current(), Call::new(scheduling, Protocol::Kube, pod.clone(), &json, &[]));
        let remotes: Vec<_> = advisers(&extenders, pod, occasion).collect();
        ask_for_advice(&remotes, &call, best).await
    }
}
