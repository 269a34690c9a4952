//! What a pool is made of.

use std::sync::{Arc, OnceLock};

use super::{reserved::Reserved, usage::Usage};
use crate::{
    model::{Amounts, DeviceSet, Grant, Inventory, Offer, Partitioning, PerKind, Reservation, Room},
    objects::Node,
};

#[derive(Clone)]
pub struct Pool {
    pub(super) summary: OnceLock<Summary>,
    pub(super) borrowed: OnceLock<Box<Offer>>,
    pub(super) inventory: Arc<Inventory>,
    pub(super) node: Arc<Node>,
    pub(super) partitioning: Partitioning,
    /// By every pod, consumers of Reservations included.
    pub(super) used: Usage,
    /// In order of name.
    pub(super) reservations: Vec<Reserved>,
}

/// All that a plain request needs to know, so that filtering and scoring follow no pointer.
#[derive(Clone)]
pub(super) struct Summary {
    pub(super) unreserved: Offer,
    /// A Reservation that we cannot read closes the node.
    pub(super) is_closed: bool,
    pub(super) honors_partitions: bool,
    /// Too little room can only mean that pods fill the node: nothing is reserved or locked.
    pub(super) is_simple: bool,
    pub(super) kinds: PerKind<KindSummary>,
}

#[derive(Clone, Copy)]
pub(super) struct KindSummary {
    pub(super) capacity: Amounts,
    /// What every healthy device can take when idle.
    pub(super) smallest: Room,
    pub(super) healthy: DeviceSet,
    /// Where minors have no gaps, the first.
    pub(super) first_minor: Option<u32>,
}

impl Pool {
    /// Reservations that have no devices at present are left out.
    pub fn new(
        inventory: Arc<Inventory>,
        node: Arc<Node>,
        partitioning: Partitioning,
        reservations: &[Arc<Reservation>],
    ) -> Self {
        let active = reservations.iter().filter(|reservation| reservation.has_devices());
        let mut reservations: Vec<_> =
            active.map(|reservation| Reserved::new(&inventory, reservation.clone())).collect();
        reservations.sort_by(|a, b| a.reservation.metadata.name.cmp(&b.reservation.metadata.name));
        Self {
            summary: OnceLock::new(),
            borrowed: OnceLock::new(),
            partitioning,
            used: Usage::none(&inventory),
            reservations,
            inventory,
            node,
        }
    }

    /// Counts a pod's devices as used, even beyond capacity.
    pub fn charge(&mut self, grant: &Grant) {
        self.charge_devices(grant);
        if let Some(at) = self.reservation_of(grant) {
            self.reservations[at].consumers = self.reservations[at].consumers.saturating_add(1);
        }
    }

    /// The same for part of a pod's grant, which makes it no consumer yet.
    pub(super) fn charge_devices(&mut self, grant: &Grant) {
        self.used.add(&self.inventory, grant);
        if let Some(at) = self.reservation_of(grant) {
            self.reservations[at].consume(&self.inventory, grant);
        }
        self.summary.take();
        self.borrowed.take();
        self.reservations.iter_mut().for_each(|reserved| drop(reserved.offer.take()));
    }

    pub fn inventory(&self) -> &Arc<Inventory> {
        &self.inventory
    }

    pub(super) fn reservation_of(&self, grant: &Grant) -> Option<usize> {
        let consumed = grant.reservation.as_ref()?;
        // Manifests that never met an API server may have no UIDs.
        self.reservations.iter().map(|reserved| &reserved.reservation.metadata).position(|reservation| {
            reservation.uid == consumed.uid && (!consumed.uid.is_empty() || reservation.name == consumed.name)
        })
    }
}
