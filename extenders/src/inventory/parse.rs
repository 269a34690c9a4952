//! Reading a Device object.

use std::sync::OnceLock;

use serde::Deserialize;

use super::{
    Device, GPU_MODEL, GPU_VENDOR, Inventory, InventoryError, LabelSetId, MAX_DEVICES_PER_KIND, MAX_LABEL_SETS,
    MAX_VFS_PER_DEVICE, PartitionTable, Topology,
};
use crate::{
    allocation::VirtualFunction,
    amounts::{Amounts, Dimension},
    field::{self, FieldError},
    kind::{DeviceKind, PerKind},
    objects::{Meta, ResourceList, StringMap, Text, nullable},
    pool::Room,
    sets::{DeviceSet, VfSet},
};

#[derive(Default, Deserialize)]
#[serde(default)]
struct Spec {
    #[serde(deserialize_with = "nullable")]
    devices: Vec<Listed>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Listed {
    #[serde(rename = "type")]
    type_name: Text,
    #[serde(deserialize_with = "nullable")]
    id: Text,
    minor: Option<i64>,
    #[serde(deserialize_with = "nullable")]
    health: bool,
    labels: StringMap,
    resources: ResourceList,
    topology: Option<Place>,
    #[serde(deserialize_with = "nullable")]
    vf_groups: Vec<VfGroup>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Place {
    #[serde(rename = "nodeID")]
    numa: i32,
    #[serde(rename = "pcieID")]
    pcie: Text,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct VfGroup {
    labels: StringMap,
    #[serde(deserialize_with = "nullable")]
    vfs: Vec<VirtualFunction>,
}

impl Inventory {
    /// Devices of types that we do not host are skipped.
    pub fn parse(metadata: &Meta, spec: &serde_json::Value) -> Result<Self, InventoryError> {
        let mut devices = PerKind::<Vec<Device>>::default();
        let mut label_sets = Vec::new();
        for (at, listed) in field::read::<Spec>("spec", spec)?.devices.into_iter().enumerate() {
            let Some(kind) = DeviceKind::of_type(&listed.type_name) else { continue };
            if devices[kind].len() == MAX_DEVICES_PER_KIND {
                let problem = format_args!("more than {MAX_DEVICES_PER_KIND} {kind} devices");
                return Err(FieldError::new("spec.devices", problem));
            }
            let fault =
                |error: FieldError| FieldError::new(format!("spec.devices[{at}].{}", error.field), error.problem);
            let device = listed.read(kind, &mut label_sets).map_err(fault)?;
            match devices[kind].binary_search_by_key(&device.minor, |known| known.minor) {
                Ok(_) => {
                    return Err(fault(FieldError::new("minor", format!("{kind} {} is listed twice", device.minor))));
                }
                Err(position) => devices[kind].insert(position, device),
            }
        }
        DeviceKind::ALL.into_iter().for_each(|kind| devices[kind].shrink_to_fit());
        let is_read = |(key, _): &(&str, &Text)| [GPU_VENDOR, GPU_MODEL].contains(key);
        Ok(Self {
            labels: metadata.labels.iter().filter(is_read).map(|(key, value)| (key, value.clone())).collect(),
            healthy: PerKind::from_fn(|kind| DeviceSet::marked(devices[kind].iter().map(|device| device.healthy))),
            topology: Topology::of(&devices),
            partitions: PartitionTable::declared(metadata, &devices[DeviceKind::Gpu])?,
            nvlink_groups: OnceLock::new(),
            when_empty: OnceLock::new(),
            label_sets,
            devices,
        })
    }
}

impl Listed {
    fn read(self, kind: DeviceKind, label_sets: &mut Vec<StringMap>) -> Result<Device, FieldError> {
        let minor = self.minor.and_then(|minor| u32::try_from(minor).ok());
        let minor = minor.ok_or_else(|| FieldError::new("minor", "is required, and may not be negative"))?;
        let total = Amounts::read(kind, &self.resources).map_err(|error| FieldError::new("resources", error))?;
        if total.memory > Room::MAX_BYTES {
            let problem = format_args!("a card has at most {} of memory", Dimension::Memory.show(Room::MAX_BYTES));
            return Err(FieldError::new("resources", problem));
        }

        let listed_vfs = self.vf_groups.iter().flat_map(|group| &group.vfs);
        if listed_vfs.clone().count().max(self.vf_groups.len()) > MAX_VFS_PER_DEVICE {
            return Err(FieldError::new("vfGroups", format_args!("more than {MAX_VFS_PER_DEVICE} virtual functions")));
        }
        let mut vfs: Vec<_> = listed_vfs.cloned().collect();
        vfs.sort_by(|a, b| a.bus_id.cmp(&b.bus_id));
        vfs.dedup_by(|a, b| a.bus_id == b.bus_id);

        let mut device = Device {
            minor,
            id: self.id.as_str().into(),
            healthy: self.health,
            total,
            numa: self.topology.as_ref().map(|place| place.numa),
            pcie: self.topology.map(|place| place.pcie).filter(|pcie| !pcie.is_empty()),
            labels: intern(label_sets, self.labels)?,
            vfs: vfs.into(),
            vf_groups: Box::default(),
        };
        let groups = self.vf_groups.into_iter().map(|group| {
            let mut members = VfSet::default();
            group.vfs.iter().filter_map(|vf| device.vf_position(&vf.bus_id)).for_each(|at| members.insert(at));
            Ok((intern(label_sets, group.labels)?, members))
        });
        device.vf_groups = groups.collect::<Result<_, FieldError>>()?;
        Ok(device)
    }
}

fn intern(label_sets: &mut Vec<StringMap>, labels: StringMap) -> Result<LabelSetId, FieldError> {
    let at = label_sets.iter().position(|known| *known == labels).unwrap_or_else(|| {
        label_sets.push(labels);
        label_sets.len() - 1
    });
    if at >= MAX_LABEL_SETS {
        return Err(FieldError::new("labels", format_args!("more than {MAX_LABEL_SETS} different sets on one node")));
    }
    Ok(LabelSetId(at as u8))
}
