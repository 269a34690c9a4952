//! The devices that a pod or Reservation was given.

use std::sync::Arc;

use super::{amounts::Amounts, kind::DeviceKind};
use crate::objects::Text;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Grant {
    /// In order of container, then kind, then position on the node.
    pub devices: Box<[GrantedDevice]>,
    pub reservation: Option<ReservationRef>,
}

#[derive(Clone, Debug, PartialEq)]
pub struct GrantedDevice {
    pub recipient: Recipient,
    pub kind: DeviceKind,
    /// A GPU's UUID or a bus address. An agent that goes by `minor` may have recorded none.
    pub id: Arc<str>,
    /// Set by an agent that gives the container whichever device has this minor, whatever its id.
    pub minor: Option<u32>,
    pub amounts: Amounts,
    pub vfs: Box<[VirtualFunction]>,
    /// No other pod may use a device of this kind on the same PCIe switch.
    pub owns_switch: bool,
}

/// The containers that devices are for, by position in `initContainers` or `containers`.
/// The order is that in which they are served.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum Recipient {
    EveryContainer,
    Sidecar(u16),
    /// It ends before the next init container or any app container starts, so they can reuse its share.
    Init(u16),
    App(u16),
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct VirtualFunction {
    pub minor: i32,
    pub bus_id: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct ReservationRef {
    pub name: Text,
    pub uid: Text,
}

impl Grant {
    pub fn of_kind(&self, kind: DeviceKind) -> impl Iterator<Item = &GrantedDevice> {
        self.devices.iter().filter(move |device| device.kind == kind)
    }

    pub fn has(&self, kind: DeviceKind) -> bool {
        self.of_kind(kind).next().is_some()
    }

    /// The minors that it records. `Inventory::minors_of` also finds those of devices recorded by id.
    pub fn minors(&self, kind: DeviceKind) -> impl Iterator<Item = u32> {
        self.of_kind(kind).filter_map(|device| device.minor)
    }
}
