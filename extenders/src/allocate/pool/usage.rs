//! The sum of some grants, device by device.

use crate::model::{Amounts, DeviceKind, DeviceSet, Grant, Inventory, PerKind, Recipient, VfSet};

#[derive(Clone, Debug)]
pub(crate) struct Usage {
    /// The devices of each kind in turn.
    slots: Box<[(Amounts, VfSet)]>,
    first_slot: PerKind<u16>,
    pub devices: PerKind<DeviceSet>,
    /// Devices whose user has their whole switch to itself.
    pub owning_switch: PerKind<DeviceSet>,
    pub total: PerKind<Amounts>,
}

impl Usage {
    pub fn none(inventory: &Inventory) -> Self {
        let mut slots = 0;
        let first_slot = PerKind::from_fn(|kind| {
            let first = slots;
            slots += inventory.devices(kind).len();
            first as u16
        });
        let (devices, owning_switch, total) = Default::default();
        Self { slots: vec![Default::default(); slots].into(), first_slot, devices, owning_switch, total }
    }

    /// A device or VF that the node no longer lists cannot be given out again, so it is not counted.
    pub fn add(&mut self, inventory: &Inventory, grant: &Grant) {
        for (at, granted) in grant.devices.iter().enumerate() {
            let kind = granted.kind;
            let Some(position) = inventory.position(granted) else { continue };
            let device = &inventory.devices(kind)[position];
            let mut charged = granted.amounts.filled(&device.total);
            if matches!(granted.recipient, Recipient::Init(_)) {
                charged = charged.minus(&reusable(grant, at, &device.total));
            }
            let (amounts, vfs) = &mut self.slots[self.slot(kind, position)];
            *amounts += charged;
            granted.vfs.iter().filter_map(|vf| device.vf_position(&vf.bus_id)).for_each(|at| vfs.insert(at));
            self.total[kind] += charged;
            self.devices[kind] |= DeviceSet::only(position);
            if granted.owns_switch {
                self.owning_switch[kind] |= DeviceSet::only(position);
            }
        }
    }

    pub fn amounts(&self, kind: DeviceKind, position: usize) -> Amounts {
        self.slots[self.slot(kind, position)].0
    }

    pub fn vfs(&self, kind: DeviceKind, position: usize) -> &VfSet {
        &self.slots[self.slot(kind, position)].1
    }

    fn slot(&self, kind: DeviceKind, position: usize) -> usize {
        usize::from(self.first_slot[kind]) + position
    }
}

/// What the pod is charged anyway on the device of the init container at `at`, and does not use while that runs:
/// the app containers' shares, or a larger one of an init container that comes earlier in the grant.
fn reusable(grant: &Grant, at: usize, total: &Amounts) -> Amounts {
    let this = &grant.devices[at];
    let (mut apps, mut largest_init) = (Amounts::default(), Amounts::default());
    for (other_at, other) in grant.devices.iter().enumerate() {
        match other.recipient {
            _ if (other.kind, other.minor, &other.id) != (this.kind, this.minor, &this.id) => {}
            Recipient::App(_) => apps += other.amounts.filled(total),
            Recipient::Init(_) if other_at < at => {
                largest_init = largest_init.zip(&other.amounts.filled(total), i64::max)
            }
            Recipient::Init(_) | Recipient::Sidecar(_) | Recipient::EveryContainer => {}
        }
    }
    apps.zip(&largest_init, i64::max)
}
