//! A pool as operators see it.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::{reported_amounts::ReportedAmounts, reserved::Reserved, state::Pool};
use crate::{
    model::{DeviceKind, Phase, Policy},
    objects::Text,
};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct PoolReport {
    pub devices: Vec<DeviceReport>,
    pub reservations: Vec<ReservationReport>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct DeviceReport {
    pub kind: DeviceKind,
    pub minor: u32,
    pub id: Text,
    pub healthy: bool,
    pub total: ReportedAmounts,
    /// By pods, inside Reservations or not.
    pub used: ReportedAmounts,
    /// By Reservations, and not yet consumed.
    pub held: ReportedAmounts,
    pub vfs_total: u32,
    pub vfs_used: u32,
    pub numa: Option<i32>,
    pub pcie: Option<Text>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReservationReport {
    pub name: Text,
    pub phase: Phase,
    pub policy: Policy,
    pub consumers: u32,
    pub devices: Vec<ReservedDevice>,
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReservedDevice {
    pub kind: DeviceKind,
    pub minor: u32,
    pub reserved: ReportedAmounts,
    pub consumed: ReportedAmounts,
}

impl Pool {
    pub fn report(&self) -> PoolReport {
        self.report_of(|_| true)
    }

    pub(crate) fn report_of(&self, is_shown: impl Fn(DeviceKind) -> bool) -> PoolReport {
        let kinds = DeviceKind::ALL.into_iter().filter(|kind| is_shown(*kind));
        let positions = |kind| (0..self.inventory.devices(kind).len()).map(move |position| (kind, position));
        let devices = kinds.clone().flat_map(positions);
        PoolReport {
            devices: devices.map(|(kind, position)| self.device_report(kind, position)).collect(),
            reservations: self
                .reservations
                .iter()
                .map(|reserved| self.reservation_report(reserved, kinds.clone()))
                .collect(),
        }
    }

    fn device_report(&self, kind: DeviceKind, position: usize) -> DeviceReport {
        let device = &self.inventory.devices(kind)[position];
        let of_kind = |amounts| ReportedAmounts::new(kind, amounts);
        DeviceReport {
            kind,
            minor: device.minor,
            id: device.id.as_ref().into(),
            healthy: device.healthy,
            total: of_kind(device.total),
            used: of_kind(self.used.amounts(kind, position)),
            held: of_kind(self.reservations.iter().map(|reserved| reserved.remainder(kind, position)).sum()),
            vfs_total: device.vfs.len() as u32,
            vfs_used: self.used.vfs(kind, position).len(),
            numa: device.numa,
            pcie: device.pcie.clone(),
        }
    }

    fn reservation_report(&self, reserved: &Reserved, kinds: impl Iterator<Item = DeviceKind>) -> ReservationReport {
        let devices = |kind| {
            reserved.all.devices[kind].iter().map(move |position| ReservedDevice {
                kind,
                minor: self.inventory.devices(kind)[position].minor,
                reserved: ReportedAmounts::new(kind, reserved.all.amounts(kind, position)),
                consumed: ReportedAmounts::new(kind, reserved.consumed.amounts(kind, position)),
            })
        };
        let reservation = &reserved.reservation;
        ReservationReport {
            name: reservation.metadata.name.clone(),
            phase: reservation.phase,
            policy: reservation.policy,
            consumers: reserved.consumers,
            devices: kinds.flat_map(devices).collect(),
            problem: reservation.problem.as_ref().map(ToString::to_string),
        }
    }
}

impl fmt::Debug for Pool {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.report().fmt(f)
    }
}
