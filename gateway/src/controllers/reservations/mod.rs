//! What koord-scheduler would do for Reservations: place them, keep their status, expire them and
//! clean them up.

use std::{sync::Arc, time::Instant};

use extenders::{
    agents::koordlet::{DEVICE_ALLOCATED, ReservationStatus, grant_annotations, read_reservation},
    ledger::{Applicant, Stage},
    model::{Grant, Phase, Reservation},
    objects::{Custom, Meta, Object, PodFacts, Text},
};
use foldhash::HashMap;
use gateway_config::Config;
use jiff::{SignedDuration, Timestamp};
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{next_round, writes::Writes};
use crate::{
    annotations::{TOUCHED, touch_value},
    cluster::{
        ClusterError, WRITE_LIFETIME,
        kubernetes::{Api, ApiPath, conditional_annotations},
    },
    gateway::{Gateway, Sight, Term},
};

const KEEP_FINISHED: SignedDuration = SignedDuration::from_hours(24);

struct Manager {
    gateway: Arc<Gateway>,
    api: Api,
    /// By UID: the version on which we sent a placement that may yet land, and when.
    doubts: Mutex<HashMap<Text, (Text, Instant)>>,
}

/// A pending Reservation that this gateway would place.
pub fn awaits_us(object: &Custom, config: &Config) -> bool {
    let reservation = read_reservation(object);
    object.unreadable.is_none() && is_ours(&reservation, config) && reservation.phase == Phase::Pending
}

fn is_ours(reservation: &Reservation, config: &Config) -> bool {
    let scheduler = &reservation.template.spec.scheduler_name;
    reservation.is_readable
        && (scheduler.is_empty() || config.reservations.scheduler_names.iter().any(|name| name == scheduler))
}

pub async fn manage(gateway: Arc<Gateway>, api: Api) {
    let manager = Manager { gateway, api, doubts: Mutex::default() };
    let mut writes = Writes::to("update a Reservation");
    loop {
        next_round(&manager.gateway).await;
        let roster = manager.gateway.roster();
        let mut ours: Vec<_> = manager
            .gateway
            .ledger
            .read()
            .reservations()
            .filter(|held| is_ours(held, &roster.config))
            .cloned()
            .collect();
        // The oldest pending one gets the first chance of any room.
        ours.sort_by_cached_key(|reservation| {
            (reservation.phase == Phase::Pending).then(|| reservation.metadata.creation_timestamp.clone())
        });
        let is_pending = |uid: &Text| ours.iter().any(|it| it.metadata.uid == *uid && it.phase == Phase::Pending);
        let ended: Vec<_> = manager.doubts.lock().extract_if(|uid, _| !is_pending(uid)).collect();
        ended.iter().for_each(|(uid, _)| manager.gateway.ledger.write().release(uid));
        writes.run(ours.iter().map(|it| (it.metadata.name.clone(), manager.reconcile(it))).collect()).await;
    }
}

impl Manager {
    async fn reconcile(&self, reservation: &Reservation) -> Result<(), ClusterError> {
        let Ok(term) = self.gateway.authority() else { return Ok(()) };
        let now = Timestamp::now();
        let is_node_gone =
            reservation.has_devices() && self.gateway.ledger.read().node(&reservation.node_name).is_none();
        let mut status = ReservationStatus::new(&reservation.status, now);
        if reservation.phase == Phase::Pending {
            self.release_claim(reservation).await?;
        }
        match reservation.phase {
            Phase::Succeeded | Phase::Failed => {
                let is_old = status.finished_at().is_some_and(|at| now.duration_since(at) > KEEP_FINISHED);
                return if is_old { self.delete(&reservation.metadata).await } else { Ok(()) };
            }
            _ if is_node_gone => status.expire("its node is gone"),
            _ if reservation.expires_at.is_some_and(|at| now >= at) => status.expire("its time is up"),
            Phase::Pending => return self.place(reservation, status, term).await,
            Phase::Available | Phase::Waiting => {
                status.account(&self.consumers(reservation), reservation.allocate_once)
            }
        }
        let has_ended = status.has_ended();
        let written = self.write_status(reservation, &reservation.metadata.resource_version, status).await;
        // Its devices are free by its own terms, whether or not its status can be made to say so.
        if has_ended && written.as_ref().is_err_and(|error| !error.is_stale()) {
            self.gateway.ledger.write().end_reservation(&reservation.metadata.name);
        }
        written
    }

    async fn place(
        &self,
        reservation: &Reservation,
        mut status: ReservationStatus,
        term: Term,
    ) -> Result<(), ClusterError> {
        let Meta { name, uid, resource_version, .. } = &reservation.metadata;
        let (node, grant) = match self.claim(reservation) {
            Ok(claimed) => claimed,
            Err(why) => {
                self.gateway.ledger.write().release(uid);
                status.refuse(&why);
                return self.write_status(reservation, resource_version, status).await;
            }
        };
        let annotations = grant_annotations(&grant).into_iter().filter(|(key, _)| *key == DEVICE_ALLOCATED);
        let annotations = annotations.map(|(key, value)| (key, Some(value))).collect();
        let patch = json!({"metadata": conditional_annotations(&reservation.metadata, &annotations)});
        let version = self.patch(&[name], &patch).await.inspect_err(|_| self.gateway.ledger.write().release(uid))?;
        // A version seen after our term ended may postdate our successor's fence.
        if self.gateway.term() != Some(term) {
            return Ok(());
        }
        status.schedule(&node, &reservation.template);
        self.doubts.lock().insert(uid.clone(), (version.clone(), Instant::now()));
        let written = self.write_status(reservation, &version, status).await;
        if written.is_err() {
            self.release_claim(reservation).await?;
        }
        written
    }

    /// Frees the devices of a placement that failed, once it is sure never to land.
    async fn release_claim(&self, pending: &Reservation) -> Result<(), ClusterError> {
        let Meta { name, uid, .. } = &pending.metadata;
        let Some((version, sent)) = self.doubts.lock().get(uid).cloned() else { return Ok(()) };
        let sent_on = Meta { resource_version: version, ..Meta::default() };
        if pending.metadata.version() <= sent_on.version() && sent.elapsed() < WRITE_LIFETIME + Sight::LIMIT {
            let fence = conditional_annotations(&sent_on, &vec![(TOUCHED, Some(touch_value()))]);
            self.patch(&[name], &json!({"metadata": fence})).await?;
        }
        self.doubts.lock().remove(uid);
        self.gateway.ledger.write().release(uid);
        Ok(())
    }

    /// Holds devices in the ledger until the Reservation's own status does.
    fn claim(&self, reservation: &Reservation) -> Result<(Text, Grant), String> {
        let mut ledger = self.gateway.ledger.write();
        self.gateway.authority_over(&ledger).map_err(|denial| denial.reason.clone())?;
        let applicant = Applicant::for_reservation(reservation, ledger.hosting()).map_err(|error| error.to_string())?;
        let request = applicant
            .request
            .clone()
            .ok_or("the template requests no GPU or NIC, and those are all that the gateway can hold")?;

        let pinned = Some(applicant.pod.spec.node_name.clone()).filter(|node| !node.is_empty());
        let node = pinned.or_else(|| ledger.best_node(&applicant).cloned()).ok_or("no node has room for it")?;
        ledger.node(&node).ok_or_else(|| format!("there is no node {node}"))?;
        // Unlike a pod's commit, this can wait, so it gives way to tentative placements.
        let fits = ledger.check(&applicant, [node.as_str()]).collect::<Result<(), _>>();
        match fits.and_then(|()| ledger.commit(&applicant, &node)) {
            Ok(Some(grant)) => Ok((node, grant)),
            Ok(None) => Err(format!("{node} has no Device object")),
            Err(rejection) => Err(format!("{node}: {}", rejection.describe(&request))),
        }
    }

    fn consumers(&self, reservation: &Reservation) -> Vec<Arc<PodFacts>> {
        let ledger = self.gateway.ledger.read();
        let consumes =
            |grant: &Grant| grant.reservation.as_ref().is_some_and(|used| used.uid == reservation.metadata.uid);
        let pods = ledger
            .pods_on(&reservation.node_name)
            .filter(|(_, stage, grant)| *stage == Stage::Bound && grant.is_some_and(consumes));
        pods.map(|(pod, ..)| pod.clone()).collect()
    }

    async fn write_status(
        &self,
        reservation: &Reservation,
        version: &str,
        status: ReservationStatus,
    ) -> Result<(), ClusterError> {
        let mut status = status.into_value();
        if status == reservation.status {
            return Ok(());
        }
        // A merge patch removes only what it sets to null.
        for key in ["currentOwners", "allocated"] {
            status[key] = status[key].take();
        }
        let patch = json!({"metadata": {"resourceVersion": version}, "status": status});
        self.patch(&[&reservation.metadata.name, "status"], &patch).await.map(drop)
    }

    /// Returns the new version.
    async fn patch(&self, path: &[&str], patch: &Value) -> Result<Text, ClusterError> {
        let written: Custom = self.api.merge(&ApiPath::reservations(path)?, patch).await?;
        let version = written.metadata.resource_version.clone();
        let mut ledger = self.gateway.ledger.write();
        // The watch may already have seen it deleted.
        if ledger.reservation(&written.metadata.name).is_some_and(|known| known.metadata.uid == written.metadata.uid) {
            ledger.apply(Object::Reservation(written));
        }
        Ok(version)
    }

    async fn delete(&self, metadata: &Meta) -> Result<(), ClusterError> {
        if metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let options = json!({"preconditions": {"uid": metadata.uid}});
        self.api.delete(&ApiPath::reservations(&[&metadata.name])?, &options).await.map(drop)
    }
}
