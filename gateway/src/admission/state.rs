//! What `registration` has found out about the webhooks.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwap;
use extenders::objects::Text;
use foldhash::HashSet;

#[derive(Default)]
pub struct GateState {
    pub(super) in_force: AtomicBool,
    pub(super) reachable: AtomicBool,
    pub(super) narrowed: AtomicBool,
    /// The UIDs of the pods whose Bindings must pass the gate by name.
    pub(super) watched: ArcSwap<HashSet<Text>>,
}

impl GateState {
    /// Device Bindings come to us or fail.
    pub fn is_in_force(&self) -> bool {
        self.in_force.load(Relaxed)
    }

    /// Something insists on a namespace selector for the webhooks.
    pub fn is_narrowed(&self) -> bool {
        self.narrowed.load(Relaxed)
    }

    pub fn watches(&self, uid: &str) -> bool {
        self.watched.load().contains(uid)
    }

    pub fn unreadiness(&self) -> Option<&'static str> {
        if !self.is_in_force() {
            Some("installing the Binding gate")
        } else if !self.reachable.load(Relaxed) {
            Some("the API server cannot reach the webhooks; the log says why")
        } else {
            None
        }
    }
}
