//! Filter and allocation for devices that are chosen together.

use super::{
    choice::{ANY_DEVICE, Choices},
    source::Source,
    state::Pool,
};
use crate::{
    allocate::{
        ranking::Ranking,
        refusal::{Cause, Refusal},
    },
    model::{ContainerRequest, Demand, DeviceKind, DeviceSet, Grant, PerKind, Policy, ReservationUse, Strategy},
};

impl Pool {
    /// Filter. Succeeds exactly when `allocate_one` does.
    #[inline]
    pub(super) fn fits_one(&self, request: &ContainerRequest) -> Result<(), Refusal> {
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
    pub(super) fn allocate_one(&self, request: &ContainerRequest, ranking: &impl Ranking) -> Result<Grant, Refusal> {
        self.check_node(request)?;
        let reserved = self.best_reservation(request).map(|(_, choices)| choices);
        let choices = reserved.map_or_else(|| self.choices_outside_reservations(request, ANY_DEVICE), Ok);
        let choices = choices.map_err(|refusal| self.explain(request, refusal))?;
        choices.grant(ranking).ok_or_else(|| Refusal::new(request.first_kind(), Cause::NoFreePartition))
    }

    /// Whether an earlier choice for the request is still valid here.
    pub(super) fn admits_one(&self, request: &ContainerRequest, grant: &Grant) -> bool {
        let positions = PerKind::from_fn(|kind| {
            grant.of_kind(kind).filter_map(|granted| self.inventory.position(granted)).collect::<DeviceSet>()
        });
        let distinct: u32 = DeviceKind::ALL.into_iter().map(|kind| positions[kind].len()).sum();
        let choices = if grant.reservation.is_some() {
            let reserved = self.matching_reservations(request).find(|&at| Some(at) == self.reservation_of(grant));
            reserved.and_then(|at| self.choices_in_reservation(at, request, positions).ok())
        } else {
            self.choices_outside_reservations(request, positions).ok()
        };
        distinct as usize == grant.devices.len()
            && self.check_node(request).is_ok()
            && choices.is_some_and(|choices| choices.include(grant, positions, &Strategy::default()))
    }

    pub(super) fn reservation_rank_of_one(&self, request: &ContainerRequest) -> Option<u32> {
        self.check_node(request).ok()?;
        self.best_reservation(request).map(|(precedence, _)| precedence.rank())
    }

    fn fits_in_full(&self, request: &ContainerRequest) -> Result<(), Refusal> {
        self.check_node(request)?;
        self.has_room(request).map_err(|refusal| self.explain(request, refusal))
    }

    /// `fits_one` without the work of explaining.
    pub(super) fn can_take_one(&self, request: &ContainerRequest) -> bool {
        self.check_node(request).is_ok() && self.has_room(request).is_ok()
    }

    /// The refusal is the one from outside the Reservations.
    fn has_room(&self, request: &ContainerRequest) -> Result<(), Refusal> {
        let Err(refusal) = self.choices_outside_reservations(request, ANY_DEVICE) else { return Ok(()) };
        let mut reservations = self.matching_reservations(request);
        if reservations.any(|at| self.choices_in_reservation(at, request, ANY_DEVICE).is_ok()) {
            Ok(())
        } else {
            Err(refusal)
        }
    }

    /// The rules that no choice of devices can satisfy.
    fn check_node(&self, request: &ContainerRequest) -> Result<(), Refusal> {
        let refusal = |cause| Refusal::new(request.first_kind(), cause);
        let mut reservations = self.reservations.iter().map(|reserved| &reserved.reservation);
        if let Some(unreadable) = reservations.clone().find(|reservation| reservation.grant.is_err()) {
            return Err(refusal(Cause::UnreadableReservation(unreadable.grant_key))
                .in_reservation(&unreadable.metadata.name)
                .for_good());
        }
        if request.rules.isolation.as_ref().is_some_and(|(key, value)| self.node.metadata.label(key) != Some(value)) {
            return Err(refusal(Cause::Isolation).for_good());
        }
        let ReservationUse::Placing(policy) = request.reservation_use else { return Ok(()) };
        match reservations.find(|other| (other.policy == Policy::Default) != (policy == Policy::Default)) {
            Some(other) => Err(refusal(Cause::PolicyConflict).in_reservation(&other.metadata.name).for_good()),
            None => Ok(()),
        }
    }

    pub(super) fn choices_outside_reservations<'a>(
        &'a self,
        request: &'a ContainerRequest,
        allowed: PerKind<DeviceSet>,
    ) -> Result<Choices<'a>, Refusal> {
        match &request.reservation_use {
            wish if wish.needs_reservation() => Err(Refusal::new(request.first_kind(), Cause::NoReservation)),
            ReservationUse::Borrower => self.choices(Source::Borrowed, request, allowed),
            _ => self.choices(Source::Unreserved, request, allowed),
        }
    }

    /// The most useful reason for a request that fits nowhere here, given the one from outside the Reservations.
    fn explain(&self, request: &ContainerRequest, outside: Refusal) -> Refusal {
        let in_reservations = self
            .matching_reservations(request)
            .filter_map(|at| self.choices_in_reservation(at, request, ANY_DEVICE).err());
        let in_reservation = in_reservations.min_by_key(|refusal| std::cmp::Reverse(refusal.closeness()));
        if request.reservation_use.needs_reservation() && in_reservation.as_ref().is_none_or(Refusal::is_unresolvable) {
            return in_reservation.unwrap_or(outside).for_good();
        }
        if let Err(refusal) = self.choices(Source::Empty, request, ANY_DEVICE) {
            return refusal.for_good();
        }
        let is_reserved =
            || !self.reservations.is_empty() && self.choices(Source::Borrowed, request, ANY_DEVICE).is_ok();
        let in_reservation = in_reservation.filter(|refusal| !refusal.is_unresolvable());
        in_reservation.unwrap_or_else(|| if is_reserved() { outside.because_of_reservations() } else { outside })
    }

    /// The devices that the demand could use if no Reservation and no other device mattered.
    pub(crate) fn usable_devices(&self, demand: &Demand) -> DeviceSet {
        self.eligible(Source::Borrowed, demand, DeviceSet::ALL).unwrap_or_default()
    }

    /// Sets of devices that rules or Reservations may confine the demand to.
    pub(crate) fn groups(&self, demand: &Demand) -> Vec<DeviceSet> {
        let mut groups: Vec<_> = self.reservations.iter().map(|reserved| reserved.all.devices[demand.kind]).collect();
        if demand.kind == DeviceKind::Gpu {
            groups.extend(self.inventory.topology.tree.iter().map(|branch| branch.cards));
            let table = self.inventory.partition_table(self.partitioning);
            groups.extend(table.iter().flat_map(|table| table.of_size(demand.count)).map(|partition| partition.cards));
        }
        groups
    }
}
