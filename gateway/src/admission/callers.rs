//! Which schedulers call us. Only Volcano copies a pod's marker into its Binding, so any other that
//! does not call us would bind a device pod unseen.

use std::{
    collections::BTreeSet,
    time::{Duration, Instant},
};

use extenders::{ledger::Ledger, objects::Pod};
use foldhash::HashMap;
use gateway_config::Config;
use parking_lot::Mutex;

use crate::gateway::Gateway;

/// How long one bind vouches for its scheduler, whose config may change at any time.
const TRUST_FOR: Duration = Duration::from_secs(60);
/// A pod may be mutated by one replica and validated by another, and they learn at different times.
const SPREAD: Duration = Duration::from_secs(3);

/// What has been learned while `admission.schedulerNames` is unset. The leader publishes it, and every
/// replica goes by what is published.
#[derive(Default)]
pub struct Callers {
    last_bind: Mutex<HashMap<String, Instant>>,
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

/// Who would hand out a pod's devices on the nodes that it may go to.
#[derive(PartialEq)]
pub enum Provider {
    Gateway,
    Vendor,
    /// No node matches it yet.
    Unknown,
}

impl Callers {
    pub fn note_bind(&self, config: &Config, pod: &Pod) {
        if config.admission.as_ref().is_some_and(|admission| admission.scheduler_names.is_empty()) {
            self.last_bind.lock().insert(key(config, pod), Instant::now());
        }
    }

    pub(super) fn to_publish(&self) -> BTreeSet<String> {
        let mut last_bind = self.last_bind.lock();
        last_bind.retain(|_, at| at.elapsed() < TRUST_FOR);
        last_bind.keys().cloned().collect()
    }

    pub(super) fn note_published(&self, keys: BTreeSet<String>) {
        let (now, mut published) = (Instant::now(), self.published.lock());
        published.retain(|_, (_, last)| now - *last < SPREAD * 4);
        for key in keys {
            published.entry(key).or_insert((now, now)).1 = now;
        }
    }

    pub(super) fn standing(&self, config: &Config, pod: &Pod) -> Standing {
        let listed = config.admission.as_ref().map_or(&[][..], |admission| &admission.scheduler_names);
        let known = if listed.is_empty() { &config.volcano.scheduler_names } else { listed };
        if known.iter().any(|name| *name == pod.spec.scheduler_name) {
            return Standing::Caller;
        }
        let learned =
            listed.is_empty().then(|| key(config, pod)).and_then(|key| self.published.lock().get(&key).copied());
        match learned {
            Some((first, last)) if first.elapsed() > SPREAD && last.elapsed() < SPREAD => Standing::Caller,
            Some(_) => Standing::Borderline,
            None => Standing::Stranger,
        }
    }
}

/// A scheduler may be set to call us for some resources and not for others.
fn key(config: &Config, pod: &Pod) -> String {
    let names: BTreeSet<&str> =
        pod.resource_names().filter(|name| name.contains('/') && config.hosting().hosts(name)).collect();
    names.into_iter().fold(pod.spec.scheduler_name.to_string(), |key, name| format!("{key} {name}"))
}

/// Whether the pod's Binding would skip us unless the gate looks out for its name.
pub fn needs_watching(gateway: &Gateway, config: &Config, pod: &Pod) -> bool {
    let is_volcanos = config.volcano.scheduler_names.iter().any(|name| *name == pod.spec.scheduler_name);
    config.admission.is_some()
        && !is_volcanos
        && gateway.callers.standing(config, pod) != Standing::Caller
        && pod.asks_for(|name| config.hosting().hosts(name))
}

pub(super) fn provider(gateway: &Gateway, config: &Config, pod: &Pod) -> Provider {
    let request = match config.hosting().requests(pod) {
        Ok(None) => return Provider::Vendor,
        Ok(Some(request)) if request.is_vendor_only() => request,
        _ => return Provider::Gateway,
    };
    let nodes_of = |ledger: &Ledger| {
        let nodes = ledger.nodes().map(|node| (node.clone(), ledger.leaves_to_vendor(&request, &node.metadata.name)));
        ledger.is_synced().then(|| nodes.collect::<Vec<_>>())
    };
    // The pod's own rules are matched with the ledger free, since they can be costly.
    let Some(nodes) = nodes_of(&gateway.ledger.read()) else { return Provider::Gateway };
    let has_match = |of_vendor: bool| {
        let mut nodes = nodes.iter().filter(|(_, is_vendors)| *is_vendors == of_vendor);
        nodes.any(|(node, _)| if pod.is_bound() { node.metadata.name == pod.spec.node_name } else { pod.selects(node) })
    };
    if has_match(false) {
        Provider::Gateway
    } else if has_match(true) {
        Provider::Vendor
    } else {
        Provider::Unknown
    }
}
