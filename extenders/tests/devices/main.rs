//! Device logic and the ledger, through the crate's public interface.

mod agents;
mod cluster;
mod expansion;
mod formats;
mod ledger;
mod ledger_properties;
mod model;
mod packing;
mod placement;
mod preemption;
mod properties;
mod quantities;
mod replicas;
mod requests;
mod reservations;
mod rules;
mod support;
mod toy_agent;
mod waiting;
