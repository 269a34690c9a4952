//! The API calls behind a nomination.

use std::sync::Arc;

use extenders::objects::Text;
use futures::future::join_all;
use tokio::sync::Semaphore;

use crate::{
    cluster::ClusterError,
    controllers::{pod_writer::PodWriter, writes::PARALLEL_WRITES},
    scheduling::Claims,
    support::keys::NOMINATION_GATE,
    telemetry::Metrics,
};

pub struct NominationWriter {
    pods: PodWriter,
    claims: Arc<Claims>,
    metrics: Arc<Metrics>,
    permits: Semaphore,
}

#[derive(Clone, PartialEq)]
pub enum Step {
    Nominate(Text),
    /// Whoever wrote it.
    Withdraw(Text),
    /// Only lift our scheduling gate, as the other two also do.
    Release,
}

/// By UID: steps that Volcano should see together.
pub type Batch = Vec<(Text, Step)>;
pub type Outcomes = Vec<(Text, Result<(), ClusterError>)>;

impl NominationWriter {
    pub fn new(pods: PodWriter, claims: Arc<Claims>, metrics: Arc<Metrics>) -> Self {
        Self { pods, claims, metrics, permits: Semaphore::new(PARALLEL_WRITES) }
    }

    /// Every nomination is written before any gate is lifted, so a gang appears whole.
    pub(super) async fn write(&self, batch: Batch) -> Outcomes {
        // Kept throughout, so that a pod whose nomination is written does not queue again for its gate.
        let _permit = self.permits.acquire().await;
        let mut outcomes = Vec::new();
        for pods in batch.chunks(PARALLEL_WRITES) {
            outcomes.extend(join_all(pods.iter().map(|(uid, step)| self.set_nomination(uid, step))).await);
        }
        let mut outcomes: Outcomes = batch.into_iter().map(|(uid, _)| uid).zip(outcomes).collect();
        for pods in outcomes.chunks_mut(PARALLEL_WRITES) {
            join_all(pods.iter_mut().map(|pod| self.release(pod))).await;
        }
        outcomes
    }

    async fn set_nomination(&self, uid: &str, step: &Step) -> Result<(), ClusterError> {
        let (was, node, event) = match step {
            Step::Nominate(node) => ("", Some(node.as_str()), "written"),
            Step::Withdraw(node) => (node.as_str(), None, "withdrawn"),
            Step::Release => return Ok(()),
        };
        let is_written = self.pods.nominate(uid, was, node).await?;
        if node.is_none() || !is_written {
            self.claims.drop_plan(uid);
        }
        if is_written {
            self.metrics.nomination(event);
        }
        Ok(())
    }

    async fn release(&self, (uid, outcome): &mut (Text, Result<(), ClusterError>)) {
        if outcome.is_ok() {
            *outcome = self.pods.lift_gate(uid, NOMINATION_GATE).await;
        }
    }
}
