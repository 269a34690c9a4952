//! koordlet, Koordinator's node agent. It gives every container of a pod the same devices, by minor.

mod admission;
mod agent;
mod hints;
mod inventory;
mod names;
mod partitions;
mod record;
mod request;
mod reservation;
mod spelling;
mod table;

pub(crate) use self::reservation::{BORROWING, reservation_use};
pub use self::{
    agent::Koordlet,
    inventory::{device_with_cards, read_inventory},
    names::{
        DEVICE_ALLOCATED, GPU_CORE, GPU_MEMORY, GPU_MEMORY_RATIO, GPU_SHARED, KOORDINATOR_API, RESERVATION_ALLOCATED,
        dimension_of, short_name,
    },
    record::{grant_annotations, read_grant},
    reservation::{ReservationStatus, read_reservation, reservation_record},
};
