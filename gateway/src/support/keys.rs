//! The names that the gateway writes on Kubernetes objects. They are stored, so they never change.

/// On a pod or Reservation: changed only to move its resource version on.
pub const TOUCHED: &str = "extender-gateway.io/touched";
/// A pod condition that does the work of `TOUCHED` where that cannot be written.
pub const FENCED: &str = "extender-gateway.io/Fenced";
/// A scheduling gate that keeps a new pod from Volcano until it is nominated.
pub const NOMINATION_GATE: &str = "extender-gateway.io/nomination";
/// A scheduling gate that keeps a new pod from a scheduler that may not call us, until the Binding gate knows its name.
pub const CALLER_GATE: &str = "extender-gateway.io/unknown-scheduler";
/// On the mutating webhook configuration: the schedulers that have lately called, as a JSON list.
pub const CALLERS: &str = "extender-gateway.io/callers";
/// On a node: the comma-separated resources whose amounts we publish.
pub const PUBLISHED: &str = "extender-gateway.io/published";
/// On the Lease: where the leader takes calls.
pub const LEADER_URL: &str = "extender-gateway.io/url";
/// On a released Lease: its holder has stopped deciding. If the value is a version, nothing is in
/// flight, and a pod watch that has reached it has seen every bind.
pub const SETTLED_AT: &str = "extender-gateway.io/settled-at";
/// On a released Lease: the placements that Volcano has made and not yet bound, as JSON.
pub const HANDOVER: &str = "extender-gateway.io/handover";

/// A value for `TOUCHED` that differs from the last.
pub fn touch_value() -> String {
    jiff::Timestamp::now().to_string()
}

/// The field manager and the event source.
pub const MANAGER: &str = "extender-gateway";
