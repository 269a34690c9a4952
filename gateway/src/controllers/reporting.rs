//! Volcano drops the reason with which allocateFunc refuses a node, so a pod that keeps being refused gets an event.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Change, Obstacle},
    objects::{Pod, Text},
};
use foldhash::{HashMap, HashSet};
use futures::future::join_all;
use tokio::task::block_in_place;

use super::triggers::Triggers;
use crate::{
    scheduling::{Denier, Refusal, Scheduling, Stuck, hosted_obstacle},
    support::throttle::Throttle,
};

const PACE: Duration = Duration::from_millis(500);
const PODS_PER_ROUND: usize = 10;
/// The wait after each event doubles from this. A reason is repeated only after the longest, before the event expires.
const FIRST_WAIT: Duration = Duration::from_secs(15);
const LONGEST_WAIT: Duration = Duration::from_secs(30 * 60);

struct Reported {
    message: String,
    at: Instant,
    wait: Duration,
    next_look: Instant,
}

pub async fn report_waiting_pods(scheduling: Arc<Scheduling>) {
    let subscription = scheduling.ledger.subscribe(|change| matches!(change, Change::Refused(_)));
    let mut triggers = Triggers::new(subscription, &scheduling.leadership, PACE);
    let (mut reported, log) = (HashMap::<Arc<str>, Reported>::default(), Throttle::default());
    let mut unheard = HashSet::<Arc<str>>::default();
    loop {
        let round = triggers.next([(!unheard.is_empty()).then(Instant::now)]).await;
        let now = Instant::now();
        let refused =
            round.changes.into_iter().filter_map(|it| if let Change::Refused(uid) = it { Some(uid) } else { None });
        unheard.extend(refused.filter(|uid| reported.get(uid).is_none_or(|last| last.next_look <= now)));
        let due: Vec<Arc<str>> = unheard.extract_if(|_| true).take(PODS_PER_ROUND).collect();
        let mut events: Vec<_> =
            block_in_place(|| due.into_iter().filter_map(|uid| why_waiting(&scheduling, &uid)).collect());
        events.retain(|(pod, message)| is_news(&mut reported, pod, message, now));

        let writes = events.iter().map(|(pod, message)| scheduling.cluster.warn(pod, "FailedScheduling", message));
        if let Some(error) = join_all(writes).await.into_iter().find_map(Result::err).filter(|_| log.is_due()) {
            tracing::warn!(%error, "could not write a pod event");
        }
        if !events.is_empty() {
            let ledger = scheduling.ledger.read();
            reported.retain(|uid, _| ledger.pending_pod(uid).is_some());
        }
    }
}

/// If so, it is taken as written.
fn is_news(reported: &mut HashMap<Arc<str>, Reported>, pod: &Pod, message: &str, now: Instant) -> bool {
    let uid = pod.metadata.uid.as_str();
    let wait = match reported.get_mut(uid) {
        Some(last) if last.message == message && now < last.at + LONGEST_WAIT => {
            last.next_look = now + last.wait;
            return false;
        }
        Some(last) => (last.wait * 2).min(LONGEST_WAIT),
        None => FIRST_WAIT,
    };
    reported.insert(uid.into(), Reported { message: message.into(), at: now, wait, next_look: now + wait });
    true
}

/// None while a nomination may still be on its way.
fn why_waiting(scheduling: &Scheduling, uid: &str) -> Option<(Arc<Pod>, String)> {
    let pod = scheduling.ledger.read().pending_pod(uid)?.clone();
    let Refusal { node, denial, is_repeated, .. } = scheduling.feedback.refusal(uid)?;
    let Some(node) = node else { return is_repeated.then(|| (pod, denial.reason.clone())) };
    let last = format!("{node}, which Volcano chose, was refused by {denial}");
    let on_any_node = || {
        let nodes: Vec<Text> = scheduling.ledger.read().node_names().cloned().collect();
        let extender = Some(denial.denier.name()).filter(|_| matches!(denial.denier, Denier::Hosted(_)))?;
        Some(format!("No node has room. {extender}: {}", hosted_obstacle(scheduling, &pod, &nodes)?))
    };
    let message = match scheduling.feedback.stuck(uid)? {
        Stuck::Alone(Obstacle::RuledOut(rule), remote) | Stuck::WithGang(Obstacle::RuledOut(rule), remote) => {
            let example = remote.map_or(last, |denial| denial.reason.clone());
            format!("The nodes that have room are ruled out by {}. {example}", rule.describe())
        }
        Stuck::Alone(Obstacle::NoRoom, _) => on_any_node().unwrap_or_else(|| format!("No node has room. {last}")),
        Stuck::WithGang(Obstacle::NoRoom, _) => {
            on_any_node().unwrap_or_else(|| format!("Too few members of its gang fit at once. {last}"))
        }
        Stuck::PassedOver => format!("The nodes that were nominated for it were passed over or refused. {last}"),
        Stuck::NotNominable => {
            format!("It cannot be nominated, so Volcano must call predicate: print its settings again. {last}")
        }
    };
    Some((pod, message))
}
