//! What a plain request needs to know of a pool, worked out once after each change.

use super::{
    source::Source,
    state::{KindSummary, Pool, Summary},
};
use crate::{
    allocate::refusal::{Cause, Refusal},
    model::{Amounts, ContainerRequest, Demand, DeviceKind, DeviceSet, PerKind, Room},
};

impl Pool {
    /// The sum over the healthy devices of a kind.
    pub fn capacity(&self, kind: DeviceKind) -> Amounts {
        self.summary().kinds[kind].capacity
    }

    /// The part of that sum that is neither used nor reserved.
    pub fn unreserved(&self, kind: DeviceKind) -> Amounts {
        self.summary().unreserved[kind].free
    }

    /// The total and the unreserved amounts of each device that can be given out, in order of minor.
    pub fn free_devices(&self, kind: DeviceKind) -> impl Iterator<Item = (&Amounts, Amounts)> {
        self.free_among(kind, DeviceSet::ALL)
    }

    pub(crate) fn free_among(&self, kind: DeviceKind, among: DeviceSet) -> impl Iterator<Item = (&Amounts, Amounts)> {
        let open = (self.inventory.healthy[kind] & among) - self.summary().unreserved[kind].locked;
        open.iter().map(move |at| (&self.inventory.devices(kind)[at].total, self.free(Source::Unreserved, kind, at)))
    }

    #[inline]
    pub(super) fn summary(&self) -> &Summary {
        self.summary.get_or_init(|| Summary::of(self))
    }

    pub(crate) fn unused(&self, kind: DeviceKind, position: usize) -> Amounts {
        self.free(Source::Borrowed, kind, position)
    }

    /// No more than this many pods with the demand fit, whatever Reservations and other rules allow.
    pub(crate) fn copies_of(&self, demand: &Demand) -> i64 {
        let copies = |position: usize| {
            let total = &self.inventory.devices(demand.kind)[position].total;
            self.unused(demand.kind, position).copies_of(&demand.each.filled(total))
        };
        self.inventory.healthy[demand.kind].iter().map(copies).fold(0, i64::saturating_add)
            / i64::from(demand.count.max(1))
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
            is_closed: pool.reservations.iter().any(|reserved| reserved.reservation.grant.is_err()),
            honors_partitions: pool.partitioning.is_honored,
            is_simple: pool.reservations.is_empty()
                && DeviceKind::ALL.iter().all(|&kind| unreserved[kind].locked.is_empty()),
            unreserved,
            kinds,
        }
    }

    /// The refusal for a plain demand, where it is clear that the request would fit on the empty node.
    pub(super) fn plainly_full(&self, request: &ContainerRequest, demand: &Demand, fitting: u32) -> Option<Refusal> {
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
