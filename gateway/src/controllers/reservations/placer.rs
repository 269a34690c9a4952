//! Finds a pending Reservation a node, and remembers those that fit nowhere.

use std::sync::Arc;

use extenders::{
    ledger::{Applicant, Hosting, Purpose},
    model::{Grant, RequestError, Reservation},
    objects::Text,
};
use foldhash::HashMap;

use crate::{
    cluster::SharedLedger,
    controllers::waiting::{LazySnapshot, Waiting},
    scheduling::{Claims, ReserveError},
};

pub struct Placer {
    pub waiting: Waiting<Text>,
    /// For each that names a node with no room: the node, and the ledger's count of openings then.
    pinned: HashMap<Text, (Text, u64)>,
    ledger: SharedLedger,
    claims: Arc<Claims>,
}

#[derive(Debug, thiserror::Error)]
pub enum Unplaced {
    #[error(transparent)]
    Invalid(#[from] RequestError),
    #[error("the template requests no GPU, NIC or other hosted device, and those are all that the gateway can hold")]
    NoDevice,
    #[error("no node has room for it")]
    NoRoom,
    #[error(transparent)]
    OnItsNode(ReserveError),
    /// Something changed meanwhile, so there is nothing to report yet.
    #[error("try again")]
    Raced,
}

impl Placer {
    pub fn new(ledger: SharedLedger, claims: Arc<Claims>) -> Self {
        Self { waiting: Waiting::new(ledger.clone(), Purpose::Placement), pinned: HashMap::default(), ledger, claims }
    }

    pub fn forget(&mut self, name: &Text) {
        self.waiting.list.remove(name);
        self.pinned.remove(name);
    }

    pub fn forget_all(&mut self) {
        self.waiting.clear();
        self.pinned.clear();
    }

    /// Those whose own node has gained room.
    pub fn pinned_with_news(&self) -> Vec<Text> {
        let ledger = self.ledger.read();
        self.pinned
            .iter()
            .filter(|(_, (node, at))| ledger.opened_at(node) > *at)
            .map(|(name, _)| name.clone())
            .collect()
    }

    /// Claims the devices. Unless the waitlist `is_offering` room, one that waits there is not tried again.
    pub fn place(
        &mut self,
        reservation: &Reservation,
        hosting: &Hosting,
        snapshot: &mut LazySnapshot,
        is_offering: bool,
    ) -> Result<(Text, Grant), Unplaced> {
        let name = &reservation.metadata.name;
        let applicant = Applicant::for_reservation(reservation, hosting).inspect_err(|_| self.forget(name))?;
        if applicant.pod.is_bound() || applicant.request.is_none() {
            self.forget(name);
        }
        let request = applicant.request.as_ref().ok_or(Unplaced::NoDevice)?;
        if applicant.pod.is_bound() {
            let (node, openings) = (applicant.pod.spec.node_name.clone(), self.ledger.read().openings());
            snapshot.discard();
            return match self.claims.reserve(&applicant, request, &node) {
                Ok(grant) => Ok((node, grant)),
                Err(ReserveError::NotReady(_)) => Err(Unplaced::Raced),
                Err(error) => {
                    self.pinned.insert(name.clone(), (node, openings));
                    Err(Unplaced::OnItsNode(error))
                }
            };
        }
        if !is_offering && self.waiting.list.has_unchanged(name, &applicant) {
            return Err(Unplaced::NoRoom);
        }
        let Some(node) = snapshot.get().best_place(&applicant) else {
            self.pinned.remove(name);
            self.waiting.list.insert(name.clone(), std::slice::from_ref(&applicant), snapshot.get().openings());
            return Err(Unplaced::NoRoom);
        };
        self.forget(name);
        snapshot.discard();
        match self.claims.reserve(&applicant, request, &node.name) {
            Ok(grant) => Ok((node.name, grant)),
            // Only the vendor's plugin serves that node.
            Err(error @ ReserveError::NoDevices(_)) => {
                self.waiting.list.insert(name.clone(), std::slice::from_ref(&applicant), snapshot.get().openings());
                Err(Unplaced::OnItsNode(error))
            }
            Err(_) => Err(Unplaced::Raced),
        }
    }
}
