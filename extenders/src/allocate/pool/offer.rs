//! What a node has for one class of pod: strangers, the owners of one Reservation, or borrowers.

use super::{reserved::Reserved, source::Source, state::Pool};
use crate::{
    allocate::refusal::Shortage,
    model::{Amounts, Demand, DeviceKind, DeviceSet, Dimension, Offer, PerKind, Policy, Room, Shelf, VfSet},
};

impl Shelf {
    #[inline]
    pub fn with_room_for(&self, demand: &Demand) -> DeviceSet {
        DeviceSet::marked(self.rooms.iter().map(|room| room.covers(demand.need)))
    }

    #[inline]
    pub fn count_with_room_for(&self, demand: &Demand) -> u32 {
        self.rooms.iter().map(|room| u32::from(room.covers(demand.need))).sum()
    }

    /// How the devices `among` fall short, of which `fitting` have room. Its `minor` is still a position.
    pub fn shortage(&self, demand: &Demand, among: DeviceSet, fitting: u32) -> Shortage {
        let rooms = || self.rooms.iter().enumerate().filter(|(position, _)| among.contains(*position));
        let size = demand.size_dimension();
        let measure = |dimension| {
            let (mut free, mut largest, mut at, mut large_enough) = (0, 0, 0, 0);
            for (position, room) in rooms() {
                let amount = room.get(dimension);
                free += amount;
                large_enough += u32::from(amount >= demand.each[dimension]);
                if amount > largest {
                    (largest, at) = (amount, position as u32);
                }
            }
            (Shortage { dimension, fitting, free, largest, minor: at }, large_enough)
        };
        let (by_size, large_enough) = measure(size);
        if large_enough < demand.count || demand.each.core == 0 { by_size } else { measure(Dimension::Core).0 }
    }
}

impl Pool {
    pub(super) fn offer(&self, source: Source) -> &Offer {
        let build = || self.build_offer(source);
        match source {
            Source::Unreserved => &self.summary().unreserved,
            Source::Reserved(at) => self.reservations[at].offer.get_or_init(build),
            Source::Borrowed if self.reservations.is_empty() => &self.summary().unreserved,
            Source::Borrowed => self.borrowed.get_or_init(|| Box::new(build())),
            Source::Empty => self.inventory.when_empty.get_or_init(build),
        }
    }

    pub(super) fn build_offer(&self, source: Source) -> Offer {
        PerKind::from_fn(|kind| {
            let pods = (source != Source::Empty).then_some(&self.used);
            let owners = pods.into_iter().chain(self.other_reservations(source).map(|reserved| &reserved.all));
            let owned = owners.fold(DeviceSet::NONE, |owned, usage| owned | usage.owning_switch[kind]);
            let locked = owned | self.inventory.topology.beside(kind, owned, kind);

            let mut shelf = Shelf { locked, ..Shelf::default() };
            for (position, device) in self.inventory.devices(kind).iter().enumerate() {
                if !self.taken(source, kind, position).is_zero() {
                    shelf.busy |= DeviceSet::only(position);
                }
                let is_open = device.healthy && !locked.contains(position);
                let free = if is_open { self.free(source, kind, position) } else { Amounts::default() };
                shelf.rooms.push(if is_open { Room::of(&device.total, &free) } else { Room::default() });
                shelf.free += free;
            }
            shelf
        })
    }

    /// The Reservations whose remainder `source` may not touch.
    fn other_reservations(&self, source: Source) -> impl Iterator<Item = &Reserved> {
        let reservations =
            if matches!(source, Source::Borrowed | Source::Empty) { &[] } else { self.reservations.as_slice() };
        reservations
            .iter()
            .enumerate()
            .filter(move |(at, _)| source != Source::Reserved(*at))
            .map(|(_, reserved)| reserved)
    }

    fn taken(&self, source: Source, kind: DeviceKind, position: usize) -> Amounts {
        if source == Source::Empty {
            return Amounts::default();
        }
        let remainders = self.other_reservations(source).map(|reserved| reserved.remainder(kind, position));
        self.used.amounts(kind, position) + remainders.sum()
    }

    pub(super) fn free(&self, source: Source, kind: DeviceKind, position: usize) -> Amounts {
        let free = self.inventory.devices(kind)[position].total.minus(&self.taken(source, kind, position));
        let Source::Reserved(at) = source else { return free };
        let reserved = &self.reservations[at];
        if reserved.reservation.policy != Policy::Restricted || reserved.all.devices[kind].is_empty() {
            return free;
        }
        if !reserved.all.devices[kind].contains(position) {
            return Amounts::default();
        }
        // What the Reservation did not reserve on its device, such as compute beside memory, comes from the node.
        let cap = reserved
            .all
            .amounts(kind, position)
            .zip(&reserved.remainder(kind, position), |all, remainder| if all > 0 { remainder } else { i64::MAX });
        free.zip(&cap, i64::min)
    }

    pub(super) fn taken_vfs(&self, source: Source, kind: DeviceKind, position: usize) -> VfSet {
        let mut taken = VfSet::default();
        if source != Source::Empty {
            taken.insert_all(self.used.vfs(kind, position));
            self.other_reservations(source).for_each(|reserved| taken.insert_all(reserved.all.vfs(kind, position)));
        }
        taken
    }
}
