//! What calls have shown about the schedulers that make them.

use std::{
    collections::BTreeSet,
    sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed},
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Change, Hosting},
    objects::Pod,
};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::extenders::Extenders;
use crate::cluster::SharedLedger;

/// How long one bind vouches for its scheduler, whose config may change at any time.
const TRUST_FOR: Duration = Duration::from_secs(60);

/// How long one predicate shows what Volcano's settings are.
const SETTINGS_LAST: Duration = Duration::from_secs(3600);

/// The schedulers that have lately bound a pod through us, by `caller_key`.
#[derive(Default)]
pub struct RecentBinders(Mutex<HashMap<String, Instant>>);

pub struct VolcanoCalls {
    count: AtomicU64,
    follows_nominations: AtomicBool,
    last_predicate: Mutex<Option<Instant>>,
    ledger: SharedLedger,
}

/// A scheduler may be set to call us for some resources and not for others, so the key names both.
pub fn caller_key(hosting: &Hosting, pod: &Pod) -> String {
    let names: BTreeSet<&str> = pod.resource_names().filter(|name| name.contains('/') && hosting.hosts(name)).collect();
    names.into_iter().fold(pod.spec.scheduler_name.to_string(), |key, name| format!("{key} {name}"))
}

impl RecentBinders {
    /// They are learned only while `admission.schedulerNames` is unset.
    pub(super) fn note(&self, extenders: &Extenders, pod: &Pod) {
        if extenders.config.admission.as_ref().is_some_and(|admission| admission.scheduler_names.is_empty()) {
            self.0.lock().insert(caller_key(&extenders.hosting, pod), Instant::now());
        }
    }

    pub fn keys(&self) -> BTreeSet<String> {
        let mut last_bind = self.0.lock();
        last_bind.retain(|_, at| at.elapsed() < TRUST_FOR);
        last_bind.keys().cloned().collect()
    }
}

impl VolcanoCalls {
    pub(super) fn new(ledger: SharedLedger) -> Self {
        Self {
            count: AtomicU64::new(0),
            follows_nominations: AtomicBool::new(true),
            last_predicate: Mutex::default(),
            ledger,
        }
    }

    pub fn note(&self, follows_nominations: bool) {
        self.count.fetch_add(1, Relaxed);
        if !self.follows_nominations.swap(follows_nominations, Relaxed) && follows_nominations {
            // Volcano has been upgraded, so the pods that were left to it can be nominated after all.
            self.ledger.announce(&Change::Everything);
        }
    }

    /// Every replica notes those that it receives, since any may admit a pod.
    pub fn note_predicate(&self) {
        *self.last_predicate.lock() = Some(Instant::now());
    }

    pub(super) fn note_no_predicate(&self) {
        *self.last_predicate.lock() = None;
    }

    /// A pod that Volcano sees before its nomination then costs a call for each node.
    pub fn sends_predicates(&self) -> bool {
        self.last_predicate.lock().is_some_and(|at| at.elapsed() < SETTINGS_LAST)
    }

    pub fn count(&self) -> u64 {
        self.count.load(Relaxed)
    }

    /// Assumed until a call shows a release older than 1.12.
    pub fn follows_nominations(&self) -> bool {
        self.follows_nominations.load(Relaxed)
    }
}
