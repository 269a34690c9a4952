//! The leader's background work. Each controller acts when the ledger reports a change or a timer of its own is due.

mod agenda;
mod allocatable;
mod nomination;
mod pod_chores;
mod pod_writer;
mod reporting;
mod reservations;
mod triggers;
mod waiting;
mod waking;
mod writes;

pub use self::{
    allocatable::publish_allocatable,
    nomination::{NominationWriter, nominate_pods},
    pod_chores::{Chore, do_chore, mark_pods},
    pod_writer::PodWriter,
    reporting::report_waiting_pods,
    reservations::{ReservationWriter, manage_reservations},
    triggers::changed_pods,
    waking::wake_pods,
};
