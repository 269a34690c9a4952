//! Koordinator's Reservation object, and the annotations by which pods choose one.

mod affinity;
mod limits;
mod object;
mod status;

pub(crate) use self::affinity::{BORROWING, reservation_use};
pub use self::{
    object::{read_reservation, reservation_record},
    status::ReservationStatus,
};
