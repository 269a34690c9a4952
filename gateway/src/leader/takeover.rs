//! Makes sure that no write that our predecessor let through can still land, then that we have seen all that did.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::objects::{Meta, Object, ObjectKind};
use futures::{StreamExt, stream};
use tokio::time::{sleep, timeout, timeout_at};

use super::{
    leadership::Leadership,
    successor::{Handover, InFlight},
};
use crate::{
    cluster::{Api, ApiPath, ClusterClient, ClusterError, Pages, SharedLedger, WRITE_LIFETIME, Watches},
    support::back_off::BackOff,
};

/// How long a watch gets to catch up before a list is the quicker way.
const PATIENCE: Duration = Duration::from_millis(500);
const RETRY: Duration = Duration::from_millis(100);
const LONGEST_RETRY: Duration = Duration::from_secs(2);
const PARALLEL_FENCES: usize = 32;

const CATCH_UP_STEP: Duration = Duration::from_millis(10);

pub(super) struct Takeover<'a> {
    pub leadership: &'a Leadership,
    pub ledger: &'a SharedLedger,
    pub api: &'a Api,
    pub watches: &'a Watches,
    pub in_flight: &'a dyn InFlight,
}

impl Takeover<'_> {
    pub async fn run(&self, handover: Handover) {
        // By then every write that our predecessor let through has landed or died, fenced or not.
        let all_over = (Instant::now() + WRITE_LIFETIME).into();
        let fence_pods = async {
            if handover.settled_at.is_none() {
                self.fence_all(ObjectKind::Pod).await;
            }
        };
        let fences = futures::future::join(fence_pods, self.fence_all(ObjectKind::Reservation));
        if timeout_at(all_over, fences).await.is_err() {
            tracing::warn!("some objects could not be fenced, but no earlier write to them can land any more");
        }
        match handover.settled_at {
            Some(version) if timeout(PATIENCE, self.catch_up(version)).await.is_ok() => {}
            _ => self.watches.relist(ObjectKind::Pod).await,
        }
        self.watches.relist(ObjectKind::Reservation).await;
        handover.placements.iter().for_each(|placements| self.in_flight.inherit(placements));
    }

    async fn catch_up(&self, version: u64) {
        let has_caught_up = || {
            let ledger = self.ledger.read();
            ledger.is_listed(ObjectKind::Pod) && ledger.watched_pod_version() >= version
        };
        while !has_caught_up() {
            sleep(CATCH_UP_STEP).await;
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
        let mut back_off = BackOff::new(RETRY, LONGEST_RETRY / 2);
        while let Some((object, error)) = failed.first() {
            let name = object.metadata().name.as_str();
            tracing::warn!(?kind, name, %error, others = failed.len() - 1, "could not fence an object; retrying");
            sleep(back_off.next_pause()).await;
            failed = self.fence_each(failed.into_iter().map(|(object, _)| object).collect()).await;
        }
    }

    async fn fence_listed(&self, kind: ObjectKind) -> Result<Vec<(Object, ClusterError)>, ClusterError> {
        let collection = match kind {
            ObjectKind::Pod => ApiPath::core(&["pods"])?.with_query(&[("fieldSelector", "spec.nodeName=")]),
            _ => ApiPath::reservations(&[])?,
        };
        let (mut pages, mut failed) = (Pages::new(self.api, kind, collection), Vec::new());
        loop {
            match pages.next().await {
                Ok(None) => return Ok(failed),
                // A fence removes recorded allocations, so none may be based on a list read after our term.
                Ok(_) if self.leadership.term().is_none() => {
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
            // A flawed pod is never committed, and the change that flawed it has already fenced any earlier commit.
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
        if !self.in_flight.may_await_a_write(object) {
            return Ok(());
        }
        let (cluster, agents) = (ClusterClient::new(Arc::new(self.api.clone())), self.ledger.read().hosting().agents);
        let Meta { name, resource_version, .. } = object.metadata();
        match object {
            Object::Pod(pod) => cluster.fence(pod, agents).await.map(drop),
            _ => cluster.fence_reservation(name, resource_version).await.map(drop),
        }
    }
}
