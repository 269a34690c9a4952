//! The annotations that record a grant for koordlet.

use serde::{Deserialize, Serialize};

use super::{
    hints::ExclusivePolicy,
    names::{DEVICE_ALLOCATED, RESERVATION_ALLOCATED, read_amounts, resource_of},
};
use crate::{
    model::{DeviceKind, Dimension, Grant, GrantedDevice, Recipient, ReservationRef, VirtualFunction},
    objects::{FieldError, Meta, ResourceList, SmallMap, Text, field, nullable},
};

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
    vfs: Vec<WrittenVf>,
}

fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}

#[derive(PartialEq, Serialize, Deserialize)]
pub(super) struct WrittenVf {
    #[serde(default, skip_serializing_if = "is_default")]
    pub minor: i32,
    #[serde(rename = "busID")]
    pub bus_id: Text,
}

#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct WrittenReservation {
    name: Text,
    uid: Text,
}

/// The grant in an object's annotations. None when they name no device of a kind that we know.
pub fn read_grant(metadata: &Meta) -> Result<Option<Grant>, FieldError> {
    let lists: SmallMap<Option<Vec<Entry>>> = field::annotation(metadata, DEVICE_ALLOCATED)?.unwrap_or_default();
    let mut devices = Vec::new();
    for (name, entries) in lists.iter() {
        let Some(kind) = DeviceKind::named(name) else { continue };
        let read = |(at, entry): (usize, &Entry)| {
            let path = format_args!("{kind}[{at}].resources");
            entry.read(kind).map_err(|problem| FieldError::in_annotation(DEVICE_ALLOCATED, path, problem))
        };
        match entries.iter().flatten().enumerate().map(read).collect::<Result<Vec<_>, _>>() {
            Ok(granted) => devices.extend(granted),
            Err(error) if kind.is_default() => return Err(error),
            // The pod then has no allocation of this kind, which closes its node only where the kind is hosted.
            Err(_) => {}
        }
    }
    if devices.is_empty() {
        return Ok(None);
    }
    devices.sort_by_key(|device| (device.kind, device.minor));
    // If this is unreadable, the use is charged on top of every Reservation, which is the safe side.
    let reservation = field::annotation(metadata, RESERVATION_ALLOCATED).ok().flatten();
    let reservation = reservation.map(|WrittenReservation { name, uid }| ReservationRef { name, uid });
    Ok(Some(Grant { devices: devices.into(), reservation }))
}

pub fn grant_annotations(grant: &Grant) -> Vec<(&'static str, String)> {
    let entries = |kind| grant.of_kind(kind).filter_map(Entry::of).collect::<Vec<_>>();
    let lists = DeviceKind::ALL.into_iter().map(|kind| (kind.name(), entries(kind)));
    let lists: SmallMap<_> = lists.filter(|(_, entries)| !entries.is_empty()).collect();
    let reservation = grant.reservation.clone().map(|ReservationRef { name, uid }| WrittenReservation { name, uid });
    let reservation = reservation.map(|written| (RESERVATION_ALLOCATED, to_json(&written)));
    [(DEVICE_ALLOCATED, to_json(&lists))].into_iter().chain(reservation).collect()
}

fn to_json(value: &impl Serialize) -> String {
    serde_json::to_string(value).expect("structs and string-keyed maps always serialize")
}

impl From<&WrittenVf> for VirtualFunction {
    fn from(written: &WrittenVf) -> Self {
        Self { minor: written.minor, bus_id: written.bus_id.clone() }
    }
}

impl Entry {
    fn of(device: &GrantedDevice) -> Option<Self> {
        // A share under 1% still has its ratio written, as "0": koordlet looks for it.
        let written = device.kind.dimensions().filter(|&it| it != Dimension::Core || device.amounts.core > 0);
        let vfs = device.vfs.iter().map(|vf| WrittenVf { minor: vf.minor, bus_id: vf.bus_id.clone() });
        Some(Self {
            minor: device.minor?,
            resources: written.map(|it| (resource_of(device.kind, it), it.quantity(device.amounts[it]))).collect(),
            id: device.id.as_ref().into(),
            extension: Extension { vfs: vfs.collect() },
            exclusive_policy: if device.owns_switch { ExclusivePolicy::PCIeLevel } else { ExclusivePolicy::Unset },
        })
    }

    fn read(&self, kind: DeviceKind) -> Result<GrantedDevice, String> {
        let amounts = read_amounts(kind, &self.resources).map_err(|error| error.to_string())?;
        if amounts.is_zero() {
            return Err(format!("names no amount of the {}", kind.noun()));
        }
        Ok(GrantedDevice {
            recipient: Recipient::EveryContainer,
            kind,
            id: self.id.as_str().into(),
            minor: Some(self.minor),
            amounts,
            vfs: self.extension.vfs.iter().map(Into::into).collect(),
            owns_switch: self.exclusive_policy == ExclusivePolicy::PCIeLevel,
        })
    }
}
