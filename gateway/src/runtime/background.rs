//! Starts each controller with the handles that it needs.

use std::sync::Arc;

use crate::{
    admission::{Reviewer, release_watched_pods},
    controllers::{
        NominationWriter, PodWriter, ReservationWriter, manage_reservations, mark_pods, nominate_pods,
        publish_allocatable, report_waiting_pods, wake_pods,
    },
    scheduling::Scheduling,
    support::fault::Fault,
};

pub fn start_controllers(scheduling: &Arc<Scheduling>, reviewer: &Arc<Reviewer>, fault: &Fault) {
    let Scheduling { ledger, cluster, claims, history, locks, gate, metrics, .. } = &**scheduling;
    let (leadership, settings) = (|| scheduling.leadership.clone(), || scheduling.settings.clone());
    let pods = || PodWriter { ledger: ledger.clone(), cluster: cluster.clone(), locks: locks.clone() };

    fault.supervise("allocatable", publish_allocatable(ledger.clone(), cluster.clone(), leadership(), settings()));
    fault.supervise("mark", mark_pods(pods(), leadership(), settings()));
    fault.supervise("release", release_watched_pods(reviewer.clone(), gate.clone(), pods(), leadership()));
    fault.supervise("wake", wake_pods(pods(), leadership(), settings(), history.clone()));

    let writer = ReservationWriter::new(ledger.clone(), claims.clone(), cluster.clone(), leadership());
    fault.supervise("reservations", manage_reservations(writer, leadership(), settings()));

    let writer = NominationWriter::new(pods(), claims.clone(), metrics.clone());
    fault.supervise("planner", nominate_pods(scheduling.clone(), writer));
    fault.supervise("report", report_waiting_pods(scheduling.clone()));
}
