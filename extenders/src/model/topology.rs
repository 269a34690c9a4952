//! Which devices share a PCIe switch or a NUMA node.

use std::collections::BTreeMap;

use super::{
    device::Device,
    kind::{DeviceKind, PerKind},
    sets::DeviceSet,
};

/// A level of a node's topology, from the widest to the narrowest.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Scope {
    #[default]
    Unset,
    Node,
    NumaNode,
    PCIe,
}

#[derive(Debug)]
pub(crate) struct Topology {
    /// The devices on each switch.
    pub switches: Box<[PerKind<DeviceSet>]>,
    /// The machine, then each NUMA node followed by its switches, in order of id.
    /// Empty unless every card reports its place.
    pub tree: Box<[Branch]>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Branch {
    pub scope: Scope,
    pub cards: DeviceSet,
}

impl Topology {
    pub(super) fn of(devices: &PerKind<Vec<Device>>) -> Self {
        let mut switches = BTreeMap::<&str, PerKind<DeviceSet>>::new();
        for kind in DeviceKind::ALL {
            for (position, device) in devices[kind].iter().enumerate() {
                if let Some(pcie) = &device.pcie {
                    switches.entry(pcie).or_default()[kind] |= DeviceSet::only(position);
                }
            }
        }
        Self { switches: switches.into_values().collect(), tree: tree(&devices[DeviceKind::Gpu]).unwrap_or_default() }
    }

    /// The devices of `kind` on every switch that has one of `devices`, which are of the kind `of`.
    pub fn beside(&self, of: DeviceKind, devices: DeviceSet, kind: DeviceKind) -> DeviceSet {
        self.switches_with(of, devices).fold(DeviceSet::NONE, |found, switch| found | switch[kind])
    }

    pub fn switches_with(&self, kind: DeviceKind, devices: DeviceSet) -> impl Iterator<Item = &PerKind<DeviceSet>> {
        self.switches.iter().filter(move |switch| switch[kind].overlaps(devices))
    }
}

fn tree(cards: &[Device]) -> Option<Box<[Branch]>> {
    let mut branches = BTreeMap::<(Option<i32>, Option<&str>), Branch>::new();
    for (position, card) in cards.iter().enumerate() {
        let numa = Some(card.numa?);
        let switch = card.pcie.as_deref().map(|pcie| ((numa, Some(pcie)), Scope::PCIe));
        for (key, scope) in [((None, None), Scope::Node), ((numa, None), Scope::NumaNode)].into_iter().chain(switch) {
            branches.entry(key).or_insert(Branch { scope, cards: DeviceSet::NONE }).cards |= DeviceSet::only(position);
        }
    }
    Some(branches.into_values().collect())
}
