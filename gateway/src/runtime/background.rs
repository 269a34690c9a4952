//! Starts each controller with the handles that it needs.

use std::sync::Arc;

use crate::{
    admission::{Reviewer, release_watched_pods},
    controllers::{
        NominationWriter, Planner, PlannerInputs, PodWriter, ReservationWriter, manage_reservations, mark_pods,
        nominate_pods, publish_allocatable, wake_pods,
    },
    scheduling::Scheduling,
    support::fault::Fault,
};

pub fn start_controllers(scheduling: &Scheduling, reviewer: &Arc<Reviewer>, fault: &Fault) {
    let Scheduling { ledger, cluster, claims, history, locks, volcano, gate, metrics, .. } = scheduling;
    let (leadership, settings) = (|| scheduling.leadership.clone(), || scheduling.settings.clone());
    let pods = || PodWriter { ledger: ledger.clone(), cluster: cluster.clone(), locks: locks.clone() };

    fault.supervise("allocatable", publish_allocatable(ledger.clone(), cluster.clone(), leadership(), settings()));
    fault.supervise("mark", mark_pods(pods(), leadership(), settings()));
    fault.supervise("release", release_watched_pods(reviewer.clone(), gate.clone(), pods(), leadership()));
    fault.supervise("wake", wake_pods(pods(), leadership(), settings(), history.clone()));

    let writer = ReservationWriter::new(ledger.clone(), claims.clone(), cluster.clone(), leadership());
    fault.supervise("reservations", manage_reservations(writer, leadership(), settings()));

    let planner = Planner::new(PlannerInputs {
        ledger: ledger.clone(),
        settings: settings(),
        claims: claims.clone(),
        history: history.clone(),
        volcano: volcano.clone(),
    });
    let writer = NominationWriter::new(pods(), claims.clone(), metrics.clone());
    fault.supervise("planner", nominate_pods(planner, writer, leadership()));
}
