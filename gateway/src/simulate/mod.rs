//! Replays a trace of pods through the production ledger, to compare configs before deploying one.
//!
//! `load` reads the input, `arrivals` orders it for one seed, `replay` places it under one config,
//! and `summary` averages the seeds for the terminal, for JSON and for the `report`.

mod arrivals;
mod compare;
mod dump;
mod load;
mod openb;
pub mod placements;
mod replay;
pub mod report;
mod sheet;
mod summary;
mod synthetic;
mod trace;

pub use self::{
    arrivals::Protocol,
    compare::{Candidate, compare},
    trace::Trace,
};
