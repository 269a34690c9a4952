//! The leader's background work. Each controller acts when the ledger reports a change or a timer of its own is due.

mod agenda;
mod allocatable;
mod nomination;
mod pod_chores;
mod pod_writer;
mod reservations;
mod triggers;
mod waiting;
mod waking;
mod writes;

pub use self::{
    allocatable::publish_allocatable,
    nomination::{NominationWriter, Planner, PlannerInputs, nominate_pods, nominee},
    pod_chores::{Chore, do_chore, mark_pods},
    pod_writer::PodWriter,
    reservations::{ReservationWriter, manage_reservations},
    triggers::changed_pods,
    waking::wake_pods,
};
