//! What koord-scheduler would do for Reservations: place them, keep their status, expire them and
//! clean them up.

mod status;

use std::sync::Arc;

use extenders::{
    allocation::{DEVICE_ALLOCATED, Grant},
    ledger::{Applicant, PodFacts, Stage},
    objects::{Custom, Object, Text},
    reservation::{Phase, Reservation},
};
use foldhash::HashMap;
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
    /// Each Reservation as stored, by UID; the ledger keeps only what allocation needs.
    stored: parking_lot::Mutex<HashMap<Text, Custom>>,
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
    let manager = Manager { gateway, api, stored: Default::default() };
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
        ours.sort_by_key(|reservation| reservation.metadata.creation_timestamp.clone());
        let uids: foldhash::HashSet<&Text> = ours.iter().map(|reservation| &reservation.metadata.uid).collect();
        manager.stored.lock().retain(|uid, _| uids.contains(uid));
        write_all("update a Reservation", ours.iter().map(|reservation| manager.reconcile(reservation)).collect())
            .await;
    }
}

impl Manager {
    async fn reconcile(&self, reservation: &Reservation) -> Result<(), ClusterError> {
        let Some(stored) = self.stored(reservation).await? else { return Ok(()) };
        let Ok(term) = self.gateway.authority() else { return Ok(()) };
        let now = Timestamp::now();
        let is_node_gone =
            reservation.holds_devices() && self.gateway.ledger.read().node(&reservation.node_name).is_none();
        let mut status = status::Status::from(&stored.status, now);
        match reservation.phase {
            Phase::Succeeded | Phase::Failed => {
                let is_old = status.finished_at().is_some_and(|at| now.duration_since(at) > KEEP_FINISHED);
                return if is_old { self.delete(&stored).await } else { Ok(()) };
            }
            _ if is_node_gone => status.expire("its node is gone"),
            _ if reservation.expires_at().is_some_and(|at| now >= at) => status.expire("its time is up"),
            Phase::Pending => return self.place(reservation, stored, status, term).await,
            Phase::Available | Phase::Waiting => {
                status.account(&self.consumers(reservation), reservation.allocate_once())
            }
        }
        self.write_status(&stored, status.into_value()).await
    }

    async fn place(
        &self,
        reservation: &Reservation,
        mut stored: Custom,
        mut status: status::Status,
        term: Term,
    ) -> Result<(), ClusterError> {
        match self.claim(reservation) {
            Ok((node, grant)) => {
                let annotations = grant
                    .annotations()
                    .into_iter()
                    .filter(|(key, _)| *key == DEVICE_ALLOCATED)
                    .map(|(key, value)| (key, Some(value)));
                let patch = json!({"metadata": conditional_annotations(&stored.metadata, &annotations.collect())});
                stored = self.api.merge(&ApiPath::reservations(&[&stored.metadata.name])?, &patch).await?;
                self.adopt(stored.clone());
                // A version seen after our term ended may postdate our successor's fence.
                if self.gateway.term() != Some(term) {
                    return Ok(());
                }
                status.schedule(&node, &reservation.template);
            }
            Err(why) => status.refuse(&why),
        }
        let is_refused = !status.is_scheduled();
        self.write_status(&stored, status.into_value()).await?;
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

    /// None if the stored object is no longer the one that the ledger has.
    async fn stored(&self, reservation: &Reservation) -> Result<Option<Custom>, ClusterError> {
        let metadata = &reservation.metadata;
        let is_current = |stored: &Custom| stored.metadata.resource_version == metadata.resource_version;
        if let Some(stored) = self.stored.lock().get(&metadata.uid).filter(|stored| is_current(stored)) {
            return Ok(Some(stored.clone()));
        }
        let stored: Custom = self.api.get(&ApiPath::reservations(&[&metadata.name])?).await?;
        self.stored.lock().insert(metadata.uid.clone(), stored.clone());
        Ok(Some(stored).filter(is_current))
    }

    async fn write_status(&self, stored: &Custom, mut status: Value) -> Result<(), ClusterError> {
        if status == stored.status {
            return Ok(());
        }
        // A merge patch leaves out nothing that it does not set to null.
        for key in ["currentOwners", "allocated"] {
            status[key] = status[key].take();
        }
        let patch = json!({"metadata": {"resourceVersion": stored.metadata.resource_version}, "status": status});
        self.adopt(self.api.merge(&ApiPath::reservations(&[&stored.metadata.name, "status"])?, &patch).await?);
        Ok(())
    }

    fn adopt(&self, written: Custom) {
        self.stored.lock().insert(written.metadata.uid.clone(), written.clone());
        let mut ledger = self.gateway.ledger.write();
        // The watch may already have seen it deleted.
        if ledger.reservations().any(|known| known.metadata.uid == written.metadata.uid) {
            ledger.apply(Object::Reservation(written));
        }
    }

    async fn delete(&self, stored: &Custom) -> Result<(), ClusterError> {
        if stored.metadata.deletion_timestamp.is_some() {
            return Ok(());
        }
        let options = json!({"preconditions": {"uid": stored.metadata.uid}});
        self.api.delete(&ApiPath::reservations(&[&stored.metadata.name])?, &options).await.map(drop)
    }
}
