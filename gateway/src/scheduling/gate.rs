//! What `admission` has found out about the webhooks, for those who depend on them.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use arc_swap::ArcSwap;
use extenders::objects::Text;
use foldhash::HashSet;

#[derive(Default)]
pub struct GateState {
    /// Device Bindings come to us or fail.
    pub in_force: Flag,
    /// The API server can call this replica.
    pub reachable: Flag,
    /// Something insists on a namespace selector for the webhooks.
    pub narrowed: Flag,
    /// The UIDs of the pods whose Bindings the Binding gate recognises by name.
    pub watched: ArcSwap<HashSet<Text>>,
}

#[derive(Default)]
pub struct Flag(AtomicBool);

impl Flag {
    pub fn get(&self) -> bool {
        self.0.load(Relaxed)
    }

    /// Returns what it was.
    pub fn set(&self, value: bool) -> bool {
        self.0.swap(value, Relaxed)
    }
}

impl GateState {
    pub fn watches(&self, uid: &str) -> bool {
        self.watched.load().contains(uid)
    }

    pub fn unreadiness(&self) -> Option<&'static str> {
        if !self.in_force.get() {
            Some("installing the Binding gate")
        } else if !self.reachable.get() {
            Some("the API server cannot reach the webhooks; the log says why")
        } else {
            None
        }
    }
}
