//! Choosing NICs on their own, and their virtual functions.

use crate::{
    inventory::{Device, Matches},
    pool::Preference,
    request::Demand,
    sets::{DeviceSet, VfSet},
};

pub fn choose(demand: &Demand, eligible: DeviceSet, preference: &Preference) -> DeviceSet {
    if demand.takes_all() {
        return eligible;
    }
    preference.order(eligible).into_iter().take(demand.count as usize).collect()
}

/// The device's VFs in the selected groups that are not `taken`, group by group.
pub fn free_vfs<'a>(device: &'a Device, groups: Matches, taken: &'a VfSet) -> impl Iterator<Item = usize> + 'a {
    let selected = device.vf_groups.iter().filter(move |(labels, _)| groups.contains(*labels));
    selected.flat_map(|(_, members)| members.without(taken))
}
