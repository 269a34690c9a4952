//! Carries out what was decided for a Reservation.

use std::{sync::Arc, time::Instant};

use extenders::{
    agents::koordlet::reservation_record,
    ledger::Change,
    model::{Grant, Phase, Reservation},
    objects::{Meta, Text},
};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::Value;

use crate::{
    cluster::{ClusterClient, ClusterError, Freshness, SharedLedger, WRITE_LIFETIME},
    leader::{Leadership, Term},
    scheduling::Claims,
};

pub enum Update {
    Delete,
    /// Make sure that an earlier placement cannot land.
    RetractPlacement,
    Status(Value),
    /// The status says that it has ended.
    End(Value),
    /// The devices are claimed already.
    Place {
        grant: Grant,
        status: Value,
        term: Term,
    },
}

pub struct ReservationWriter {
    pub ledger: SharedLedger,
    pub claims: Arc<Claims>,
    cluster: ClusterClient,
    leadership: Leadership,
    /// By name.
    unconfirmed: Mutex<HashMap<Text, SentPlacement>>,
}

/// A status that may yet land, so its devices stay claimed.
#[derive(Clone)]
struct SentPlacement {
    /// The UID, and the version that the write was conditional on.
    sent_on: Meta,
    at: Instant,
}

impl ReservationWriter {
    pub fn new(ledger: SharedLedger, claims: Arc<Claims>, cluster: ClusterClient, leadership: Leadership) -> Self {
        Self { ledger, claims, cluster, leadership, unconfirmed: Mutex::default() }
    }

    pub(super) fn unconfirmed_names(&self) -> Vec<Text> {
        self.unconfirmed.lock().keys().cloned().collect()
    }

    /// Whether a placement may still land. Once the Reservation is placed or gone, this ends the claim.
    pub(super) fn is_unconfirmed(&self, name: &str, reservation: Option<&Reservation>) -> bool {
        let Some(uid) = self.unconfirmed.lock().get(name).map(|sent| sent.sent_on.uid.clone()) else { return false };
        let is_pending = reservation.is_some_and(|it| it.metadata.uid == uid && it.phase == Phase::Pending);
        if !is_pending {
            self.unconfirmed.lock().remove(name);
            self.claims.release(&uid);
        }
        is_pending
    }

    pub(super) async fn write(&self, reservation: Arc<Reservation>, update: Update) -> Result<(), ClusterError> {
        let metadata = &reservation.metadata;
        match update {
            Update::Delete => self.cluster.delete_reservation(metadata).await,
            Update::RetractPlacement => self.retract(metadata).await,
            Update::Status(status) => self.write_status(metadata, status).await,
            Update::End(status) => {
                let written = self.write_status(metadata, status).await;
                // Its devices are free by its own terms, whether or not its status can be made to say so.
                if written.as_ref().is_err_and(|error| !error.is_stale()) {
                    self.claims.end_reservation(&metadata.name);
                }
                written
            }
            Update::Place { grant, status, term } => self.place(metadata, &grant, status, term).await,
        }
    }

    async fn place(&self, metadata: &Meta, grant: &Grant, status: Value, term: Term) -> Result<(), ClusterError> {
        let Meta { name, uid, resource_version, .. } = metadata;
        let record = reservation_record(grant).into_iter().map(|(key, value)| (key, Some(value))).collect();
        let annotated = self.cluster.annotate_reservation(name, resource_version, &record).await;
        let annotated = annotated.inspect_err(|_| self.claims.release(uid))?;
        let sent_on = annotated.metadata.clone();
        self.ledger.refresh_reservation(annotated);
        // A version seen after our term ended may postdate our successor's fence.
        if self.leadership.term() != Some(term) {
            self.claims.release(uid);
            return Ok(());
        }
        self.unconfirmed.lock().insert(name.clone(), SentPlacement { sent_on: sent_on.clone(), at: Instant::now() });
        let written = self.write_status(&sent_on, status).await;
        if written.is_err() {
            self.retract(metadata).await?;
        }
        written
    }

    /// Frees the devices of a placement that failed, once it is sure never to land.
    async fn retract(&self, seen: &Meta) -> Result<(), ClusterError> {
        let Some(SentPlacement { sent_on, at }) = self.unconfirmed.lock().get(&seen.name).cloned() else {
            return Ok(());
        };
        if seen.version() <= sent_on.version() && at.elapsed() < WRITE_LIFETIME + Freshness::LIMIT {
            self.ledger
                .refresh_reservation(self.cluster.fence_reservation(&seen.name, &sent_on.resource_version).await?);
        }
        self.unconfirmed.lock().remove(&seen.name);
        self.claims.release(&seen.uid);
        self.ledger.announce(&Change::Reservation(seen.name.clone()));
        Ok(())
    }

    async fn write_status(&self, metadata: &Meta, mut status: Value) -> Result<(), ClusterError> {
        // A merge patch removes only what it sets to null.
        for key in ["currentOwners", "allocated"] {
            status[key] = status[key].take();
        }
        let written = self.cluster.patch_reservation_status(&metadata.name, &metadata.resource_version, status).await?;
        self.ledger.refresh_reservation(written);
        Ok(())
    }
}
