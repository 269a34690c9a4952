//! The sum of some grants, device by device.

use crate::{
    allocation::Grant,
    amounts::Amounts,
    inventory::Inventory,
    kind::{DeviceKind, PerKind},
    sets::{DeviceSet, VfSet},
};

#[derive(Clone, Debug)]
pub(crate) struct Usage {
    /// Cards, then NICs.
    slots: Box<[(Amounts, VfSet)]>,
    cards: usize,
    pub devices: PerKind<DeviceSet>,
    /// Devices whose user has their whole switch to itself.
    pub owning_switch: PerKind<DeviceSet>,
    pub total: Amounts,
}

impl Usage {
    pub fn none(inventory: &Inventory) -> Self {
        let [cards, nics] = DeviceKind::ALL.map(|kind| inventory.devices(kind).len());
        Self {
            slots: vec![Default::default(); cards + nics].into(),
            cards,
            devices: PerKind::default(),
            owning_switch: PerKind::default(),
            total: Amounts::default(),
        }
    }

    /// A device or VF that the node no longer lists cannot be given out again, so it is not counted.
    pub fn add(&mut self, inventory: &Inventory, grant: &Grant) {
        for granted in &grant.devices {
            let kind = granted.kind;
            let Some(position) = inventory.position(kind, granted.minor) else { continue };
            let device = &inventory.devices(kind)[position];
            let charged = granted.amounts.filled(&device.total);
            let (amounts, vfs) = &mut self.slots[self.slot(kind, position)];
            *amounts += charged;
            granted.vfs.iter().filter_map(|vf| device.vf_position(&vf.bus_id)).for_each(|at| vfs.insert(at));
            self.total += charged;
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
        match kind {
            DeviceKind::Gpu => position,
            DeviceKind::Rdma => self.cards + position,
        }
    }
}
