//! Devices, requests and grants, in no node agent's spelling.

mod amounts;
mod demand;
mod device;
mod grant;
mod inventory;
mod kind;
mod managed;
mod owner;
mod partitions;
mod privileges;
mod request;
mod request_error;
mod reservation;
mod reservation_use;
mod room;
mod sets;
mod shelf;
mod strategy;
mod topology;
mod vendors;

pub use self::{
    amounts::{Amounts, Dimension, WHOLE},
    demand::{Constraints, Demand},
    device::{Device, LabelSets, MAX_VFS_PER_DEVICE},
    grant::{Grant, GrantedDevice, Recipient, ReservationRef, VirtualFunction},
    inventory::{DeviceList, Inventory, ListError, LostUse, MAX_DEVICES_PER_KIND},
    kind::{DeviceKind, Family, PerKind},
    managed::ManagedResources,
    partitions::{PartitionSpec, Partitioning},
    privileges::{Namespaces, Privilege, Privileged, Privileges},
    request::{ContainerRequest, Joint, Request, Rules},
    request_error::RequestError,
    reservation::{Phase, Policy, Reservation},
    sets::{DeviceSet, VfSet},
    strategy::Strategy,
    topology::Scope,
    vendors::{AMD_GPU, DCU_GPU, GPU_MODEL, MODEL_LABELS, NVIDIA_GPU, VENDOR_GPUS},
};
pub(crate) use self::{
    device::{Matches, position_of_minor},
    partitions::{Partition, PartitionTable},
    reservation::{Limit, Limits},
    reservation_use::{ReservationAffinity, ReservationUse},
    room::Room,
    shelf::{Offer, Shelf},
    strategy::preferred_strategy,
    topology::{Branch, Topology},
    vendors::looks_like_gpu,
};
