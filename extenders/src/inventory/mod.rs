//! A node's devices, as its Device object lists them.

mod parse;
mod partitions;
mod topology;

use std::sync::{Arc, OnceLock};

pub use partitions::{GPU_PARTITIONS, PARTITION_POLICY};
pub(crate) use partitions::{Partition, PartitionTable, Partitioning};
pub(crate) use topology::{Branch, Topology};

use crate::{
    allocation::{Grant, VirtualFunction},
    amounts::{Amounts, Dimension, WHOLE},
    field::FieldError,
    kind::{DCU_GPU, DeviceKind, GPU, GPU_SHARED, PerKind},
    objects::{LabelSelector, StringMap, Text},
    pool::Offer,
    quantity::Quantity,
    sets::{DeviceSet, VfSet},
};

pub const GPU_VENDOR: &str = "node.koordinator.sh/gpu-vendor";
pub const GPU_MODEL: &str = "node.koordinator.sh/gpu-model";

pub const MAX_DEVICES_PER_KIND: usize = DeviceSet::CAPACITY;
pub const MAX_VFS_PER_DEVICE: usize = 1024;
pub const MAX_LABEL_SETS: usize = u128::BITS as usize;

pub type InventoryError = FieldError;

#[derive(Debug)]
pub struct Inventory {
    /// In order of minor.
    devices: PerKind<Vec<Device>>,
    /// Each distinct set of labels once, so that a selector runs once per set rather than per device.
    label_sets: Vec<StringMap>,
    /// The Device's own. koord-manager copies the vendor and the model to the Node, where it runs.
    labels: StringMap,
    pub(crate) healthy: PerKind<DeviceSet>,
    pub(crate) topology: Topology,
    /// The Device's own table, and whether its policy is Honor.
    partitions: Option<(PartitionTable, bool)>,
    nvlink_groups: OnceLock<PartitionTable>,
    /// What the node offers with nothing running.
    pub(crate) when_empty: OnceLock<Offer>,
}

#[derive(Debug)]
pub struct Device {
    pub minor: u32,
    pub id: Arc<str>,
    pub healthy: bool,
    /// As reported, even when unhealthy.
    pub total: Amounts,
    pub numa: Option<i32>,
    pub pcie: Option<Text>,
    pub(crate) labels: LabelSetId,
    /// In order of bus address.
    pub(crate) vfs: Box<[VirtualFunction]>,
    pub(crate) vf_groups: Box<[(LabelSetId, VfSet)]>,
}

/// What running pods have on devices that are gone. Schedulers still subtract it from the node's totals.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LostUse {
    amounts: Amounts,
    shares: i64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct LabelSetId(u8);

/// Which of an inventory's label sets a selector matches.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Matches(u128);

impl Matches {
    pub fn contains(self, labels: LabelSetId) -> bool {
        self.0 >> labels.0 & 1 == 1
    }
}

impl Inventory {
    /// In order of minor.
    pub fn devices(&self, kind: DeviceKind) -> &[Device] {
        &self.devices[kind]
    }

    /// The sum over the healthy devices of a kind.
    pub fn capacity(&self, kind: DeviceKind) -> Amounts {
        self.devices(kind).iter().filter(|device| device.healthy).map(|device| device.total).sum()
    }

    /// What koord-manager would publish on the Node, `gpu.shared` included, plus `lost`. Unhealthy devices
    /// count for nothing.
    pub fn allocatable(&self, lost: &LostUse) -> Vec<(&'static str, Quantity)> {
        let mut published = Vec::new();
        for kind in DeviceKind::ALL.into_iter().filter(|&kind| !self.devices(kind).is_empty()) {
            let capacity = self.capacity(kind) + lost.amounts;
            published.extend(Dimension::of_kind(kind).map(|it| (it.resource(), it.quantity(capacity[it]))));
            if kind == DeviceKind::Gpu {
                published.push((GPU_SHARED, (i64::from(self.healthy[kind].len()) * WHOLE + lost.shares).into()));
                published.extend(is_nvidia(&self.labels).then(|| (GPU, capacity.core.into())));
            }
        }
        published
    }

    /// The part of the grants that is on devices which have failed or are no longer listed.
    pub fn lost_use<'a>(&self, grants: impl Iterator<Item = &'a Grant>) -> LostUse {
        let mut lost = LostUse::default();
        for granted in grants.flat_map(|grant| &grant.devices) {
            let device = self.position(granted.kind, granted.minor).map(|at| &self.devices(granted.kind)[at]);
            if !device.is_some_and(|device| device.healthy) {
                lost.amounts += device.map_or(granted.amounts, |device| granted.amounts.filled(&device.total));
                lost.shares += i64::from(granted.kind == DeviceKind::Gpu);
            }
        }
        lost
    }

    /// Whether it lists the cards that a vendor's resource, such as `amd.com/gpu`, asks for.
    pub fn lists_cards_of(&self, resource: &str) -> bool {
        let is_theirs = |vendor: &str| match vendor.to_ascii_lowercase().as_str() {
            "" => true,
            "hygon" => resource == DCU_GPU,
            vendor => resource.split('.').next() == Some(vendor),
        };
        !self.devices(DeviceKind::Gpu).is_empty() && self.labels.text(GPU_VENDOR).is_none_or(is_theirs)
    }

    pub(crate) fn position(&self, kind: DeviceKind, minor: u32) -> Option<usize> {
        position(self.devices(kind), minor)
    }

    pub(crate) fn matches(&self, selector: &LabelSelector) -> Matches {
        let matching = self.label_sets.iter().enumerate().filter(|(_, labels)| selector.matches(labels));
        Matches(matching.fold(0, |bits, (at, _)| bits | 1 << at))
    }
}

fn position(devices: &[Device], minor: u32) -> Option<usize> {
    // Minors usually count from zero without gaps.
    let guess = minor as usize;
    if devices.get(guess).is_some_and(|device| device.minor == minor) {
        return Some(guess);
    }
    devices.binary_search_by_key(&minor, |device| device.minor).ok()
}

/// An absent vendor label means NVIDIA.
fn is_nvidia(labels: &StringMap) -> bool {
    labels.text(GPU_VENDOR).is_none_or(|vendor| vendor.is_empty() || vendor.eq_ignore_ascii_case("nvidia"))
}

impl Device {
    pub(crate) fn vf_position(&self, bus_id: &str) -> Option<usize> {
        self.vfs.binary_search_by(|vf| vf.bus_id.as_str().cmp(bus_id)).ok()
    }
}
