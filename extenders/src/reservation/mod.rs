//! Koordinator's Reservation: devices held on a node for pods that do not exist yet.

mod claim;
mod limits;

pub(crate) use claim::Claim;
use claim::Owner;
use jiff::{SignedDuration, Timestamp};
pub(crate) use limits::Limits;
use serde::{Deserialize, Serialize, de::DeserializeOwned};
use serde_json::Value;

use crate::{
    allocation::{AllocationError, Grant, ReservationRef},
    field::{self, FieldError},
    objects::{Meta, Pod, ResourceList, StringMap, Taint, Text},
    request::{Request, RequestError},
};

pub const RESERVATION_AFFINITY: &str = "scheduling.koordinator.sh/reservation-affinity";
pub const RESERVATION_IGNORED: &str = "scheduling.koordinator.sh/reservation-ignored";
pub const RESERVATION_ORDER: &str = "scheduling.koordinator.sh/reservation-order";
pub const RESTRICTED_OPTIONS: &str = "scheduling.koordinator.sh/reservation-restricted-options";
pub const NODE_RESERVATION: &str = "node.koordinator.sh/reservation";

const DEFAULT_TTL: SignedDuration = SignedDuration::from_hours(24);

pub type ReservationError = FieldError;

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
    pub grant: Result<Option<Grant>, AllocationError>,
    /// The first malformed field. Such a Reservation keeps its devices but serves nobody.
    pub problem: Option<ReservationError>,
    /// False when only its metadata, phase and node are known.
    pub is_readable: bool,
    /// The lowest is used first.
    pub(crate) order: Option<i64>,
    pub(crate) limits: Limits,
    owners: Vec<Owner>,
    /// Those that keep pods away, with `unschedulable` as one more.
    taints: Vec<Taint>,
    allocate_once: bool,
    expires_at: Option<Timestamp>,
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
    /// The hold's remainder plus the node's free room.
    Aligned,
    /// What the hold has reserved comes only from the hold.
    Restricted,
}

/// Reads fields one at a time, so that a bad one spoils only itself.
#[derive(Default)]
struct Reader {
    problem: Option<FieldError>,
}

impl Reader {
    fn keep<T: Default>(&mut self, result: Result<T, FieldError>) -> T {
        result.unwrap_or_else(|error| {
            self.problem.get_or_insert(error);
            T::default()
        })
    }

    /// `path` is the name of `part`, a dot and the field.
    fn field<T: DeserializeOwned + Default>(&mut self, part: &Value, path: &str) -> T {
        let name = path.rsplit('.').next().unwrap_or(path);
        self.keep(field::read(path, &part[name]))
    }
}

impl Reservation {
    pub fn parse(metadata: &Meta, spec: &Value, status: &Value) -> Self {
        let mut reader = Reader::default();
        let grant = Grant::recorded_on(metadata);
        reader.problem = grant.as_ref().err().cloned();

        let mut template: Pod = reader.field(spec, "spec.template");
        if template.spec.has_unread_rules && template.flaw.is_none() {
            let problem = "has too many node selector, affinity and toleration rules";
            reader.keep::<()>(Err(FieldError::new("spec.template", problem)));
        }
        overlay(&mut template.metadata.labels, &metadata.labels);
        overlay(&mut template.metadata.annotations, &metadata.annotations);

        let mut taints: Vec<Taint> = reader.field(spec, "spec.taints");
        taints.retain(|taint| taint.effect != "PreferNoSchedule");
        if reader.field::<bool>(spec, "spec.unschedulable") {
            let key = "node.kubernetes.io/unschedulable".into();
            taints.push(Taint { key, effect: "NoSchedule".into(), ..Taint::default() });
        }

        // A phase that we cannot read may still be one that holds devices.
        let phase = field::read("status.phase", &status["phase"]).map(Some);
        let allocatable: ResourceList = reader.field(status, "status.allocatable");
        let ttl = reader.field::<Option<Text>>(spec, "spec.ttl").as_deref().map(parse_ttl).transpose();
        let ttl = reader.keep(ttl).unwrap_or(DEFAULT_TTL);
        Self {
            phase: reader.keep(phase).unwrap_or(Phase::Waiting),
            node_name: reader.field(status, "status.nodeName"),
            policy: reader.field(spec, "spec.allocatePolicy"),
            order: metadata.label(RESERVATION_ORDER).and_then(|order| order.parse().ok()).filter(|&order| order != 0),
            limits: reader.keep(Limits::of(metadata, &allocatable)),
            owners: reader.field(spec, "spec.owners"),
            allocate_once: reader.field::<Option<bool>>(spec, "spec.allocateOnce").unwrap_or(true),
            expires_at: expiry(metadata, ttl, reader.field(spec, "spec.expires")),
            metadata: metadata.clone(),
            status: status.clone(),
            problem: reader.problem,
            is_readable: true,
            template,
            taints,
            grant,
        }
    }

    /// Of an object that could not be decoded. It keeps the devices that it was given, and is left alone.
    pub fn unreadable(metadata: &Meta, status: &Value, problem: FieldError) -> Self {
        Self { problem: Some(problem), is_readable: false, ..Self::parse(metadata, &Value::Null, status) }
    }

    pub fn holds_devices(&self) -> bool {
        matches!(self.phase, Phase::Available | Phase::Waiting) && !self.node_name.is_empty()
    }

    pub fn allocate_once(&self) -> bool {
        self.allocate_once
    }

    /// None when it never expires.
    pub fn expires_at(&self) -> Option<Timestamp> {
        self.expires_at
    }

    pub fn reference(&self) -> ReservationRef {
        ReservationRef { name: self.metadata.name.clone(), uid: self.metadata.uid.clone() }
    }

    /// The request for placing the Reservation itself. It neither consumes nor borrows another hold.
    pub fn request(&self, hosted: impl Fn(&str) -> bool) -> Result<Option<Request>, RequestError> {
        let claim = |_: &Meta| self.problem.clone().map_or(Ok(Claim::Hold(self.policy)), Err);
        Request::claiming(&self.template, hosted, claim)
    }

    fn is_consumable(&self) -> bool {
        self.phase == Phase::Available && self.problem.is_none() && self.metadata.deletion_timestamp.is_none()
    }
}

fn overlay(under: &mut StringMap, over: &StringMap) {
    over.iter().for_each(|(key, value)| under.insert(key, value.clone()));
}

fn parse_ttl(text: &str) -> Result<SignedDuration, FieldError> {
    // Go takes a bare zero.
    let ttl = if text == "0" { Some(SignedDuration::ZERO) } else { text.parse().ok() };
    let malformed = || FieldError::new("spec.ttl", format_args!("{text:?} is not a duration such as 90m or 0s"));
    ttl.filter(|ttl| !ttl.is_negative()).ok_or_else(malformed)
}

fn expiry(metadata: &Meta, ttl: SignedDuration, expires: Option<Timestamp>) -> Option<Timestamp> {
    if ttl.is_zero() {
        return None;
    }
    // The API server fills in the default ttl, which must not cut a later `expires` short.
    if expires.is_some() && ttl == DEFAULT_TTL {
        return expires;
    }
    let created = metadata.creation_timestamp.as_ref().and_then(|created| created.parse::<Timestamp>().ok());
    created.and_then(|created| created.checked_add(ttl).ok()).into_iter().chain(expires).min()
}
