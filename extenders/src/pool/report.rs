//! A pool as operators see it.

use serde::{Deserialize, Serialize};

use super::{Hold, Pool};
use crate::{
    amounts::Amounts,
    kind::DeviceKind,
    objects::Text,
    reservation::{Phase, Policy},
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
    pub total: Amounts,
    /// By pods, inside Reservations or not.
    pub used: Amounts,
    /// By Reservations, and not yet consumed.
    pub held: Amounts,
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
    pub devices: Vec<HeldDevice>,
    pub problem: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct HeldDevice {
    pub kind: DeviceKind,
    pub minor: u32,
    pub reserved: Amounts,
    pub consumed: Amounts,
}

impl Pool {
    pub fn report(&self) -> PoolReport {
        let positions = |kind| (0..self.inventory.devices(kind).len()).map(move |position| (kind, position));
        let devices = DeviceKind::ALL.into_iter().flat_map(positions);
        PoolReport {
            devices: devices.map(|(kind, position)| self.device_report(kind, position)).collect(),
            reservations: self.holds.iter().map(|hold| self.reservation_report(hold)).collect(),
        }
    }

    fn device_report(&self, kind: DeviceKind, position: usize) -> DeviceReport {
        let device = &self.inventory.devices(kind)[position];
        DeviceReport {
            kind,
            minor: device.minor,
            id: device.id.as_ref().into(),
            healthy: device.healthy,
            total: device.total,
            used: self.used.amounts(kind, position),
            held: self.holds.iter().map(|hold| hold.remainder(kind, position)).sum(),
            vfs_total: device.vfs.len() as u32,
            vfs_used: self.used.vfs(kind, position).len(),
            numa: device.numa,
            pcie: device.pcie.clone(),
        }
    }

    fn reservation_report(&self, hold: &Hold) -> ReservationReport {
        let held = |kind| {
            hold.held.devices[kind].iter().map(move |position| HeldDevice {
                kind,
                minor: self.inventory.devices(kind)[position].minor,
                reserved: hold.held.amounts(kind, position),
                consumed: hold.consumed.amounts(kind, position),
            })
        };
        let reservation = &hold.reservation;
        ReservationReport {
            name: reservation.metadata.name.clone(),
            phase: reservation.phase,
            policy: reservation.policy,
            consumers: hold.consumers,
            devices: DeviceKind::ALL.into_iter().flat_map(held).collect(),
            problem: reservation.problem.as_ref().map(ToString::to_string),
        }
    }
}
