//! One node's devices with what is in use and held on them.
//!
//! Charging only adds up. What a pod could get is worked out on the first question after a change, and kept.

mod choice;
mod hold;
mod offer;
mod report;
mod room;
mod usage;

use std::{
    fmt,
    sync::{Arc, OnceLock},
};

use choice::Choices;
pub(crate) use choice::Preference;
use hold::Hold;
pub(crate) use offer::{Offer, Source};
pub use report::{DeviceReport, HeldDevice, PoolReport, ReservationReport};
pub(crate) use room::Room;
use usage::Usage;

use crate::{
    allocation::Grant,
    amounts::Amounts,
    inventory::{Inventory, Partitioning},
    kind::{DeviceKind, PerKind},
    objects::Node,
    refusal::{Cause, Refusal},
    request::{Demand, ISOLATION_PROVIDER, Request},
    reservation::{Claim, Policy, Reservation},
    sets::DeviceSet,
    strategy::{Ranking, Strategies},
};

const ANY_DEVICE: PerKind<DeviceSet> = PerKind::splat(DeviceSet::ALL);

#[derive(Clone)]
pub struct Pool {
    summary: OnceLock<Summary>,
    borrowed: OnceLock<Box<Offer>>,
    inventory: Arc<Inventory>,
    node: Arc<Node>,
    partitioning: Partitioning,
    /// By every pod, consumers of holds included.
    used: Usage,
    /// In order of name.
    holds: Vec<Hold>,
}

/// All that a plain request needs to know, so that filtering and scoring follow no pointer.
#[derive(Clone)]
struct Summary {
    unreserved: Offer,
    /// A hold that we cannot read closes the node.
    is_closed: bool,
    honors_partitions: bool,
    /// Too little room can only mean that pods fill the node: nothing is held or locked.
    is_simple: bool,
    kinds: PerKind<KindSummary>,
}

#[derive(Clone, Copy)]
struct KindSummary {
    capacity: Amounts,
    /// What every healthy device can take when idle.
    smallest: Room,
    healthy: DeviceSet,
    /// Where minors have no gaps, the first.
    first_minor: Option<u32>,
}

impl Pool {
    /// Reservations that hold nothing at present are left out.
    pub fn new(inventory: Arc<Inventory>, node: Arc<Node>, holds: &[Arc<Reservation>]) -> Self {
        let active = holds.iter().filter(|reservation| reservation.holds_devices());
        let mut holds: Vec<_> = active.map(|reservation| Hold::new(&inventory, reservation.clone())).collect();
        holds.sort_by(|a, b| a.reservation.metadata.name.cmp(&b.reservation.metadata.name));
        Self {
            summary: OnceLock::new(),
            borrowed: OnceLock::new(),
            partitioning: inventory.partitioning(&node),
            used: Usage::none(&inventory),
            holds,
            inventory,
            node,
        }
    }

    /// Counts a pod's devices as used, even beyond capacity.
    pub fn charge(&mut self, grant: &Grant) {
        self.used.add(&self.inventory, grant);
        if let Some(at) = self.hold_of(grant) {
            self.holds[at].consume(&self.inventory, grant);
        }
        self.summary.take();
        self.borrowed.take();
        self.holds.iter_mut().for_each(|hold| drop(hold.offer.take()));
    }

    /// Filter. Succeeds exactly when `allocate` does.
    #[inline]
    pub fn fits(&self, request: &Request) -> Result<(), Refusal> {
        let summary = self.summary();
        if !request.is_plain || summary.is_closed {
            return self.fits_in_full(request);
        }
        for demand in request.demands() {
            if summary.honors_partitions && demand.kind == DeviceKind::Gpu && !demand.is_share() {
                return self.fits_in_full(request);
            }
            let fitting = summary.unreserved[demand.kind].count_with_room_for(demand);
            if fitting < demand.count {
                return summary.plainly_full(request, demand, fitting).map_or_else(|| self.fits_in_full(request), Err);
            }
        }
        Ok(())
    }

    /// Chooses all the request's devices together, inside a Reservation where one can serve it.
    pub fn allocate(&self, request: &Request, ranking: &impl Ranking) -> Result<Grant, Refusal> {
        self.check_node(request)?;
        let reserved = self.nominate(request).map(|(_, choices)| choices);
        let choices = reserved.map_or_else(|| self.choices_outside_holds(request, ANY_DEVICE), Ok);
        let choices = choices.map_err(|refusal| self.explain(request, refusal))?;
        choices.grant(ranking).ok_or_else(|| Refusal::new(request.first_kind(), Cause::NoFreePartition))
    }

    /// Whether an earlier choice for the request is still valid here.
    pub fn admits(&self, request: &Request, grant: &Grant) -> bool {
        let positions = PerKind::from_fn(|kind| {
            grant.minors(kind).filter_map(|minor| self.inventory.position(kind, minor)).collect::<DeviceSet>()
        });
        let distinct: u32 = DeviceKind::ALL.into_iter().map(|kind| positions[kind].len()).sum();
        let choices = if grant.reservation.is_some() {
            let hold = self.matching_holds(request).find(|&at| Some(at) == self.hold_of(grant));
            hold.and_then(|at| self.choices_in_hold(at, request, positions).ok())
        } else {
            self.choices_outside_holds(request, positions).ok()
        };
        distinct as usize == grant.devices.len()
            && self.check_node(request).is_ok()
            && choices.is_some_and(|choices| choices.include(grant, positions, &Strategies::default()))
    }

    /// Some when a Reservation would serve the pod here. Higher is better: by order label, then the fullest.
    pub fn reservation_rank(&self, request: &Request) -> Option<u32> {
        if self.holds.is_empty() {
            return None;
        }
        self.check_node(request).ok()?;
        self.nominate(request).map(|(precedence, _)| precedence.rank())
    }

    pub fn inventory(&self) -> &Arc<Inventory> {
        &self.inventory
    }

    /// The sum over the healthy devices of a kind.
    pub fn capacity(&self, kind: DeviceKind) -> Amounts {
        self.summary().kinds[kind].capacity
    }

    /// The part of that sum that is neither used nor held.
    pub fn unreserved(&self, kind: DeviceKind) -> Amounts {
        self.summary().unreserved[kind].free
    }

    /// The total and the unreserved amounts of each device that can be given out, in order of minor.
    pub fn free_devices(&self, kind: DeviceKind) -> impl Iterator<Item = (&Amounts, Amounts)> {
        let open = self.inventory.healthy[kind] - self.summary().unreserved[kind].locked;
        open.iter().map(move |at| (&self.inventory.devices(kind)[at].total, self.free(Source::Unreserved, kind, at)))
    }

    #[inline]
    fn summary(&self) -> &Summary {
        self.summary.get_or_init(|| Summary::of(self))
    }

    fn hold_of(&self, grant: &Grant) -> Option<usize> {
        let consumed = grant.reservation.as_ref()?;
        // Manifests that never met an API server may have no UIDs.
        self.holds.iter().map(|hold| &hold.reservation.metadata).position(|reservation| {
            reservation.uid == consumed.uid && (!consumed.uid.is_empty() || reservation.name == consumed.name)
        })
    }

    fn fits_in_full(&self, request: &Request) -> Result<(), Refusal> {
        self.check_node(request)?;
        self.has_room(request).map_err(|refusal| self.explain(request, refusal))
    }

    /// `fits` without the work of explaining.
    pub(crate) fn can_take(&self, request: &Request) -> bool {
        self.check_node(request).is_ok() && self.has_room(request).is_ok()
    }

    /// The refusal is the one from outside the holds.
    fn has_room(&self, request: &Request) -> Result<(), Refusal> {
        let Err(refusal) = self.choices_outside_holds(request, ANY_DEVICE) else { return Ok(()) };
        let mut holds = self.matching_holds(request);
        if holds.any(|at| self.choices_in_hold(at, request, ANY_DEVICE).is_ok()) { Ok(()) } else { Err(refusal) }
    }

    /// The rules that no choice of devices can satisfy.
    fn check_node(&self, request: &Request) -> Result<(), Refusal> {
        let refusal = |cause| Refusal::new(request.first_kind(), cause);
        let mut reservations = self.holds.iter().map(|hold| &hold.reservation);
        if let Some(unreadable) = reservations.clone().find(|reservation| reservation.grant.is_err()) {
            return Err(refusal(Cause::UnreadableHold).in_reservation(&unreadable.metadata.name).for_good());
        }
        if request.isolation.as_deref().is_some_and(|it| self.node.metadata.label(ISOLATION_PROVIDER) != Some(it)) {
            return Err(refusal(Cause::Isolation).for_good());
        }
        let Claim::Hold(policy) = request.claim else { return Ok(()) };
        match reservations.find(|other| (other.policy == Policy::Default) != (policy == Policy::Default)) {
            Some(other) => Err(refusal(Cause::PolicyConflict).in_reservation(&other.metadata.name).for_good()),
            None => Ok(()),
        }
    }

    fn choices_outside_holds<'a>(
        &'a self,
        request: &'a Request,
        allowed: PerKind<DeviceSet>,
    ) -> Result<Choices<'a>, Refusal> {
        match &request.claim {
            claim if claim.needs_reservation() => Err(Refusal::new(request.first_kind(), Cause::NoReservation)),
            Claim::Borrower => self.choices(Source::Borrowed, request, allowed),
            _ => self.choices(Source::Unreserved, request, allowed),
        }
    }

    /// The most useful reason for a request that fits nowhere here, given the one from outside the holds.
    fn explain(&self, request: &Request, outside: Refusal) -> Refusal {
        let in_holds =
            self.matching_holds(request).filter_map(|at| self.choices_in_hold(at, request, ANY_DEVICE).err());
        let in_hold = in_holds.min_by_key(|refusal| std::cmp::Reverse(refusal.closeness()));
        if request.claim.needs_reservation() && in_hold.as_ref().is_none_or(Refusal::is_unresolvable) {
            return in_hold.unwrap_or(outside).for_good();
        }
        if let Err(refusal) = self.choices(Source::Empty, request, ANY_DEVICE) {
            return refusal.for_good();
        }
        let is_held = || !self.holds.is_empty() && self.choices(Source::Borrowed, request, ANY_DEVICE).is_ok();
        let in_hold = in_hold.filter(|refusal| !refusal.is_unresolvable());
        in_hold.unwrap_or_else(|| if is_held() { outside.because_of_holds() } else { outside })
    }

    /// The devices that the demand could use if no hold and no other device mattered.
    pub(crate) fn usable_devices(&self, demand: &Demand) -> DeviceSet {
        self.eligible(Source::Borrowed, demand, DeviceSet::ALL).unwrap_or_default()
    }

    pub(crate) fn unused(&self, kind: DeviceKind, position: usize) -> Amounts {
        self.free(Source::Borrowed, kind, position)
    }

    /// Sets of devices that rules or holds may confine the demand to.
    pub(crate) fn groups(&self, demand: &Demand) -> Vec<DeviceSet> {
        let mut groups: Vec<_> = self.holds.iter().map(|hold| hold.held.devices[demand.kind]).collect();
        if demand.kind == DeviceKind::Gpu {
            groups.extend(self.inventory.topology.tree.iter().map(|branch| branch.cards));
            let table = self.inventory.partition_table(self.partitioning);
            groups.extend(table.iter().flat_map(|table| table.of_size(demand.count)).map(|partition| partition.cards));
        }
        groups
    }
}

impl Summary {
    fn of(pool: &Pool) -> Self {
        let inventory = &pool.inventory;
        let unreserved = pool.build_offer(Source::Unreserved);
        let kinds = PerKind::from_fn(|kind| {
            let (devices, healthy) = (inventory.devices(kind), inventory.healthy[kind]);
            let idle = &pool.offer(Source::Empty)[kind];
            let minors = devices.first().zip(devices.last()).map(|(first, last)| (first.minor, last.minor));
            KindSummary {
                capacity: idle.free,
                smallest: healthy.iter().map(|at| idle.rooms[at]).reduce(Room::common).unwrap_or_default(),
                healthy,
                first_minor: minors.filter(|(first, last)| (last - first) as usize + 1 == devices.len()).map(|it| it.0),
            }
        });
        Self {
            is_closed: pool.holds.iter().any(|hold| hold.reservation.grant.is_err()),
            honors_partitions: pool.partitioning.is_honored,
            is_simple: pool.holds.is_empty() && DeviceKind::ALL.iter().all(|&kind| unreserved[kind].locked.is_empty()),
            unreserved,
            kinds,
        }
    }

    /// The refusal for a plain demand, where it is clear that the request would fit on the empty node.
    fn plainly_full(&self, request: &Request, demand: &Demand, fitting: u32) -> Option<Refusal> {
        let fits_when_empty = |demand: &Demand| {
            let KindSummary { healthy, smallest, .. } = &self.kinds[demand.kind];
            healthy.len() >= demand.count && smallest.covers(demand.need)
        };
        let KindSummary { healthy, first_minor, .. } = self.kinds[demand.kind];
        let first_minor = first_minor.filter(|_| self.is_simple && request.demands().all(fits_when_empty))?;
        let shortage = self.unreserved[demand.kind].shortage(demand, healthy, fitting);
        Some(Refusal::new(demand.kind, Cause::Full(shortage.on(first_minor + shortage.minor))))
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report().fmt(f)
    }
}
