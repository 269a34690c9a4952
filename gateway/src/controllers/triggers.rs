//! What makes a controller run: a change or a timer, and only while this replica may write.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{ledger::Change, objects::Text};
use foldhash::HashSet;
use tokio::{
    sync::watch,
    time::{sleep, sleep_until},
};

use crate::{
    cluster::{SharedLedger, Subscription},
    leader::{Leadership, Role, Term},
};

/// Nothing signals that a ledger is back in touch with the API server.
const BARRED_POLL: Duration = Duration::from_millis(250);

pub struct Triggers {
    subscription: Arc<Subscription>,
    leadership: Leadership,
    roles: watch::Receiver<Role>,
    /// Rounds begin at least this far apart, so that a burst of changes is handled together.
    pace: Duration,
    not_before: Instant,
    term: Option<Term>,
    has_missed_changes: bool,
}

/// What has happened since the last round.
pub struct Round {
    pub changes: HashSet<Change>,
    pub term: Term,
    pub is_new_term: bool,
}

impl Triggers {
    pub fn new(subscription: Arc<Subscription>, leadership: &Leadership, pace: Duration) -> Self {
        let (roles, leadership) = (leadership.roles(), leadership.clone());
        Self { subscription, leadership, roles, pace, not_before: Instant::now(), term: None, has_missed_changes: true }
    }

    /// Waits for a change or the earliest of `timers`. It is safe to cancel.
    pub async fn next(&mut self, timers: impl IntoIterator<Item = Option<Instant>>) -> Round {
        let mut deadline = timers.into_iter().flatten().min();
        loop {
            if Instant::now() < self.not_before {
                sleep_until(self.not_before.into()).await;
            }
            if self.has_missed_changes {
                deadline = deadline.into_iter().chain([Instant::now() + BARRED_POLL]).min();
            }
            let pause = deadline.map(|at| at.saturating_duration_since(Instant::now()));
            tokio::select! {
                () = self.subscription.arrived() => {}
                () = sleep(pause.unwrap_or_default()), if pause.is_some() => {}
                _ = self.roles.changed() => {}
            }
            let mut changes = self.subscription.take();
            let Ok(term) = self.leadership.may_write() else {
                (self.has_missed_changes, deadline) = (true, None);
                self.not_before = Instant::now() + self.pace.min(BARRED_POLL / 10);
                continue;
            };
            let is_new_term = self.term.replace(term) != Some(term);
            if std::mem::take(&mut self.has_missed_changes) || is_new_term {
                changes.insert(Change::Everything);
            }
            if !changes.is_empty() || deadline.is_some_and(|at| at <= Instant::now()) {
                self.not_before = Instant::now() + self.pace;
                return Round { changes, term, is_new_term };
            }
        }
    }
}

impl Round {
    pub fn is_about_everything(&self) -> bool {
        self.changes.contains(&Change::Everything)
    }
}

/// The UIDs of the pods to look at again. Some may no longer be pending.
pub fn changed_pods(changes: &HashSet<Change>, ledger: &SharedLedger) -> Vec<Text> {
    let mut uids: Vec<Text> = changes
        .iter()
        .filter_map(|change| if let Change::PendingPod(uid) = change { Some(Text::from(&**uid)) } else { None })
        .collect();
    if changes.contains(&Change::Everything) {
        uids.extend(ledger.read().pending_pods().map(|pod| pod.metadata.uid.clone()));
    }
    uids
}
