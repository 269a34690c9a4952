//! Devices kept on a node for pods that do not exist yet.

use jiff::Timestamp;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::{
    amounts::Dimension,
    grant::{Grant, ReservationRef},
    kind::DeviceKind,
    owner::Owner,
};
use crate::objects::{FieldError, Meta, Pod, Taint, Text};

#[derive(Clone, Debug)]
pub struct Reservation {
    pub metadata: Meta,
    /// `spec.template`, with the Reservation's own labels and annotations laid over it.
    pub template: Pod,
    /// As stored, for whoever keeps it up to date.
    pub status: Value,
    pub phase: Phase,
    /// Where it was placed.
    pub node_name: Text,
    pub policy: Policy,
    /// The devices in its own annotation. An error closes the node that it is on.
    pub grant: Result<Option<Grant>, FieldError>,
    /// The key of that annotation.
    pub(crate) grant_key: &'static str,
    /// The first malformed field. Such a Reservation keeps its devices but serves nobody.
    pub problem: Option<FieldError>,
    /// False when only its metadata, phase and node are known.
    pub is_readable: bool,
    /// The lowest is used first.
    pub(crate) order: Option<i64>,
    pub(crate) limits: Limits,
    pub(crate) owners: Vec<Owner>,
    /// Those that keep pods away, with `unschedulable` as one more.
    pub(crate) taints: Vec<Taint>,
    pub allocate_once: bool,
    /// None when it never expires.
    pub expires_at: Option<Timestamp>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Phase {
    #[default]
    #[serde(alias = "")]
    Pending,
    Available,
    Waiting,
    Succeeded,
    Failed,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Policy {
    /// Allocates as `Aligned` does, but shares a node with no other policy.
    #[default]
    #[serde(alias = "")]
    Default,
    /// What is left of the Reservation plus the node's free room.
    Aligned,
    /// A kind of device that it has reserved comes only from the Reservation.
    Restricted,
}

/// The quantities that a Reservation lets its consumers have, whichever devices they are on.
#[derive(Clone, Debug, Default)]
pub(crate) struct Limits {
    pub amounts: Vec<Limit>,
    pub pods: Option<i64>,
    /// The resource that counts shares of cards, and their number.
    pub shares: Option<(&'static str, i64)>,
}

#[derive(Clone, Debug)]
pub(crate) struct Limit {
    pub kind: DeviceKind,
    pub dimension: Dimension,
    /// Its name in messages.
    pub resource: &'static str,
    /// Zero where the quantity is not limited.
    pub allocatable: i64,
    pub set_aside: i64,
}

impl Reservation {
    pub fn has_devices(&self) -> bool {
        matches!(self.phase, Phase::Available | Phase::Waiting) && !self.node_name.is_empty()
    }

    pub fn reference(&self) -> ReservationRef {
        ReservationRef { name: self.metadata.name.clone(), uid: self.metadata.uid.clone() }
    }

    /// Whether it is open to consumers, and the pod is one of its owners.
    pub(crate) fn serves(&self, pod: &Meta) -> bool {
        self.phase == Phase::Available
            && self.problem.is_none()
            && self.metadata.deletion_timestamp.is_none()
            && self.owners.iter().any(|owner| owner.matches(pod))
    }
}
