//! Whether a Reservation on the node can serve one more pod, and which of several does.

use std::cmp::Reverse;

use super::{
    choice::{ANY_DEVICE, Choices},
    reserved::Precedence,
    source::Source,
    state::Pool,
};
use crate::{
    allocate::{
        joint,
        refusal::{Cause, Overdraft, Refusal},
    },
    model::{ContainerRequest, Demand, DeviceKind, DeviceSet, Limit, PerKind, Policy},
};

impl Pool {
    /// The Reservations that the pod may consume. Without an affinity, only those with a kind of device that it wants.
    pub(super) fn matching_reservations(&self, request: &ContainerRequest) -> impl Iterator<Item = usize> {
        (0..self.reservations.len()).filter(move |&at| {
            let reserved = &self.reservations[at];
            let is_of_use = request.demands().any(|demand| !reserved.all.devices[demand.kind].is_empty());
            (is_of_use || request.reservation_use.needs_reservation())
                && request.reservation_use.may_consume(&reserved.reservation, &self.node)
        })
    }

    /// `choices`, within one Reservation and its limits.
    pub(super) fn choices_in_reservation<'a>(
        &'a self,
        at: usize,
        request: &'a ContainerRequest,
        mut allowed: PerKind<DeviceSet>,
    ) -> Result<Choices<'a>, Refusal> {
        let reserved = &self.reservations[at];
        let mut attempt = || {
            reserved.check_counts(request).map_err(|cause| Refusal::new(request.first_kind(), cause))?;
            for demand in request.demands() {
                let within = self.within_quantities(at, request, demand);
                allowed[demand.kind] &= within.map_err(|cause| Refusal::new(demand.kind, cause))?;
            }
            self.choices(Source::Reserved(at), request, allowed)
        };
        attempt().map_err(|refusal| refusal.in_reservation(&reserved.reservation.metadata.name))
    }

    /// The Reservation to use, of those that pass the filter.
    pub(super) fn best_reservation<'a>(&'a self, request: &'a ContainerRequest) -> Option<(Precedence, Choices<'a>)> {
        let serving = self.matching_reservations(request).filter_map(|at| {
            let choices = self.choices_in_reservation(at, request, ANY_DEVICE).ok()?;
            Some((self.reservations[at].precedence(request), choices))
        });
        serving.min_by_key(|(precedence, _)| Reverse(*precedence))
    }

    /// The devices on which the demand stays within the Reservation's quantities. They differ when cards differ in size.
    fn within_quantities(&self, at: usize, request: &ContainerRequest, demand: &Demand) -> Result<DeviceSet, Cause> {
        let (reserved, kind) = (&self.reservations[at], demand.kind);
        let limits = &reserved.reservation.limits;
        let is_restricted = reserved.reservation.policy == Policy::Restricted;
        let devices = self.inventory.devices(kind);
        let usable = if is_restricted { reserved.all.devices[kind] } else { self.inventory.healthy[kind] };
        let mut within = DeviceSet::ALL;
        for &Limit { dimension, resource, allocatable, set_aside, .. } in
            limits.amounts.iter().filter(|it| it.kind == kind)
        {
            let (total, used) = (reserved.all.total[kind][dimension], reserved.consumed.total[kind][dimension]);
            let capacity = (allocatable - set_aside).max(0);
            let left = match is_restricted {
                true if allocatable > 0 => (capacity - used).max(0),
                false if set_aside > 0 => {
                    self.offer(Source::Reserved(at))[kind].free[dimension] - set_aside.min((total - used).max(0))
                }
                _ => continue,
            };
            // Otherwise the devices' own remainders keep the sum in bounds, and this check only words the reason.
            let is_tighter_than_devices = !is_restricted || capacity < total;
            let count = if is_tighter_than_devices { self.most_granted(request, demand) } else { demand.count };
            let asked_on = |position: usize| demand.each.filled(&devices[position].total).times(count)[dimension];
            let Some(requested) = usable.iter().map(asked_on).min().filter(|&requested| requested > 0) else {
                continue;
            };
            if requested > left {
                let overdraft = Overdraft { resource, requested, used, capacity };
                return Err(if is_restricted { Cause::Overdraft(overdraft) } else { Cause::SetAside(resource) });
            }
            if is_tighter_than_devices {
                within &= usable.filter(|position| asked_on(position) <= left);
            }
        }
        Ok(within)
    }

    fn most_granted(&self, request: &ContainerRequest, demand: &Demand) -> u32 {
        match request.demand(DeviceKind::Gpu) {
            _ if demand.constraints.takes_all => (self.selected(demand) & self.inventory.healthy[demand.kind]).len(),
            Some(cards) if request.rules.joint.is_some() && demand.kind == DeviceKind::Rdma => {
                joint::most_nics(&self.inventory.topology, cards.count, demand.count)
            }
            _ => demand.count,
        }
    }
}
