//! What koord-scheduler would do for Reservations: place them, keep their status, expire them and
//! clean them up.

mod status;

use std::sync::Arc;

use extenders::{
    allocation::{DEVICE_ALLOCATED, Grant},
    ledger::{Applicant, PodFacts, Stage},
    objects::{Custom, Meta, Object, Text},
    reservation::{Phase, Reservation},
};
use gateway_config::Config;
use jiff::{SignedDuration, Timestamp};
use serde_json::{Value, json};

use super::{next_round, write_all};
use crate::{
    cluster::{
        ClusterError,
        kubernetes::{Api, ApiPath, conditional_annotations},
    },
    gateway::{Gateway, Term},
};

const KEEP_FINISHED: SignedDuration = SignedDuration::from_hours(24);

struct Manager {
    gateway: Arc<Gateway>,
    api: Api,
}

/// A pending Reservation that this gateway would place.
pub fn awaits_us(object: &Custom, config: &Config) -> bool {
    let reservation = Reservation::parse(&object.metadata, &object.spec, &object.status);
    is_ours(&reservation, config) && reservation.phase == Phase::Pending
}

fn is_ours(reservation: &Reservation, config: &Config) -> bool {
    let scheduler = &reservation.template.spec.scheduler_name;
    scheduler.is_empty() || config.reservations.scheduler_names.iter().any(|name| name == scheduler)
}

pub async fn manage(gateway: Arc<Gateway>, api: Api) {
    let manager = Manager { gateway, api };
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
        write_all("update a Reservation", ours.iter().map(|reservation| manager.reconcile(reservation)).collect())
            .await;
    }
}

impl Manager {
    async fn reconcile(&self, reservation: &Reservation) -> Result<(), ClusterError> {
        let Ok(term) = self.gateway.authority() else { return Ok(()) };
        let now = Timestamp::now();
        let is_node_gone =
            reservation.holds_devices() && self.gateway.ledger.read().node(&reservation.node_name).is_none();
        let mut status = status::Status::from(&reservation.status, now);
        match reservation.phase {
            Phase::Succeeded | Phase::Failed => {
                let is_old = status.finished_at().is_some_and(|at| now.duration_since(at) > KEEP_FINISHED);
                return if is_old { self.delete(&reservation.metadata).await } else { Ok(()) };
            }
            _ if is_node_gone => status.expire("its node is gone"),
            _ if reservation.expires_at().is_some_and(|at| now >= at) => status.expire("its time is up"),
            Phase::Pending => return self.place(reservation, status, term).await,
            Phase::Available | Phase::Waiting => {
                status.account(&self.consumers(reservation), reservation.allocate_once())
            }
        }
        self.write_status(reservation, &reservation.metadata.resource_version, status).await
    }

    async fn place(
        &self,
        reservation: &Reservation,
        mut status: status::Status,
        term: Term,
    ) -> Result<(), ClusterError> {
        let mut version = reservation.metadata.resource_version.clone();
        match self.claim(reservation) {
            Ok((node, grant)) => {
                let annotations = grant
                    .annotations()
                    .into_iter()
                    .filter(|(key, _)| *key == DEVICE_ALLOCATED)
                    .map(|(key, value)| (key, Some(value)));
                let patch = json!({"metadata": conditional_annotations(&reservation.metadata, &annotations.collect())});
                version = self.patch(&[&reservation.metadata.name], &patch).await?;
                // A version seen after our term ended may postdate our successor's fence.
                if self.gateway.term() != Some(term) {
                    return Ok(());
                }
                status.schedule(&node, &reservation.template);
            }
            Err(why) => status.refuse(&why),
        }
        let is_refused = !status.is_scheduled();
        self.write_status(reservation, &version, status).await?;
        if is_refused {
            self.gateway.ledger.write().release(&reservation.metadata.uid);
        }
        Ok(())
    }

    /// Holds devices in the ledger until the Reservation's own status does. A repeat gets the same.
    fn claim(&self, reservation: &Reservation) -> Result<(Text, Grant), String> {
        let mut ledger = self.gateway.ledger.write();
        self.gateway.authority_over(&ledger).map_err(|denial| denial.reason.clone())?;
        let request = reservation.request(|name| ledger.hosting().hosts(name)).map_err(|error| error.to_string())?;
        let request =
            request.ok_or("the template requests no GPU or NIC, and those are all that the gateway can hold")?;
        let mut pod = reservation.template.clone();
        (pod.metadata.uid, pod.metadata.name) = (reservation.metadata.uid.clone(), reservation.metadata.name.clone());
        let applicant =
            Applicant { facts: Arc::new(PodFacts::of(&pod)), pod: Arc::new(pod), request: Some(request.clone()) };

        let claimed = ledger.claim_of(&applicant.facts.uid).map(|(node, ..)| Text::from(node));
        let pinned = Some(applicant.pod.spec.node_name.clone()).filter(|node| !node.is_empty());
        let node =
            claimed.or(pinned).or_else(|| ledger.best_node(&applicant).cloned()).ok_or("no node has room for it")?;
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
        status: status::Status,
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
