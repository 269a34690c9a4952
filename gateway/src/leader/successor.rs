//! What passes from one leader to the next.

use std::sync::Arc;

use extenders::objects::Object;

/// What a leader leaves on the Lease that it releases.
#[derive(Default)]
pub struct Handover {
    /// Set if it left nothing in flight: the version of the last bind that it saw.
    pub settled_at: Option<u64>,
    /// The placements that Volcano has made and not yet bound.
    pub placements: Option<String>,
}

/// The work in flight that a change of leader must wind up or pass on. Scheduling has it, and lies above this module.
pub trait InFlight: Send + Sync {
    /// Whether a predecessor may have sent a write for this object that has not landed yet.
    fn may_await_a_write(&self, object: &Object) -> bool;

    fn inherit(&self, placements: &str);

    /// Closes the commits that have landed, and with `abandon_rest` cancels the others. True once none is open.
    fn settle(self: Arc<Self>, abandon_rest: bool) -> bool;

    fn placements(&self) -> Option<String>;

    /// Forgets all that only a leader knows.
    fn stand_down(&self);
}
