//! The room on each of a node's devices, for one class of pod.

use smallvec::SmallVec;

use super::{amounts::Amounts, kind::PerKind, room::Room, sets::DeviceSet};

pub(crate) type Offer = PerKind<Shelf>;

/// The offer for one kind of device.
#[derive(Clone, Debug, Default)]
pub(crate) struct Shelf {
    /// By position. Empty for a device that is unhealthy or on another pod's switch.
    pub rooms: SmallVec<[Room; 8]>,
    /// In use by a pod, or reserved for someone else.
    pub busy: DeviceSet,
    /// On a switch that someone else has to itself.
    pub locked: DeviceSet,
    /// The sum over healthy devices.
    pub free: Amounts,
}
