//! Places Reservations, keeps their status, expires them and cleans them up, as koord-scheduler would.

mod controller;
mod placer;
mod writer;

pub use self::{controller::manage_reservations, writer::ReservationWriter};
