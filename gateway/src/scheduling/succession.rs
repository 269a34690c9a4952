//! Scheduling's part in a change of leader. To finish the gangs that Volcano is binding, a successor must know which
//! pods were offered a node, and which devices they were expected on. Commit still rechecks all of it.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    agents::koordlet::read_reservation,
    model::{Phase, Reservation},
    objects::{Object, Pod, StringMap, Text},
};
use gateway_config::Config;
use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{commit::settle_due, context::Scheduling};
use crate::{leader::InFlight, support::json::to_json};

/// An object has room for 256 KiB of annotations.
const MAX_BYTES: usize = 192 << 10;
/// How long Volcano may take from its choice to the Binding.
const LIFETIME: Duration = Duration::from_secs(30);

#[derive(Default, Deserialize, Serialize)]
#[serde(default)]
struct Placements {
    offered: Vec<Arc<str>>,
    /// By UID: the node, and the annotations that would record the grant.
    placed: BTreeMap<Arc<str>, (Text, StringMap)>,
}

/// Whether this gateway looks after the Reservation.
pub fn is_our_reservation(reservation: &Reservation, config: &Config) -> bool {
    let scheduler = &reservation.template.spec.scheduler_name;
    reservation.is_readable
        && (scheduler.is_empty() || config.reservations.scheduler_names.iter().any(|name| name == scheduler))
}

impl InFlight for Scheduling {
    fn may_await_a_write(&self, object: &Object) -> bool {
        let config = &self.settings.current().config;
        match object {
            Object::Pod(pod) => config.is_managed(pod) && pod.spec.scheduling_gates.is_empty() && !pod.is_finished(),
            Object::Reservation(object) => {
                let reservation = read_reservation(object);
                is_our_reservation(&reservation, config) && reservation.phase == Phase::Pending
            }
            Object::Node(_) | Object::Device(_) | Object::PodGroup(_) | Object::Advisory(..) => false,
        }
    }

    fn inherit(&self, placements: &str) {
        let Placements { offered, placed } = serde_json::from_str(placements).unwrap_or_default();
        let (until, agents) = (Instant::now() + LIFETIME, self.settings.current().hosting.agents);
        offered.iter().for_each(|uid| self.history.inherit_offer(uid, until));
        for (uid, (node, annotations)) in placed {
            let mut pod = self.ledger.read().pending_pod(&uid).map(|pod| Pod::clone(pod)).unwrap_or_default();
            pod.metadata.annotations = annotations;
            if let Ok(Some(grant)) = agents.recorded(&pod) {
                self.claims.inherit(&uid, &node, grant, until);
            }
        }
    }

    fn settle(self: Arc<Self>, abandon_rest: bool) -> bool {
        settle_due(&self, abandon_rest);
        self.locks.is_empty()
    }

    fn placements(&self) -> Option<String> {
        let ledger = self.ledger.read();
        let mut offered = self.history.offered_within(LIFETIME);
        offered.retain(|uid| ledger.pending_pod(uid).is_some());
        let mut room = MAX_BYTES;
        let mut takes = |bytes: usize| room.checked_sub(bytes).inspect(|left| room = *left).is_some();
        offered.retain(|uid| takes(uid.len() + 3));
        let placed = ledger.tentative_grants().filter_map(|(uid, node, grant)| {
            let plan = ledger.bind_plan(ledger.pending_pod(uid)?, node, grant, Timestamp::now())?;
            let annotations = plan.annotations.into_iter().map(|(key, value)| (key, Text::from(value))).collect();
            Some((uid.clone(), (node.clone(), annotations)))
        });
        let placements = Placements { offered, placed: placed.filter(|entry| takes(to_json(entry).len())).collect() };
        serde_json::to_string(&placements).ok().filter(|_| !placements.offered.is_empty())
    }

    fn stand_down(&self) {
        self.claims.drop_unbound();
    }
}
