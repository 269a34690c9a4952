//! A node's devices, as its agent lists them.

use std::{collections::BTreeSet, sync::OnceLock};

use super::{
    amounts::{Amounts, Dimension},
    device::{Device, LabelSets, position_of_minor},
    grant::{Grant, GrantedDevice},
    kind::{DeviceKind, PerKind},
    partitions::{PartitionTable, Partitioning},
    room::Room,
    sets::DeviceSet,
    shelf::Offer,
    topology::Topology,
    vendors::is_name_of_vendor,
};
use crate::objects::{FieldError, Text};

pub const MAX_DEVICES_PER_KIND: usize = DeviceSet::CAPACITY;

#[derive(Debug)]
pub struct Inventory {
    /// In order of minor.
    devices: PerKind<Vec<Device>>,
    pub(crate) label_sets: LabelSets,
    pub(crate) healthy: PerKind<DeviceSet>,
    pub(crate) topology: Topology,
    /// Grants name devices by minor as well as by id, because that is what the agent obeys.
    pub(crate) goes_by_minor: bool,
    pub(crate) gpu_vendor: Option<Text>,
    pub(crate) gpu_model: Option<Text>,
    /// The node's own table, and whether whole cards come only in its partitions.
    pub(crate) partitions: Option<(PartitionTable, bool)>,
    /// The kinds that are left out because an entry is malformed. None is a default kind.
    pub(crate) unreadable: Vec<(DeviceKind, FieldError)>,
    nvlink_groups: OnceLock<PartitionTable>,
    /// What the node offers with nothing running.
    pub(crate) when_empty: OnceLock<Offer>,
}

/// What running pods have on devices that are gone. Schedulers still subtract it from the node's totals.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct LostUse {
    pub amounts: PerKind<Amounts>,
    /// Cards, counting a shared one once for each pod.
    pub shares: i64,
}

/// The devices of a node while they are being read.
#[derive(Default)]
pub struct DeviceList {
    devices: PerKind<Vec<Device>>,
    pub label_sets: LabelSets,
}

#[derive(Debug, thiserror::Error)]
pub enum ListError {
    #[error("more than {MAX_DEVICES_PER_KIND} {0} devices")]
    TooMany(DeviceKind),
    #[error("{0} {1} is listed twice")]
    Twice(DeviceKind, u32),
    #[error("a card has at most {} of memory", Dimension::Memory.show(Room::MAX_BYTES))]
    TooMuchMemory,
}

impl DeviceList {
    pub fn add(&mut self, kind: DeviceKind, device: Device) -> Result<(), ListError> {
        let listed = &mut self.devices[kind];
        match listed.binary_search_by_key(&device.minor, |known| known.minor) {
            _ if listed.len() == MAX_DEVICES_PER_KIND => Err(ListError::TooMany(kind)),
            _ if device.total.memory > Room::MAX_BYTES => Err(ListError::TooMuchMemory),
            Ok(_) => Err(ListError::Twice(kind, device.minor)),
            Err(position) => {
                listed.insert(position, device);
                Ok(())
            }
        }
    }

    pub fn leave_out(&mut self, kind: DeviceKind) {
        self.devices[kind].clear();
    }
}

impl Inventory {
    pub fn new(DeviceList { mut devices, label_sets }: DeviceList) -> Self {
        DeviceKind::ALL.into_iter().for_each(|kind| devices[kind].shrink_to_fit());
        Self {
            healthy: PerKind::from_fn(|kind| DeviceSet::marked(devices[kind].iter().map(|device| device.healthy))),
            topology: Topology::of(&devices),
            goes_by_minor: false,
            gpu_vendor: None,
            gpu_model: None,
            partitions: None,
            unreadable: Vec::new(),
            nvlink_groups: OnceLock::new(),
            when_empty: OnceLock::new(),
            label_sets,
            devices,
        }
    }

    /// In order of minor.
    pub fn devices(&self, kind: DeviceKind) -> &[Device] {
        &self.devices[kind]
    }

    /// The sum over the healthy devices of a kind.
    pub fn capacity(&self, kind: DeviceKind) -> Amounts {
        self.devices(kind).iter().filter(|device| device.healthy).map(|device| device.total).sum()
    }

    /// The granted device, if the node still lists it.
    pub fn device_of(&self, granted: &GrantedDevice) -> Option<&Device> {
        self.position(granted).map(|position| &self.devices[granted.kind][position])
    }

    /// Ascending, with each device once.
    pub fn minors_of(&self, grant: &Grant, kind: DeviceKind) -> Vec<u32> {
        let minor = |granted: &GrantedDevice| granted.minor.or_else(|| Some(self.device_of(granted)?.minor));
        Vec::from_iter(BTreeSet::from_iter(grant.of_kind(kind).filter_map(minor)))
    }

    /// The part of the grants that is on devices which have failed or are no longer listed.
    pub fn lost_use<'a>(&self, grants: impl Iterator<Item = &'a Grant>) -> LostUse {
        let mut lost = LostUse::default();
        for granted in grants.flat_map(|grant| &grant.devices) {
            let device = self.device_of(granted);
            if !device.is_some_and(|device| device.healthy) {
                lost.amounts[granted.kind] += device.map_or(granted.amounts, |it| granted.amounts.filled(&it.total));
                lost.shares += i64::from(granted.kind == DeviceKind::Gpu);
            }
        }
        lost
    }

    /// Whether it lists the cards that a vendor's resource, such as `amd.com/gpu`, asks for.
    pub fn lists_cards_of(&self, resource: &str) -> bool {
        !self.devices(DeviceKind::Gpu).is_empty()
            && self.gpu_vendor.as_ref().is_none_or(|vendor| is_name_of_vendor(resource, vendor))
    }

    pub(crate) fn position(&self, granted: &GrantedDevice) -> Option<usize> {
        let devices = self.devices(granted.kind);
        match granted.minor {
            Some(minor) => position_of_minor(devices, minor),
            None => devices.iter().position(|device| device.id == granted.id),
        }
    }

    pub(crate) fn partition_table(&self, partitioning: Partitioning) -> Option<&PartitionTable> {
        let built_in = || self.nvlink_groups.get_or_init(|| PartitionTable::nvlink(self.devices(DeviceKind::Gpu)));
        self.partitions.as_ref().map(|(table, _)| table).or_else(|| partitioning.has_nvlink.then(built_in))
    }
}
