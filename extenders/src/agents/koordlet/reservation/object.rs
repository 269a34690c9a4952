//! Reading a Reservation.

use jiff::{SignedDuration, Timestamp};
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::limits::read_limits;
use crate::{
    agents::koordlet::{
        names::DEVICE_ALLOCATED,
        record::{grant_annotations, read_grant},
    },
    model::{Grant, Phase, Reservation},
    objects::{Custom, FieldError, Meta, Pod, ResourceList, StringMap, Taint, Text, field},
};

const RESERVATION_ORDER: &str = "scheduling.koordinator.sh/reservation-order";

const DEFAULT_TTL: SignedDuration = SignedDuration::from_hours(24);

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

/// One that could not be decoded keeps the devices that it was given, and is left alone.
pub fn read_reservation(object: &Custom) -> Reservation {
    let reservation = read_fields(&object.metadata, &object.spec, &object.status);
    match &object.unreadable {
        Some(why) => {
            Reservation { problem: Some(FieldError::new("Reservation", why)), is_readable: false, ..reservation }
        }
        None => reservation,
    }
}

/// The annotation that records a Reservation's own devices.
pub fn reservation_record(grant: &Grant) -> Vec<(&'static str, String)> {
    grant_annotations(&Grant { reservation: None, ..grant.clone() })
}

fn read_fields(metadata: &Meta, spec: &Value, status: &Value) -> Reservation {
    let mut reader = Reader::default();
    let grant = read_grant(metadata);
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

    // A phase that we cannot read may still be one that keeps devices.
    let phase = field::read("status.phase", &status["phase"]).map(Some);
    let allocatable: ResourceList = reader.field(status, "status.allocatable");
    let ttl = reader.field::<Option<Text>>(spec, "spec.ttl").as_deref().map(parse_ttl).transpose();
    let ttl = reader.keep(ttl).unwrap_or(DEFAULT_TTL);
    Reservation {
        phase: reader.keep(phase).unwrap_or(Phase::Waiting),
        node_name: reader.field(status, "status.nodeName"),
        policy: reader.field(spec, "spec.allocatePolicy"),
        order: metadata.label(RESERVATION_ORDER).and_then(|order| order.parse().ok()).filter(|&order| order != 0),
        limits: reader.keep(read_limits(metadata, &allocatable)),
        owners: reader.field(spec, "spec.owners"),
        allocate_once: reader.field::<Option<bool>>(spec, "spec.allocateOnce").unwrap_or(true),
        expires_at: expiry(metadata, ttl, reader.field(spec, "spec.expires")),
        metadata: metadata.clone(),
        status: status.clone(),
        problem: reader.problem,
        is_readable: true,
        grant_key: DEVICE_ALLOCATED,
        template,
        taints,
        grant,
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
