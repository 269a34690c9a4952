//! The whole cluster as operators see it, for `/api`, the status page and the gauges.
//!
//! The ledger is locked for one node at a time, so a survey delays no commit, and is not one instant's
//! picture. It takes long on a large cluster: call it off the async threads.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    allocate::DeviceReport,
    ledger::NodeReport,
    model::{Amounts, DeviceKind, Dimension, Phase},
    objects::{Pod, Text},
};
use foldhash::HashSet;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use crate::{cluster::SharedLedger, scheduling::Scheduling};

const UNASKED_AFTER: Duration = Duration::from_secs(60);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CardState {
    Free,
    Partial,
    Full,
    Unhealthy,
}

/// The GPUs of some nodes. Amounts are in cards, by memory, and leave out unhealthy ones.
#[derive(Default)]
pub struct Totals {
    counts: [usize; CardState::ALL.len()],
    used: f64,
    /// Free room on cards that are partly taken.
    scattered: f64,
}

/// A pending pod that asks for a managed resource.
pub struct WaitingPod {
    pub pod: Arc<Pod>,
    pub age: Option<Duration>,
    /// It has waited a minute with no scheduler asking us about it, and not because we refused it.
    pub is_unasked: bool,
}

/// A Reservation, wherever it is or is not.
#[derive(Serialize, Deserialize)]
pub struct ReservationSummary {
    pub name: Text,
    pub phase: Phase,
    pub node: Option<Text>,
    pub problem: Option<String>,
}

/// Sorted.
pub fn node_names(ledger: &SharedLedger) -> Vec<Text> {
    let mut names: Vec<Text> = ledger.read().node_names().cloned().collect();
    names.sort_unstable();
    names
}

pub fn nodes(ledger: &SharedLedger) -> impl Iterator<Item = NodeReport> {
    node_names(ledger).into_iter().filter_map(|name| ledger.read().report(&name))
}

pub fn reservations(ledger: &SharedLedger) -> Vec<ReservationSummary> {
    let known: Vec<_> = ledger.read().reservations().cloned().collect();
    let mut summaries: Vec<_> = known
        .iter()
        .map(|reservation| ReservationSummary {
            name: reservation.metadata.name.clone(),
            phase: reservation.phase,
            node: Some(reservation.node_name.clone()).filter(|node| !node.is_empty()),
            problem: reservation.problem.as_ref().map(ToString::to_string),
        })
        .collect();
    summaries.sort_by(|a, b| a.name.cmp(&b.name));
    summaries
}

/// The oldest first.
pub fn waiting_pods(scheduling: &Scheduling) -> Vec<WaitingPod> {
    let Scheduling { ledger, history, settings, .. } = scheduling;
    let pending: Vec<Arc<Pod>> = ledger.read().pending_pods().cloned().collect();
    let refused: HashSet<Arc<str>> = history.all_unschedulable().into_iter().map(|(uid, _)| uid).collect();
    let (extenders, now) = (settings.current(), Timestamp::now());
    let describe = |pod: Arc<Pod>| {
        let created = pod.metadata.creation_timestamp.as_ref().and_then(|text| text.parse::<Timestamp>().ok());
        let age = created.map(|created| now.duration_since(created).try_into().unwrap_or_default());
        let uid = pod.metadata.uid.as_str();
        let silence = history.last_asked(uid).as_ref().map(Instant::elapsed).or(age);
        let is_held_back = !pod.spec.scheduling_gates.is_empty() || refused.contains(uid);
        WaitingPod { is_unasked: silence >= Some(UNASKED_AFTER) && !is_held_back, pod, age }
    };
    let mut waiting: Vec<_> =
        pending.into_iter().filter(|pod| extenders.config.is_managed(pod)).map(describe).collect();
    waiting.sort_by(|a, b| b.age.cmp(&a.age).then_with(|| a.pod.metadata.name.cmp(&b.pod.metadata.name)));
    waiting
}

pub fn devices(node: &NodeReport) -> impl Iterator<Item = &DeviceReport> {
    node.pool.iter().flat_map(|pool| &pool.devices)
}

pub fn cards(node: &NodeReport) -> impl Iterator<Item = &DeviceReport> {
    devices(node).filter(|device| device.kind == DeviceKind::Gpu)
}

/// The part of a card's memory, or of a NIC, that the amounts take: from 0 to 1.
pub fn share(device: &DeviceReport, amounts: &Amounts) -> f64 {
    let sizes = [Dimension::Memory, Dimension::Ratio];
    sizes.into_iter().map(|dimension| share_in(device, amounts, dimension)).fold(0.0, f64::max)
}

pub fn share_in(device: &DeviceReport, amounts: &Amounts, dimension: Dimension) -> f64 {
    match device.total[dimension] {
        0 => 0.0,
        total => (amounts[dimension] as f64 / total as f64).min(1.0),
    }
}

impl CardState {
    pub const ALL: [Self; 4] = [Self::Free, Self::Partial, Self::Full, Self::Unhealthy];

    /// What Reservations hold counts as taken.
    pub fn of(device: &DeviceReport) -> Self {
        match share(device, &(*device.used + *device.held)) {
            _ if !device.healthy => Self::Unhealthy,
            0.0 => Self::Free,
            1.0 => Self::Full,
            _ => Self::Partial,
        }
    }

    pub fn name(self) -> &'static str {
        match self {
            Self::Free => "free",
            Self::Partial => "partial",
            Self::Full => "full",
            Self::Unhealthy => "unhealthy",
        }
    }
}

impl Totals {
    pub fn of<'a>(nodes: impl IntoIterator<Item = &'a NodeReport>) -> Self {
        let mut totals = Self::default();
        for card in nodes.into_iter().flat_map(cards) {
            let state = CardState::of(card);
            totals.counts[state as usize] += 1;
            if state != CardState::Unhealthy {
                totals.used += share(card, &card.used);
            }
            if state == CardState::Partial {
                totals.scattered += 1.0 - share(card, &(*card.used + *card.held));
            }
        }
        totals
    }

    pub fn count(&self, state: CardState) -> usize {
        self.counts[state as usize]
    }

    pub fn cards(&self) -> usize {
        self.counts.iter().sum()
    }

    /// The part that pods have, from 0 to 1.
    pub fn allocated(&self) -> f64 {
        self.used / (self.cards() - self.count(CardState::Unhealthy)).max(1) as f64
    }

    /// The part of the free room that a pod wanting a whole card cannot use, from 0 to 1.
    pub fn fragmentation(&self) -> f64 {
        let free = self.scattered + self.count(CardState::Free) as f64;
        if free > 0.0 { self.scattered / free } else { 0.0 }
    }
}
