//! What a successor must know to finish the gangs that Volcano is binding: which pods were offered a
//! node, and which devices they were expected on. Commit still rechecks all of it.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    agents::koordlet::{grant_annotations, read_grant},
    objects::{Meta, StringMap, Text},
};
use serde::{Deserialize, Serialize};

use crate::{gateway::Gateway, wire::to_json};

/// An object has room for 256 KiB of annotations.
const MAX_BYTES: usize = 192 << 10;
/// How long Volcano may take from its choice to the Binding.
const LIFETIME: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Handover {
    offered: Vec<Arc<str>>,
    /// By UID: the node, and the annotations that would record the grant.
    placed: BTreeMap<Arc<str>, (Text, StringMap)>,
}

/// None when there is nothing to tell.
pub fn write(gateway: &Gateway) -> Option<String> {
    let ledger = gateway.ledger.read();
    let mut offered = gateway.notes.offered_within(LIFETIME);
    offered.retain(|uid| ledger.pending_pod(uid).is_some());
    let mut room = MAX_BYTES;
    let mut takes = |bytes: usize| room.checked_sub(bytes).inspect(|left| room = *left).is_some();
    offered.retain(|uid| takes(uid.len() + 3));
    let placed = ledger.tentative_grants().map(|(uid, node, grant)| {
        let annotations = grant_annotations(&grant).into_iter().map(|(key, value)| (key, Text::from(value))).collect();
        (uid.clone(), (node.clone(), annotations))
    });
    let handover = Handover { offered, placed: placed.filter(|entry| takes(to_json(entry).len())).collect() };
    serde_json::to_string(&handover).ok().filter(|_| !handover.offered.is_empty())
}

pub fn read(gateway: &Gateway, text: &str) {
    let Handover { offered, placed } = serde_json::from_str(text).unwrap_or_default();
    let until = Instant::now() + LIFETIME;
    offered.iter().for_each(|uid| gateway.notes.inherit_offer(uid, until));
    for (uid, (node, annotations)) in placed {
        if let Ok(Some(grant)) = read_grant(&Meta { annotations, ..Meta::default() }) {
            gateway.ledger.write().inherit(&uid, &node, grant, until);
        }
    }
}
