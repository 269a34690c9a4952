//! Plans a node for each pending Volcano pod and writes it as `status.nominatedNodeName`. Volcano knows only totals, so
//! this is how it comes to choose a node whose cards have room. It is only a hint: Volcano's rules and the commit still run.

mod claiming;
mod consulting;
mod controller;
mod gangs;
mod idle_clock;
mod planner;
mod pods;
mod state;
mod tracked;
mod write;

pub use self::{controller::nominate_pods, write::NominationWriter};
