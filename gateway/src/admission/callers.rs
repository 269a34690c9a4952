//! Which schedulers call us. Only Volcano copies a pod's marker into its Binding, so any other that
//! does not call us would bind a device pod unseen.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use extenders::objects::Pod;
use foldhash::HashMap;
use gateway_config::Config;
use parking_lot::Mutex;

use crate::scheduling::{Extenders, caller_key};

/// A pod may be mutated by one replica and validated by another, and they learn at different times.
const SPREAD: Duration = Duration::from_secs(3);

/// What has been learned while `admission.schedulerNames` is unset. The leader publishes it, and every
/// replica goes by what is published.
#[derive(Default)]
pub struct Callers {
    /// When each was first and last seen published.
    published: Mutex<HashMap<String, (Instant, Instant)>>,
}

/// Whether a device pod can come to run only by way of us.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Standing {
    Stranger,
    /// Another replica may already, or still, take its scheduler for a caller.
    Borderline,
    Caller,
}

impl Callers {
    pub(super) fn note_published(&self, keys: BTreeSet<String>) {
        let (now, mut published) = (Instant::now(), self.published.lock());
        published.retain(|_, (_, last)| now - *last < SPREAD * 4);
        for key in keys {
            published.entry(key).or_insert((now, now)).1 = now;
        }
    }

    pub(super) fn standing(&self, extenders: &Extenders, pod: &Pod) -> Standing {
        if is_declared(&extenders.config, pod) {
            return Standing::Caller;
        }
        self.learned_standing(&extenders.config, &caller_key(&extenders.hosting, pod))
    }

    pub(super) fn learned_standing(&self, config: &Config, caller_key: &str) -> Standing {
        match self.published.lock().get(caller_key).filter(|_| listed_schedulers(config).is_empty()) {
            Some((first, last)) if first.elapsed() > SPREAD && last.elapsed() < SPREAD => Standing::Caller,
            Some(_) => Standing::Borderline,
            None => Standing::Stranger,
        }
    }

    /// Whether the pod's Binding would skip us unless the gate looks out for its name.
    pub(super) fn needs_watching(&self, extenders: &Extenders, pod: &Pod) -> bool {
        may_need_watching(extenders, pod) && self.standing(extenders, pod) != Standing::Caller
    }
}

pub(super) fn listed_schedulers(config: &Config) -> &[String] {
    config.admission.as_ref().map_or(&[], |admission| &admission.scheduler_names)
}

/// `needs_watching`, as far as the config decides it.
pub(super) fn may_need_watching(extenders: &Extenders, pod: &Pod) -> bool {
    let Extenders { config, hosting, .. } = extenders;
    config.admission.is_some()
        && !config.is_volcanos(pod)
        && !is_declared(config, pod)
        && pod.asks_for(|name| hosting.hosts(name))
}

fn is_declared(config: &Config, pod: &Pod) -> bool {
    match listed_schedulers(config) {
        [] => config.is_volcanos(pod),
        listed => listed.iter().any(|name| *name == pod.spec.scheduler_name),
    }
}
