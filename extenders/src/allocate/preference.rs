//! The order in which the eligible devices of one kind are taken.

use std::cmp::Reverse;

use smallvec::SmallVec;

use crate::model::DeviceSet;

/// How much each eligible device of one kind is wanted.
pub(crate) struct Preference {
    pub reserved: DeviceSet,
    pub ranks: [i64; DeviceSet::CAPACITY],
}

impl Preference {
    /// Reserved devices, then the higher rank, then the lower minor.
    pub fn order(&self, devices: DeviceSet) -> SmallVec<[usize; 16]> {
        let mut order: SmallVec<[usize; 16]> = devices.iter().collect();
        order.sort_by_key(|&position| Reverse((self.reserved.contains(position), self.ranks[position])));
        order
    }

    pub fn rank(&self, devices: DeviceSet) -> i128 {
        devices.iter().map(|position| i128::from(self.ranks[position])).sum()
    }
}
