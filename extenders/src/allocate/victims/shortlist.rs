//! Promising orders in which to evict, when there are too many candidates to try every set.

use std::cmp::Reverse;

use super::candidate::Candidate;
use crate::{
    allocate::pool::Pool,
    model::{Amounts, ContainerRequest, Demand, DeviceKind, DeviceSet, Joint, PerKind},
};

/// The cost of a victim that frees one device; one that frees several is shared among them.
const ONE_VICTIM: usize = 1 << 16;

/// A device that evictions could make usable.
struct Target {
    position: usize,
    /// Largest first.
    tenants: Vec<usize>,
    /// Of the largest tenants that would have to go: their number, then their priorities.
    cost: (usize, i64),
}

/// Each order has all of `evictable`, and starts with the tenants of one device or group of devices.
pub fn orders(
    full: &Pool,
    cleared: &Pool,
    request: &ContainerRequest,
    candidates: &[Candidate],
    evictable: &[usize],
) -> impl Iterator<Item = Vec<usize>> {
    let mut targets = PerKind::from_fn(|kind| {
        let targets = |demand| {
            let usable = cleared.usable_devices(demand).iter();
            usable.map(|position| Target::of(full, demand, position, candidates, evictable)).collect()
        };
        request.demand(kind).map_or_else(Vec::new, targets)
    });
    DeviceKind::ALL.into_iter().for_each(|kind| targets[kind].sort_by_key(|target| target.cost));
    let (lead, topology) = (request.first_kind(), &full.inventory().topology);
    let mut leading = std::mem::take(&mut targets[lead]);

    // Under SamePCIe a card is of use only with a NIC beside it. Otherwise the cheapest devices of
    // the other kinds do for any cards.
    let mut cheapest = PerKind::from_fn(|kind| request.demand(kind).map_or(0, |demand| demand.count as usize));
    if request.rules.joint == Some(Joint::SamePCIe) {
        cheapest[DeviceKind::Rdma] = 0;
        for card in &mut leading {
            let beside = topology.beside(lead, DeviceSet::only(card.position), DeviceKind::Rdma);
            let mut near = targets[DeviceKind::Rdma].iter().filter(|nic| beside.contains(nic.position)).peekable();
            let sharing = topology.beside(lead, DeviceSet::only(card.position), lead).len().max(1) as usize;
            card.cost.0 = near.peek().map_or(usize::MAX, |nic| card.cost.0 + nic.cost.0 / sharing);
            card.tenants.extend(near.flat_map(|nic| &nic.tenants));
        }
    }
    leading.sort_by_key(|target| (target.cost, target.position));

    let mut starts = vec![DeviceSet::ALL];
    starts.extend(leading.iter().map(|target| DeviceSet::only(target.position)));
    starts.extend(request.demand(lead).map(|demand| full.groups(demand)).unwrap_or_default());
    starts.into_iter().map(move |start| {
        let (inside, outside): (Vec<_>, Vec<_>) = leading.iter().partition(|target| start.contains(target.position));
        let first = DeviceKind::ALL.into_iter().flat_map(|kind| targets[kind].iter().take(cheapest[kind]));
        let devices =
            first.chain(inside).chain(outside).chain(DeviceKind::ALL.into_iter().flat_map(|kind| &targets[kind]));
        let mut is_listed = vec![false; candidates.len()];
        let tenants = devices.flat_map(|target| &target.tenants).chain(evictable).copied();
        tenants.filter(|&at| !std::mem::replace(&mut is_listed[at], true)).collect()
    })
}

impl Target {
    fn of(full: &Pool, demand: &Demand, position: usize, candidates: &[Candidate], evictable: &[usize]) -> Self {
        let device = &full.inventory().devices(demand.kind)[position];
        let taken_by = |at: usize| -> Amounts {
            let here = candidates[at]
                .grant
                .of_kind(demand.kind)
                .filter(|granted| full.inventory().position(granted) == Some(position));
            here.map(|granted| granted.amounts.filled(&device.total)).sum()
        };
        let mut tenants: Vec<_> = evictable.iter().map(|&at| (at, taken_by(at))).filter(|it| !it.1.is_zero()).collect();
        tenants.sort_by_key(|(_, taken)| Reverse(taken[demand.size_dimension()]));

        let mut missing = demand.each.filled(&device.total).minus(&full.unused(demand.kind, position));
        let mut cost = (0, 0);
        for (at, taken) in &tenants {
            if !missing.is_zero() {
                let devices = candidates[*at].grant.of_kind(demand.kind).count().clamp(1, demand.count as usize);
                cost = (cost.0 + ONE_VICTIM / devices, cost.1 + i64::from(candidates[*at].priority));
                missing = missing.minus(taken);
            }
        }
        Self { position, tenants: tenants.into_iter().map(|(at, _)| at).collect(), cost }
    }
}
