//! The Device object in which koordlet lists a node's devices, and the Node totals that follow from it.

use std::fmt::Display;

use serde::Deserialize;
use serde_json::{Value, json};

use super::{
    names::{GPU, GPU_CORE, GPU_MEMORY, GPU_MEMORY_RATIO, GPU_SHARED, GPU_VENDOR, read_amounts, resource_of},
    partitions::{declared_partitions, is_nvidia},
    record::WrittenVf,
};
use crate::{
    model::{
        Device, DeviceKind, DeviceList, Family, GPU_MODEL, Inventory, LabelSets, ListError, LostUse,
        MAX_VFS_PER_DEVICE, VfSet, VirtualFunction, WHOLE,
    },
    objects::{Custom, FieldError, Meta, Quantity, ResourceList, StringMap, Text, field, nullable},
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
    vfs: Vec<WrittenVf>,
}

/// Devices of types that we do not know are skipped.
pub fn read_inventory(metadata: &Meta, spec: &Value) -> Result<Inventory, FieldError> {
    let (mut list, mut unreadable) = (DeviceList::default(), Vec::<(DeviceKind, FieldError)>::new());
    for (at, listed) in field::read::<Spec>("spec", spec)?.devices.into_iter().enumerate() {
        let kind = DeviceKind::named(&listed.type_name);
        let Some(kind) = kind.filter(|kind| unreadable.iter().all(|(failed, _)| failed != kind)) else { continue };
        match listed.add_to(&mut list, kind, at) {
            Ok(()) => {}
            Err(error) if kind.is_default() => return Err(error),
            Err(error) => {
                list.leave_out(kind);
                unreadable.push((kind, error));
            }
        }
    }
    let label = |key| metadata.label(key).filter(|value| !value.is_empty()).map(Text::from);
    let mut inventory = Inventory::new(list);
    inventory.goes_by_minor = true;
    inventory.unreadable = unreadable;
    (inventory.gpu_vendor, inventory.gpu_model) = (label(GPU_VENDOR), label(GPU_MODEL));
    inventory.partitions = declared_partitions(metadata, inventory.devices(DeviceKind::Gpu))?;
    Ok(inventory)
}

/// A Device with identical cards and no topology, for a node that has none of its own.
pub fn device_with_cards(metadata: Meta, cards: usize, bytes: i64) -> Custom {
    let resources = json!({GPU_CORE: WHOLE, GPU_MEMORY_RATIO: WHOLE, GPU_MEMORY: bytes});
    let card = |minor| json!({"type": "gpu", "minor": minor, "health": true, "resources": resources});
    Custom { metadata, spec: json!({"devices": Vec::from_iter((0..cards).map(card))}), ..Custom::default() }
}

/// What koord-manager would publish, `gpu.shared` included, plus `lost`. Unhealthy devices count for nothing.
pub(super) fn node_totals(inventory: &Inventory, lost: &LostUse) -> Vec<(&'static str, Quantity)> {
    let mut totals = Vec::new();
    for kind in DeviceKind::ALL.into_iter().filter(|&kind| !inventory.devices(kind).is_empty()) {
        let capacity = inventory.capacity(kind) + lost.amounts[kind];
        totals.extend(kind.dimensions().map(|it| (resource_of(kind, it), it.quantity(capacity[it]))));
        match kind.family() {
            Family::Card => {
                totals.push((GPU_SHARED, (i64::from(inventory.healthy[kind].len()) * WHOLE + lost.shares).into()));
                totals.extend(is_nvidia(inventory.gpu_vendor.as_deref()).then(|| (GPU, capacity.core.into())));
            }
            Family::Percent => {}
        }
    }
    totals
}

impl Listed {
    fn add_to(self, list: &mut DeviceList, kind: DeviceKind, at: usize) -> Result<(), FieldError> {
        let fault =
            |field: &str, problem: &dyn Display| FieldError::new(format!("spec.devices[{at}].{field}"), problem);
        let device = self.read(kind, &mut list.label_sets).map_err(|error| fault(&error.field, &error.problem))?;
        list.add(kind, device).map_err(|error| match error {
            ListError::TooMany(_) => FieldError::new("spec.devices", error),
            ListError::Twice(..) => fault("minor", &error),
            ListError::TooMuchMemory => fault("resources", &error),
        })
    }

    fn read(self, kind: DeviceKind, label_sets: &mut LabelSets) -> Result<Device, FieldError> {
        let minor = self.minor.and_then(|minor| u32::try_from(minor).ok());
        let minor = minor.ok_or_else(|| FieldError::new("minor", "is required, and may not be negative"))?;
        let total = read_amounts(kind, &self.resources).map_err(|error| FieldError::new("resources", error))?;

        let listed_vfs = self.vf_groups.iter().flat_map(|group| &group.vfs);
        if listed_vfs.clone().count().max(self.vf_groups.len()) > MAX_VFS_PER_DEVICE {
            return Err(FieldError::new("vfGroups", format_args!("more than {MAX_VFS_PER_DEVICE} virtual functions")));
        }
        let mut vfs: Vec<VirtualFunction> = listed_vfs.map(Into::into).collect();
        vfs.sort_by(|a, b| a.bus_id.cmp(&b.bus_id));
        vfs.dedup_by(|a, b| a.bus_id == b.bus_id);

        let mut device = Device {
            healthy: self.health,
            numa: self.topology.as_ref().map(|place| place.numa),
            pcie: self.topology.map(|place| place.pcie).filter(|pcie| !pcie.is_empty()),
            labels: label_sets.intern(self.labels)?,
            vfs: vfs.into(),
            ..Device::new(&self.id, minor, total)
        };
        let groups = self.vf_groups.into_iter().map(|group| {
            let mut members = VfSet::default();
            group.vfs.iter().filter_map(|vf| device.vf_position(&vf.bus_id)).for_each(|at| members.insert(at));
            Ok((label_sets.intern(group.labels)?, members))
        });
        device.vf_groups = groups.collect::<Result<_, FieldError>>()?;
        Ok(device)
    }
}
