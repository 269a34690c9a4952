//! Plans a node for each pending Volcano pod and writes it as `status.nominatedNodeName`, so that
//! Volcano makes one predicate call for the pod instead of one for each node and a prioritize.
//! It is only a hint: every predicate and the commit still run.

mod claiming;
mod controller;
mod eligibility;
mod gangs;
mod idle_clock;
mod planner;
mod state;
mod tracked;
mod write;

pub use self::{
    controller::nominate_pods,
    eligibility::nominee,
    state::{Planner, PlannerInputs},
    write::NominationWriter,
};
