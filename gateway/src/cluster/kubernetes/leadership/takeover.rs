//! Makes sure that nothing our predecessor promised can still happen, then that we know all that did.

use std::time::{Duration, Instant};

use extenders::objects::{Object, ObjectKind};
use futures::{StreamExt, stream};
use serde::de::IgnoredAny;
use serde_json::json;
use tokio::time::{sleep, timeout, timeout_at};

use super::{Candidate, STEP, handover, lease::Bequest};
use crate::{
    annotations::{TOUCHED, touch_value},
    cluster::{
        Cluster, ClusterError, WRITE_LIFETIME,
        kubernetes::{ApiPath, conditional_annotations, pages::Pages},
    },
    controllers::reservations,
};

/// How long a watch gets to catch up before a list is the quicker way.
const PATIENCE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);
const PARALLEL_FENCES: usize = 32;

impl Candidate {
    pub(super) async fn take_over(&self, bequest: Bequest) {
        // By then every write that our predecessor let through has landed or died, fenced or not.
        let all_over = (Instant::now() + WRITE_LIFETIME).into();
        let fence_pods = async {
            if bequest.settled_at.is_none() {
                self.fence_all(ObjectKind::Pod).await;
            }
        };
        let fences = futures::future::join(fence_pods, self.fence_all(ObjectKind::Reservation));
        if timeout_at(all_over, fences).await.is_err() {
            tracing::warn!("some objects could not be fenced, but no earlier write to them can land any more");
        }
        match bequest.settled_at {
            Some(version) if timeout(PATIENCE, self.catch_up(version)).await.is_ok() => {}
            _ => self.watches.relist(ObjectKind::Pod).await,
        }
        self.watches.relist(ObjectKind::Reservation).await;
        bequest.handover.iter().for_each(|text| handover::read(&self.gateway, text));
    }

    async fn catch_up(&self, version: u64) {
        let has_caught_up = || {
            let ledger = self.gateway.ledger.read();
            ledger.is_listed(ObjectKind::Pod) && ledger.watched_pod_version() >= version
        };
        while !has_caught_up() {
            sleep(STEP).await;
        }
    }

    /// Each object is fenced once, and only those that fail are tried again.
    async fn fence_all(&self, kind: ObjectKind) {
        let mut failed = loop {
            match self.fence_listed(kind).await {
                Ok(failed) => break failed,
                Err(ClusterError::NotFound(_)) if kind == ObjectKind::Reservation => return,
                Err(error) => tracing::warn!(?kind, %error, "could not list what to fence; retrying"),
            }
            sleep(LONGEST_RETRY / 2).await;
        };
        let mut pause = RETRY;
        while let Some((object, error)) = failed.first() {
            let name = object.metadata().name.as_str();
            tracing::warn!(?kind, name, %error, others = failed.len() - 1, "could not fence an object; retrying");
            sleep(pause).await;
            pause = LONGEST_RETRY.min(pause * 2);
            failed = self.fence_each(failed.into_iter().map(|(object, _)| object).collect()).await;
        }
    }

    async fn fence_listed(&self, kind: ObjectKind) -> Result<Vec<(Object, ClusterError)>, ClusterError> {
        let collection = match kind {
            ObjectKind::Pod => ApiPath::core(&["pods"])?.with_query(&[("fieldSelector", "spec.nodeName=")]),
            _ => ApiPath::reservations(&[])?,
        };
        let (mut pages, mut failed) = (Pages::new(&self.api, kind, collection), Vec::new());
        loop {
            match pages.next().await {
                Ok(None) => return Ok(failed),
                // A fence removes recorded allocations, so none may be based on a list read after our term.
                Ok(_) if self.gateway.term().is_none() => {
                    return Err(ClusterError::Refused("the Lease has lapsed".into()));
                }
                Ok(Some(objects)) => failed.extend(self.fence_each(objects).await),
                Err(error @ (ClusterError::Expired(_) | ClusterError::NotFound(_))) => return Err(error),
                Err(error) => {
                    tracing::warn!(?kind, %error, "could not list what to fence; retrying");
                    sleep(LONGEST_RETRY / 2).await;
                }
            }
        }
    }

    /// The objects that must be tried again.
    async fn fence_each(&self, objects: Vec<Object>) -> Vec<(Object, ClusterError)> {
        let fence = |object: Object| async move {
            // Any change since we listed the object is as good a fence as ours.
            let error = self.fence(&object).await.err().filter(|error| !error.is_stale())?;
            // No pod is promised anything once it is flawed, and becoming so has changed it.
            let is_flawed = matches!(&object, Object::Pod(pod) if pod.flaw.is_some());
            (!is_flawed).then_some((object, error))
        };
        stream::iter(objects)
            .map(fence)
            .buffer_unordered(PARALLEL_FENCES)
            .filter_map(std::future::ready)
            .collect()
            .await
    }

    async fn fence(&self, object: &Object) -> Result<(), ClusterError> {
        let roster = self.gateway.roster();
        match object {
            Object::Pod(pod) if roster.is_gated(pod) && pod.spec.scheduling_gates.is_empty() && !pod.is_finished() => {
                self.api.fence(pod).await.map(drop)
            }
            Object::Reservation(reservation) if reservations::awaits_us(reservation, &roster.config) => {
                let touch = conditional_annotations(&reservation.metadata, &vec![(TOUCHED, Some(touch_value()))]);
                let path = ApiPath::reservations(&[&reservation.metadata.name])?;
                self.api.merge::<IgnoredAny>(&path, &json!({"metadata": touch})).await.map(drop)
            }
            _ => Ok(()),
        }
    }
}
