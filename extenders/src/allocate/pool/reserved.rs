//! A Reservation on its node: the devices that it has, and what its consumers took of them.

use std::{
    cmp::Reverse,
    sync::{Arc, OnceLock},
};

use super::usage::Usage;
use crate::{
    allocate::refusal::{Cause, Overdraft},
    model::{Amounts, ContainerRequest, DeviceKind, Grant, Inventory, Offer, Policy, Reservation, WHOLE},
};

#[derive(Clone)]
pub(crate) struct Reserved {
    pub reservation: Arc<Reservation>,
    pub all: Usage,
    pub consumed: Usage,
    pub consumers: u32,
    /// Cards granted to consumers, counting a shared card once for each.
    shares: u32,
    pub offer: OnceLock<Offer>,
}

/// The greater of two Reservations is used first: the lowest order label, then the fullest.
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

impl Reserved {
    pub fn new(inventory: &Inventory, reservation: Arc<Reservation>) -> Self {
        let mut all = Usage::none(inventory);
        if let Ok(Some(grant)) = &reservation.grant {
            all.add(inventory, grant);
        }
        Self { reservation, all, consumed: Usage::none(inventory), consumers: 0, shares: 0, offer: OnceLock::new() }
    }

    pub fn consume(&mut self, inventory: &Inventory, grant: &Grant) {
        self.consumed.add(inventory, grant);
        self.shares = self.shares.saturating_add(grant.of_kind(DeviceKind::Gpu).count() as u32);
    }

    /// What it still keeps from others. Consumers' use is counted as theirs, so nothing counts twice.
    pub fn remainder(&self, kind: DeviceKind, position: usize) -> Amounts {
        self.all.amounts(kind, position).minus(&self.consumed.amounts(kind, position))
    }

    pub(super) fn precedence(&self, request: &ContainerRequest) -> Precedence {
        let (mut sum, mut dimensions) = (0.0, 0.0);
        for demand in request.demands() {
            let after = self.consumed.total[demand.kind] + demand.each.times(demand.count);
            for dimension in
                demand.kind.dimensions().filter(|&it| demand.each[it] > 0 && self.all.total[demand.kind][it] > 0)
            {
                sum += (after[dimension] as f64 / self.all.total[demand.kind][dimension] as f64).min(1.0);
                dimensions += 1.0;
            }
        }
        let percent_full = (100.0 * sum / f64::max(dimensions, 1.0)) as u32;
        Precedence { order: self.reservation.order.map(Reverse), percent_full }
    }

    /// The limits on how many consumers there are, whatever their size.
    pub(super) fn check_counts(&self, request: &ContainerRequest) -> Result<(), Cause> {
        let reservation = &self.reservation;
        if reservation.allocate_once && self.consumers > 0 {
            return Err(Cause::Consumed);
        }
        let shares = request
            .demand(DeviceKind::Gpu)
            .filter(|cards| cards.constraints.counts_shares)
            .map_or(0, |cards| cards.count);
        let limits = &reservation.limits;
        let (share_name, share_limit) = limits.shares.map_or(("", None), |(name, limit)| (name, Some(limit)));
        for (resource, requested, used, capacity) in
            [("pods", 1, self.consumers, limits.pods), (share_name, shares, self.shares, share_limit)]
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
