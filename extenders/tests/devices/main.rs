//! One node's device logic, through the crate's public interface.

mod formats;
mod model;
mod placement;
mod preemption;
mod properties;
mod requests;
mod reservations;
mod support;
