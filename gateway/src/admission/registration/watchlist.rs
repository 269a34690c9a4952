//! The pending pods whose Bindings the gate must recognise by name, because their scheduler may not
//! call us and its Binding says nothing else about the pod.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use extenders::objects::{Pod, Text};
use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use crate::{admission::needs_watching, annotations::CALLER_GATE, gateway::Gateway};

/// The API server compiles an expression of up to 100,000 characters.
const MAX_BYTES: usize = 80_000;
const MAX_BYTES_OF_NAMESPACE: usize = 16_000;
/// A pod that was not held had only vendors' nodes to go to, and most are bound within this.
const SETTLING: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default)]
pub struct Watchlist {
    pub names: BTreeMap<Text, BTreeSet<Text>>,
    pub uids: HashSet<Text>,
}

impl Watchlist {
    /// Held pods come last, since they are safe while they wait for a place.
    pub fn of(gateway: &Gateway) -> Self {
        let config = &gateway.roster().config;
        let mut pods: Vec<Arc<Pod>> = gateway.ledger.read().pending_pods().cloned().collect();
        let is_held = |pod: &Pod| pod.has_scheduling_gate(CALLER_GATE);
        let is_listed = |pod: &Pod| gateway.gate.watches(&pod.metadata.uid);
        let created = |pod: &Pod| pod.metadata.creation_timestamp.as_ref().and_then(|at| at.parse::<Timestamp>().ok());
        let now = Timestamp::now();
        let is_new = |pod: &Pod| created(pod).is_some_and(|at| now.duration_since(at).abs() < SETTLING);
        pods.retain(|pod| needs_watching(gateway, config, pod) && (is_held(pod) || is_listed(pod) || !is_new(pod)));
        pods.sort_by_cached_key(|pod| (!is_listed(pod), is_held(pod), created(pod), pod.metadata.uid.clone()));

        let (mut list, mut total, mut bytes_of) = (Self::default(), 0, HashMap::<&str, usize>::default());
        for pod in pods.iter().map(|pod| &pod.metadata) {
            let bytes = bytes_of.entry(&pod.namespace).or_default();
            let cost = pod.name.len() + 3 + if *bytes == 0 { pod.namespace.len() + 6 } else { 0 };
            if *bytes + cost <= MAX_BYTES_OF_NAMESPACE && total + cost <= MAX_BYTES {
                (*bytes, total) = (*bytes + cost, total + cost);
                list.names.entry(pod.namespace.clone()).or_default().insert(pod.name.clone());
                list.uids.insert(pod.uid.clone());
            }
        }
        list
    }
}
