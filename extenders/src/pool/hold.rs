//! A Reservation on its node: what it holds, what its consumers took, and whether it can serve one more.

use std::{
    cmp::Reverse,
    sync::{Arc, OnceLock},
};

use super::{Offer, Pool, Source, choice::Choices, usage::Usage};
use crate::{
    allocation::Grant,
    amounts::{Amounts, Dimension, WHOLE},
    inventory::Inventory,
    joint,
    kind::{DeviceKind, GPU_SHARED, PerKind},
    refusal::{Cause, Overdraft, Refusal},
    request::{Demand, Request},
    reservation::{Policy, Reservation},
    sets::DeviceSet,
};

#[derive(Clone)]
pub(crate) struct Hold {
    pub reservation: Arc<Reservation>,
    pub held: Usage,
    pub consumed: Usage,
    pub consumers: u32,
    /// Cards granted to consumers, counting a shared card once for each.
    shares: u32,
    pub offer: OnceLock<Offer>,
}

/// The greater of two holds is used first: the lowest order label, then the fullest.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Precedence {
    order: Option<Reverse<i64>>,
    percent_full: u32,
}

impl Precedence {
    pub fn rank(self) -> u32 {
        let above_unordered = i64::from(u32::MAX) - WHOLE - 1;
        self.order.map_or(self.percent_full, |Reverse(order)| u32::MAX - order.clamp(0, above_unordered) as u32)
    }
}

impl Hold {
    pub fn new(inventory: &Inventory, reservation: Arc<Reservation>) -> Self {
        let mut held = Usage::none(inventory);
        if let Ok(Some(grant)) = &reservation.grant {
            held.add(inventory, grant);
        }
        Self { reservation, held, consumed: Usage::none(inventory), consumers: 0, shares: 0, offer: OnceLock::new() }
    }

    pub fn consume(&mut self, inventory: &Inventory, grant: &Grant) {
        self.consumed.add(inventory, grant);
        self.consumers = self.consumers.saturating_add(1);
        self.shares = self.shares.saturating_add(grant.of_kind(DeviceKind::Gpu).count() as u32);
    }

    /// What it still keeps from others. Consumers' use is counted as theirs, so nothing counts twice.
    pub fn remainder(&self, kind: DeviceKind, position: usize) -> Amounts {
        self.held.amounts(kind, position).minus(&self.consumed.amounts(kind, position))
    }

    pub(super) fn precedence(&self, request: &Request) -> Precedence {
        let (mut sum, mut dimensions) = (0.0, 0.0);
        for demand in request.demands() {
            let after = self.consumed.total + demand.each.times(demand.count);
            for dimension in
                Dimension::of_kind(demand.kind).filter(|&it| demand.each[it] > 0 && self.held.total[it] > 0)
            {
                sum += (after[dimension] as f64 / self.held.total[dimension] as f64).min(1.0);
                dimensions += 1.0;
            }
        }
        let percent_full = (100.0 * sum / f64::max(dimensions, 1.0)) as u32;
        Precedence { order: self.reservation.order.map(Reverse), percent_full }
    }

    /// The limits on how many consumers there are, whatever their size.
    fn check_counts(&self, request: &Request) -> Result<(), Cause> {
        let reservation = &self.reservation;
        if reservation.allocate_once() && self.consumers > 0 {
            return Err(Cause::Consumed);
        }
        let shares = request.demand(DeviceKind::Gpu).filter(|cards| cards.names_shares).map_or(0, |cards| cards.count);
        let limits = &reservation.limits;
        for (resource, requested, used, capacity) in
            [("pods", 1, self.consumers, limits.pods), (GPU_SHARED, shares, self.shares, limits.shares)]
        {
            let (requested, used) = (i64::from(requested), i64::from(used));
            let capacity = capacity.filter(|_| reservation.policy == Policy::Restricted && requested > 0);
            if let Some(capacity) = capacity.filter(|&capacity| used + requested > capacity) {
                return Err(Cause::Overdraft(Overdraft { resource, requested, used, capacity }));
            }
        }
        Ok(())
    }
}

impl Pool {
    /// The holds that the pod may consume. Without an affinity, only those with a kind of device that it wants.
    pub(super) fn matching_holds(&self, request: &Request) -> impl Iterator<Item = usize> {
        (0..self.holds.len()).filter(move |&at| {
            let hold = &self.holds[at];
            let is_of_use = request.demands().any(|demand| !hold.held.devices[demand.kind].is_empty());
            (is_of_use || request.claim.needs_reservation()) && request.claim.may_consume(&hold.reservation, &self.node)
        })
    }

    /// Filter, for one hold.
    pub(super) fn choices_in_hold<'a>(
        &'a self,
        at: usize,
        request: &'a Request,
        mut allowed: PerKind<DeviceSet>,
    ) -> Result<Choices<'a>, Refusal> {
        let hold = &self.holds[at];
        let mut attempt = || {
            hold.check_counts(request).map_err(|cause| Refusal::new(request.first_kind(), cause))?;
            for demand in request.demands() {
                let within = self.within_quantities(at, request, demand);
                allowed[demand.kind] &= within.map_err(|cause| Refusal::new(demand.kind, cause))?;
            }
            self.choices(Source::Hold(at), request, allowed)
        };
        attempt().map_err(|refusal| refusal.in_reservation(&hold.reservation.metadata.name))
    }

    /// Nomination: the hold to use, of those that pass the filter.
    pub(super) fn nominate<'a>(&'a self, request: &'a Request) -> Option<(Precedence, Choices<'a>)> {
        let serving = self.matching_holds(request).filter_map(|at| {
            let choices = self.choices_in_hold(at, request, super::ANY_DEVICE).ok()?;
            Some((self.holds[at].precedence(request), choices))
        });
        serving.min_by_key(|(precedence, _)| Reverse(*precedence))
    }

    /// The devices on which the demand stays within the hold's quantities. They differ when cards differ in size.
    fn within_quantities(&self, at: usize, request: &Request, demand: &Demand) -> Result<DeviceSet, Cause> {
        let (hold, kind) = (&self.holds[at], demand.kind);
        let limits = &hold.reservation.limits;
        let is_restricted = hold.reservation.policy == Policy::Restricted;
        let devices = self.inventory.devices(kind);
        let usable = if is_restricted { hold.held.devices[kind] } else { self.inventory.healthy[kind] };
        let mut within = DeviceSet::ALL;
        for dimension in Dimension::of_kind(kind) {
            let (held, used, set_aside) =
                (hold.held.total[dimension], hold.consumed.total[dimension], limits.set_aside[dimension]);
            let capacity = (limits.allocatable[dimension] - set_aside).max(0);
            let left = match is_restricted {
                true if limits.allocatable[dimension] > 0 => (capacity - used).max(0),
                false if set_aside > 0 => {
                    self.offer(Source::Hold(at))[kind].free[dimension] - set_aside.min((held - used).max(0))
                }
                _ => continue,
            };
            // Otherwise the devices' own remainders keep the sum in bounds, and this check only words the reason.
            let is_tighter_than_devices = !is_restricted || capacity < held;
            let count = if is_tighter_than_devices { self.most_granted(request, demand) } else { demand.count };
            let asked_on = |position: usize| demand.each.filled(&devices[position].total).times(count)[dimension];
            let Some(requested) = usable.iter().map(asked_on).min().filter(|&requested| requested > 0) else {
                continue;
            };
            if requested > left {
                let overdraft = Overdraft { resource: dimension.resource(), requested, used, capacity };
                return Err(if is_restricted { Cause::Overdraft(overdraft) } else { Cause::SetAside(dimension) });
            }
            if is_tighter_than_devices {
                within &= usable.filter(|position| asked_on(position) <= left);
            }
        }
        Ok(within)
    }

    fn most_granted(&self, request: &Request, demand: &Demand) -> u32 {
        match request.demand(DeviceKind::Gpu) {
            _ if demand.takes_all() => (self.selected(demand) & self.inventory.healthy[demand.kind]).len(),
            Some(cards) if request.joint.is_some() && demand.kind == DeviceKind::Rdma => {
                joint::most_nics(&self.inventory.topology, cards.count, demand.count)
            }
            _ => demand.count,
        }
    }
}
