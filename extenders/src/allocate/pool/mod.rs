//! One node's devices with what is in use and reserved on them.
//!
//! Charging only adds up. What a pod could get is worked out on the first question after a change, and kept.

mod choice;
mod consuming;
mod containers;
mod offer;
mod one_container;
mod report;
mod reported_amounts;
mod reserved;
mod source;
mod state;
mod summary;
mod usage;

pub use self::{
    report::{DeviceReport, PoolReport, ReservationReport},
    state::Pool,
};
