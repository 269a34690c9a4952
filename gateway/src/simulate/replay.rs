//! One run: the ledger sees the same calls, in the same order, as it does when serving.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use compact_str::ToCompactString;
use extenders::{
    ledger::{Applicant, Hosting, Ledger},
    model::{DeviceKind, Grant, GrantedDevice, WHOLE},
    objects::{Object, ObjectKind, OwnerReference, Pod, Text},
};
use indicatif::ProgressBar;
use jiff::Timestamp;

use super::{
    arrivals::{Event, Schedule},
    trace::Trace,
};

/// How far one run moves the progress bar.
pub const PROGRESS_STEPS: u64 = 100;

/// What became of one arrival.
pub struct Placement {
    /// A position in `Trace::jobs`.
    pub job: usize,
    /// None when no node could take it.
    pub node: Option<Text>,
    pub cards: Vec<u32>,
    pub decided_in: Duration,
    /// What has arrived and not left, failed pods included, in percent of the cluster's GPUs.
    pub offered: f64,
    /// In percent of the cluster's GPUs, once this pod is placed.
    pub unallocated: f64,
}

pub fn run(trace: &Trace, schedule: &Schedule, hosting: &Arc<Hosting>, progress: &ProgressBar) -> Vec<Placement> {
    let mut ledger = empty_cluster(trace, schedule, hosting);
    let (mut placements, mut taken) = (Vec::<Placement>::new(), Vec::new());
    let (mut offered, mut allocated, mut steps) = (0.0, 0.0, 0);
    for (done, event) in (1..).zip(&schedule.events) {
        match *event {
            Event::Leave(arrival) => {
                ledger.forget_pod(&arrival.to_compact_string());
                offered -= trace.jobs[placements[arrival].job].load;
                allocated -= taken[arrival];
            }
            Event::Arrive(job) => {
                let (mut pod, load) = (trace.jobs[job].timed.pod.clone(), trace.jobs[job].load);
                pod.metadata.uid = placements.len().to_compact_string();
                if trace.replicas > 1 {
                    let (kind, uid) = ("ReplicaSet".into(), (placements.len() / trace.replicas).to_compact_string());
                    pod.metadata.owner_references =
                        vec![OwnerReference { kind, uid, controller: Some(true), ..Default::default() }];
                }
                let (place, decided_in) = admit(&mut ledger, Arc::new(pod));
                let (cards, took) = match &place {
                    Some((node, Some(grant))) => {
                        let shares = grant.of_kind(DeviceKind::Gpu).map(|card| percent_of_card(&ledger, node, card));
                        (
                            ledger.inventory(node).map(|it| it.minors_of(grant, DeviceKind::Gpu)).unwrap_or_default(),
                            shares.sum(),
                        )
                    }
                    Some((_, None)) => (Vec::new(), load),
                    None => (Vec::new(), 0.0),
                };
                offered += load;
                allocated += took;
                taken.push(took);
                placements.push(Placement {
                    job,
                    node: place.map(|(node, _)| node),
                    cards,
                    decided_in,
                    offered: 100.0 * offered / trace.capacity(),
                    unallocated: 100.0 - 100.0 * allocated / trace.capacity(),
                });
            }
        }
        let reached = done * PROGRESS_STEPS / schedule.events.len() as u64;
        if reached > steps {
            progress.inc(reached - std::mem::replace(&mut steps, reached));
        }
    }
    placements
}

fn empty_cluster(trace: &Trace, schedule: &Schedule, hosting: &Arc<Hosting>) -> Ledger {
    let mut ledger = Ledger::new(hosting.clone());
    for host in schedule.hosts.iter().map(|&at| &trace.hosts[at]) {
        ledger.apply(Object::Node(host.node.clone()));
        host.device.iter().for_each(|device| ledger.apply(Object::Device(device.clone())));
    }
    for resident in &trace.residents {
        let mut pod = resident.clone();
        // Arrivals are numbered, and a dump's own UIDs must not be mistaken for theirs.
        pod.metadata.uid.insert_str(0, "resident-");
        ledger.apply(Object::Pod(pod));
    }
    ObjectKind::ESSENTIAL.into_iter().for_each(|kind| ledger.end_list(kind));
    ledger
}

/// Binds the pod or forgets it. The time covers the decision, not the watch event that follows.
fn admit(ledger: &mut Ledger, pod: Arc<Pod>) -> (Option<(Text, Option<Grant>)>, Duration) {
    let started = Instant::now();
    ledger.learn_pod(pod.clone());
    let place = Applicant::new(pod.clone(), ledger.hosting()).ok().and_then(|applicant| {
        let node = ledger.best_node(&applicant)?.clone();
        let grant = ledger.commit(&applicant, &node).ok()?;
        Some((node, grant))
    });
    let decided_in = started.elapsed();
    match &place {
        Some((node, grant)) => {
            let plan = grant.as_ref().and_then(|grant| ledger.bind_plan(&pod, node, grant, Timestamp::UNIX_EPOCH));
            let bound = plan.unwrap_or_default().applied_to(Arc::unwrap_or_clone(pod), node);
            ledger.learn_pod(Arc::new(bound));
        }
        None => ledger.forget_pod(&pod.metadata.uid),
    }
    (place, decided_in)
}

/// By bytes where the card has them, since the recorded ratio is rounded down.
fn percent_of_card(ledger: &Ledger, node: &str, granted: &GrantedDevice) -> f64 {
    match ledger.inventory(node).and_then(|inventory| inventory.device_of(granted)).map(|card| card.total.memory) {
        Some(bytes @ 1..) => WHOLE as f64 * granted.amounts.memory as f64 / bytes as f64,
        _ => granted.amounts.ratio as f64,
    }
}
