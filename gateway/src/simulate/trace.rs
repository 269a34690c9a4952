//! The nodes and pods to replay, whatever they were read from.

use std::path::PathBuf;

use extenders::{
    agents::{
        Agents, Requests,
        koordlet::{device_with_cards, read_inventory},
    },
    model::{DeviceKind, Dimension, WHOLE},
    objects::{Custom, Node, Pod},
};
use serde::Serialize;

use super::sheet::SheetError;
use crate::support::manifests::ManifestError;

/// For cards whose memory the input does not give. It divides by 100, so percentages add up exactly.
pub const ASSUMED_CARD_BYTES: i64 = 25 << 30;

#[derive(Debug, thiserror::Error)]
pub enum TraceError {
    #[error(transparent)]
    Manifest(#[from] ManifestError),
    #[error("{}: {}", .0.display(), .1)]
    Sheet(PathBuf, SheetError),
    #[error("node {0}: {1}")]
    Node(String, String),
    #[error("no node has a healthy GPU")]
    NoCards,
    #[error("there is no pod to replay")]
    NoPods,
    #[error("no pod asks for a GPU, so no number of them fills the cluster")]
    NothingToFillWith,
    #[error("the run would take about {0} arrivals, and the limit is {1}; use fewer nodes or a lower --fill")]
    TooLong(u64, u64),
}

pub struct Trace {
    pub hosts: Vec<Host>,
    /// Pods that belong to their node, and so are there from the start.
    pub residents: Vec<Pod>,
    pub jobs: Vec<Job>,
    pub cards: usize,
    /// How many copies of a sampled job arrive in a row. Several are the replicas of one Deployment.
    pub replicas: usize,
    /// What was assumed or left out.
    pub notes: Vec<String>,
}

pub struct Host {
    pub node: Node,
    pub device: Option<Custom>,
}

/// A pending pod, with its times in any one unit.
pub struct TimedPod {
    pub pod: Pod,
    pub arrives: Option<f64>,
    pub leaves: Option<f64>,
}

pub struct Job {
    pub timed: TimedPod,
    pub kind: JobKind,
    /// The GPU memory that it asks for, in percent of a card.
    pub load: f64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum JobKind {
    CpuOnly,
    Share,
    OneCard,
    MultiCard,
}

impl Trace {
    /// In the unit of `Job::load`.
    pub fn capacity(&self) -> f64 {
        self.cards as f64 * WHOLE as f64
    }

    pub(super) fn new(
        hosts: Vec<Host>,
        residents: Vec<Pod>,
        pods: Vec<TimedPod>,
        mut notes: Vec<String>,
    ) -> Result<Self, TraceError> {
        let (mut cards, mut bytes) = (0, 0.0);
        for Custom { metadata, spec, .. } in hosts.iter().filter_map(|host| host.device.as_ref()) {
            let inventory = read_inventory(metadata, spec)
                .map_err(|error| TraceError::Node(metadata.name.to_string(), error.to_string()))?;
            cards += inventory.devices(DeviceKind::Gpu).iter().filter(|card| card.healthy).count();
            bytes += inventory.capacity(DeviceKind::Gpu).memory as f64;
        }
        if cards == 0 {
            return Err(TraceError::NoCards);
        }
        let (mut jobs, mut invalid) = (Vec::new(), Vec::new());
        for timed in pods {
            match Agents::INSTALLED.requests(&timed.pod, &|_| true) {
                Ok(request) => jobs.push(Job::new(timed, request, (bytes / cards as f64).max(1.0))),
                Err(error) => invalid.push(format!("{}: {error}", timed.pod.metadata.name)),
            }
        }
        if let Some(first) = invalid.first() {
            notes.push(format!("Pods left out for an invalid request: {}. The first is {first}.", invalid.len()));
        }
        if jobs.is_empty() {
            return Err(TraceError::NoPods);
        }
        Ok(Self { hosts, residents, jobs, cards, replicas: 1, notes })
    }
}

impl Host {
    /// A node with identical cards and no topology.
    pub fn with_cards(node: Node, cards: usize, bytes: i64) -> Self {
        let device = (cards > 0).then(|| device_with_cards(node.metadata.clone(), cards, bytes));
        Self { node, device }
    }
}

impl Job {
    fn new(timed: TimedPod, request: Option<Requests>, mean_card_bytes: f64) -> Self {
        let Some(demand) = request.as_ref().and_then(|request| request.demand(DeviceKind::Gpu)) else {
            return Self { timed, kind: JobKind::CpuOnly, load: 0.0 };
        };
        let each = match demand.size_dimension() {
            Dimension::Memory => WHOLE as f64 * (demand.each.memory as f64 / mean_card_bytes).min(1.0),
            _ => demand.each.ratio as f64,
        };
        let kind = match demand.count {
            2.. => JobKind::MultiCard,
            _ if demand.is_share() => JobKind::Share,
            _ => JobKind::OneCard,
        };
        Self { timed, kind, load: each * f64::from(demand.count) }
    }
}

impl JobKind {
    pub const ALL: [Self; 4] = [Self::CpuOnly, Self::Share, Self::OneCard, Self::MultiCard];

    pub fn label(self) -> &'static str {
        match self {
            Self::CpuOnly => "CPU only",
            Self::Share => "share of a card",
            Self::OneCard => "one card",
            Self::MultiCard => "several cards",
        }
    }
}
