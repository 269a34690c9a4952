//! The devices that a pod or Reservation was given, and the annotations that record them for koordlet.

use std::sync::Arc;

use serde::{Deserialize, Serialize};

pub use crate::objects::keys::{DEVICE_ALLOCATED, RESERVATION_ALLOCATED};
use crate::{
    amounts::{Amounts, Dimension},
    field::{self, FieldError},
    kind::DeviceKind,
    objects::{Meta, ResourceList, SmallMap, Text, nullable},
    request::ExclusivePolicy,
};

pub type AllocationError = FieldError;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    /// In order of kind, then minor.
    pub devices: Box<[GrantedDevice]>,
    pub reservation: Option<ReservationRef>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GrantedDevice {
    pub kind: DeviceKind,
    pub minor: u32,
    /// The GPU's UUID or the NIC's bus address. Old records have none.
    pub id: Arc<str>,
    pub amounts: Amounts,
    pub vfs: Box<[VirtualFunction]>,
    /// No other pod may use a device of this kind on the same PCIe switch.
    pub owns_switch: bool,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct VirtualFunction {
    #[serde(default, skip_serializing_if = "is_default")]
    pub minor: i32,
    #[serde(rename = "busID")]
    pub bus_id: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct ReservationRef {
    pub name: Text,
    pub uid: Text,
}

/// One element of the annotation's per-type lists.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Entry {
    minor: u32,
    resources: ResourceList,
    #[serde(default, skip_serializing_if = "is_default")]
    id: Text,
    /// Never written empty: koordlet would then hide `id` from multus and DCGM.
    #[serde(default, deserialize_with = "nullable", skip_serializing_if = "is_default")]
    extension: Extension,
    /// Ours, and outside `extension` for the same reason. koordlet skips fields that it does not know.
    #[serde(default, skip_serializing_if = "is_default")]
    exclusive_policy: ExclusivePolicy,
}

#[derive(Default, PartialEq, Serialize, Deserialize)]
struct Extension {
    #[serde(default, deserialize_with = "nullable")]
    vfs: Box<[VirtualFunction]>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

impl Grant {
    /// The allocation in an object's annotations. None when they name no device of a kind that we host.
    pub fn recorded_on(metadata: &Meta) -> Result<Option<Self>, AllocationError> {
        let lists: SmallMap<Option<Vec<Entry>>> = field::annotation(metadata, DEVICE_ALLOCATED)?.unwrap_or_default();
        let mut devices = Vec::new();
        for (type_name, entries) in lists.iter() {
            let Some(kind) = DeviceKind::of_type(type_name) else { continue };
            for (at, entry) in entries.iter().flatten().enumerate() {
                let path = format_args!("{kind}[{at}].resources");
                let fault = |problem| FieldError::in_annotation(DEVICE_ALLOCATED, path, problem);
                devices.push(entry.read(kind).map_err(fault)?);
            }
        }
        if devices.is_empty() {
            return Ok(None);
        }
        devices.sort_by_key(|device| (device.kind, device.minor));
        // Without a readable reservation the use is charged on top of every hold, which is the safe side.
        let reservation = field::annotation(metadata, RESERVATION_ALLOCATED).ok().flatten();
        Ok(Some(Self { devices: devices.into(), reservation }))
    }

    pub fn annotations(&self) -> Vec<(&'static str, String)> {
        let entries = |kind| self.of_kind(kind).map(Entry::of).collect::<Vec<_>>();
        let lists = DeviceKind::ALL.into_iter().map(|kind| (kind.type_name(), entries(kind)));
        let lists: SmallMap<_> = lists.filter(|(_, entries)| !entries.is_empty()).collect();
        let reservation = self.reservation.iter().map(|reservation| (RESERVATION_ALLOCATED, to_json(reservation)));
        [(DEVICE_ALLOCATED, to_json(&lists))].into_iter().chain(reservation).collect()
    }

    pub fn of_kind(&self, kind: DeviceKind) -> impl Iterator<Item = &GrantedDevice> {
        self.devices.iter().filter(move |device| device.kind == kind)
    }

    pub fn minors(&self, kind: DeviceKind) -> impl Iterator<Item = u32> {
        self.of_kind(kind).map(|device| device.minor)
    }

    /// The sum over all its devices.
    pub fn total(&self) -> Amounts {
        self.devices.iter().map(|device| device.amounts).sum()
    }
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("structs and string-keyed maps always serialize")
}

impl Entry {
    fn of(device: &GrantedDevice) -> Self {
        // A share under 1% still has its ratio written, as "0": koordlet looks for it.
        let written = Dimension::of_kind(device.kind).filter(|&it| it != Dimension::Core || device.amounts.core > 0);
        Self {
            minor: device.minor,
            resources: written.map(|it| (it.resource(), it.quantity(device.amounts[it]))).collect(),
            id: device.id.as_ref().into(),
            extension: Extension { vfs: device.vfs.clone() },
            exclusive_policy: if device.owns_switch { ExclusivePolicy::PCIeLevel } else { ExclusivePolicy::Unset },
        }
    }

    fn read(&self, kind: DeviceKind) -> Result<GrantedDevice, String> {
        let amounts = Amounts::read(kind, &self.resources).map_err(|error| error.to_string())?;
        if amounts.is_zero() {
            return Err(format!("names no amount of the {}", kind.noun()));
        }
        Ok(GrantedDevice {
            kind,
            minor: self.minor,
            id: self.id.as_str().into(),
            amounts,
            vfs: self.extension.vfs.clone(),
            owns_switch: self.exclusive_policy == ExclusivePolicy::PCIeLevel,
        })
    }
}
