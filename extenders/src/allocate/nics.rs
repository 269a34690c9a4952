//! Choosing NICs and other devices that are shared by percent, and their virtual functions.

use super::preference::Preference;
use crate::model::{Demand, Device, DeviceSet, Matches, VfSet};

pub fn choose(demand: &Demand, eligible: DeviceSet, preference: &Preference) -> DeviceSet {
    if demand.constraints.takes_all {
        return eligible;
    }
    preference.order(eligible).into_iter().take(demand.count as usize).collect()
}

/// The device's VFs in the selected groups that are not `taken`, group by group.
pub fn free_vfs<'a>(device: &'a Device, groups: Matches, taken: &'a VfSet) -> impl Iterator<Item = usize> + 'a {
    let selected = device.vf_groups.iter().filter(move |(labels, _)| groups.contains(*labels));
    selected.flat_map(|(_, members)| members.without(taken))
}
