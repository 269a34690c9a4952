//! A node's devices, as its Device object lists them.

mod parse;
mod partitions;
mod topology;

use std::sync::{Arc, OnceLock};

pub use partitions::{GPU_PARTITIONS, PARTITION_POLICY};
pub(crate) use partitions::{Partition, PartitionTable, Partitioning};
pub(crate) use topology::{Branch, Topology};

use crate::{
    allocation::VirtualFunction,
    amounts::{Amounts, Dimension, WHOLE},
    field::FieldError,
    kind::{DeviceKind, GPU, GPU_SHARED, PerKind},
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
    is_nvidia: bool,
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

    /// What koord-manager would publish on the Node, `gpu.shared` included. Unhealthy devices count for nothing.
    pub fn allocatable(&self) -> Vec<(&'static str, Quantity)> {
        let mut published = Vec::new();
        for kind in DeviceKind::ALL.into_iter().filter(|&kind| !self.devices(kind).is_empty()) {
            let capacity = self.capacity(kind);
            published.extend(Dimension::of_kind(kind).map(|it| (it.resource(), it.quantity(capacity[it]))));
            if kind == DeviceKind::Gpu {
                published.push((GPU_SHARED, (i64::from(self.healthy[kind].len()) * WHOLE).into()));
                published.extend(self.is_nvidia.then(|| (GPU, capacity.core.into())));
            }
        }
        published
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
