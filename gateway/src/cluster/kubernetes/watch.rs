//! Feeds the ledger from one watch for each kind of object.

use std::{
    convert::Infallible,
    time::{Duration, Instant},
};

use extenders::{
    agents::koordlet::KOORDINATOR_API,
    objects::{AdvisoryKind, ObjectKind, Text},
};
use futures::AsyncBufReadExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::{mpsc, oneshot},
    task::coop::consume_budget,
    time::{sleep, sleep_until},
};

use super::{
    api::Api,
    pages::{Pages, decode},
};
use crate::{
    cluster::{error::ClusterError, path::ApiPath, shared_ledger::SharedLedger},
    support::{back_off::BackOff, fault::Fault},
};

const VOLCANO_API: &str = "/apis/scheduling.volcano.sh/v1beta1";

/// The API server ends each watch after this, which proves that the connection was alive and that we
/// had kept up. Its own bookmarks come once a minute.
const WATCH_FOR: Duration = Duration::from_secs(3);
const FIRST_WATCH_FOR: Duration = Duration::from_secs(1);
/// Nothing waits for proof of an advisory kind.
const ADVISORY_WATCH_FOR: Duration = Duration::from_secs(60);
const ADVISORY_RETRY: Duration = Duration::from_secs(15);
const LATENESS: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(250);
/// Well under `Freshness::LIMIT`, so that a short outage costs no leader its Lease.
const LONGEST_RETRY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Watches {
    restarts: Vec<(ObjectKind, mpsc::Sender<oneshot::Sender<()>>)>,
}

struct Feed {
    api: Api,
    ledger: SharedLedger,
    kind: ObjectKind,
    collection: ApiPath,
    back_off: BackOff,
    /// So that an outage is logged once.
    last_error: Option<String>,
}

#[derive(Deserialize)]
struct Event<'a> {
    r#type: Text,
    #[serde(borrow)]
    object: &'a RawValue,
}

impl Watches {
    pub fn start(api: &Api, ledger: &SharedLedger, fault: &Fault) -> Result<Self, ClusterError> {
        let start = |kind: ObjectKind| {
            let (restart, restarts) = mpsc::channel(1);
            let longest_retry = if kind.is_advisory() { ADVISORY_RETRY } else { LONGEST_RETRY };
            let (collection, back_off) = (collection(kind)?, BackOff::new(RETRY / 2, longest_retry));
            let feed = Feed { api: api.clone(), ledger: ledger.clone(), kind, collection, back_off, last_error: None };
            fault.supervise("watch", feed.run(restarts));
            Ok((kind, restart))
        };
        let kinds = ObjectKind::ESSENTIAL.into_iter().chain(AdvisoryKind::ALL.map(ObjectKind::Advisory));
        Ok(Self { restarts: kinds.map(start).collect::<Result<_, _>>()? })
    }

    /// Once this returns, the ledger is out of sync until a list that starts from now has ended.
    pub async fn relist(&self, kind: ObjectKind) {
        for (_, restart) in self.restarts.iter().filter(|(watched, _)| *watched == kind) {
            let (begun, has_begun) = oneshot::channel();
            restart.send(begun).await.ok();
            has_begun.await.ok();
        }
    }
}

impl Feed {
    async fn run(mut self, mut restarts: mpsc::Receiver<oneshot::Sender<()>>) {
        loop {
            let begun = tokio::select! {
                Some(begun) = restarts.recv() => begun,
                never = self.follow() => match never {},
            };
            self.ledger.begin_list(self.kind);
            begun.send(()).ok();
        }
    }

    async fn follow(&mut self) -> Infallible {
        let mut is_absent = false;
        loop {
            match self.list().await {
                Ok(version) => {
                    is_absent = false;
                    self.watch_from(version).await;
                }
                Err(ClusterError::NotFound(_)) if !matches!(self.kind, ObjectKind::Node | ObjectKind::Pod) => {
                    // Looking again for a kind that is not installed must not interrupt service.
                    let is_awaited = !self.kind.is_advisory() && !self.ledger.read().is_listed(self.kind);
                    if !std::mem::replace(&mut is_absent, true) || is_awaited {
                        tracing::info!(kind = ?self.kind, "the CRD is not installed; taking the list as empty until it is");
                        self.ledger.list_nothing(self.kind);
                    }
                    self.ledger.freshness().prove(self.kind, Instant::now());
                    sleep(if self.kind.is_advisory() { ADVISORY_RETRY } else { WATCH_FOR }).await;
                }
                Err(error) => self.pause_after(&error).await,
            }
        }
    }

    async fn list(&mut self) -> Result<Text, ClusterError> {
        let api = self.api.clone();
        let mut pages = Pages::new(&api, self.kind, self.collection.clone());
        let mut has_begun = false;
        loop {
            let objects = match pages.next().await {
                Ok(Some(objects)) => objects,
                Ok(None) => break,
                Err(error @ (ClusterError::Expired(_) | ClusterError::NotFound(_))) => return Err(error),
                Err(error) => {
                    self.pause_after(&error).await;
                    continue;
                }
            };
            if !std::mem::replace(&mut has_begun, true) {
                self.ledger.begin_list(self.kind);
            }
            for object in objects {
                self.ledger.apply(object);
                // A page is ready all at once, and would starve calls on this thread.
                consume_budget().await;
            }
            self.ledger.freshness().prove(self.kind, Instant::now());
        }
        self.ledger.end_list(self.kind);
        Ok(pages.version)
    }

    /// Returns when only a new list can tell what has happened.
    async fn watch_from(&mut self, mut version: Text) {
        let mut period = FIRST_WATCH_FOR;
        loop {
            let begun = Instant::now();
            period = match self.watch_once(&mut version, period).await {
                Ok(()) => {
                    self.back_off.reset();
                    if self.last_error.take().is_some() {
                        tracing::info!(kind = ?self.kind, "the watch works again");
                    }
                    // A watch that ran late proves nothing about the time since it should have ended.
                    self.ledger.freshness().prove(self.kind, Instant::now().min(begun + period));
                    sleep_until((begun + RETRY).into()).await;
                    if self.kind.is_advisory() { ADVISORY_WATCH_FOR } else { WATCH_FOR }
                }
                Err(error @ (ClusterError::Expired(_) | ClusterError::NotFound(_))) => {
                    tracing::info!(kind = ?self.kind, %error, "the watch cannot go on; listing again");
                    return self.ledger.begin_list(self.kind);
                }
                Err(error) => {
                    self.pause_after(&error).await;
                    FIRST_WATCH_FOR
                }
            };
        }
    }

    async fn watch_once(&self, version: &mut Text, period: Duration) -> Result<(), ClusterError> {
        let seconds = period.as_secs().to_string();
        let query = [("watch", "true"), ("allowWatchBookmarks", "true"), ("timeoutSeconds", &seconds)];
        let path = self.collection.clone().with_query(&query).with_query(&[("resourceVersion", version)]);
        let due = Instant::now() + period;
        let patience = || due.saturating_duration_since(Instant::now()) + LATENESS;
        let mut stream = self.api.within(patience(), self.api.open(&path)).await?;
        loop {
            let mut line = Vec::new();
            let read = async { stream.read_until(b'\n', &mut line).await.map_err(kube::Error::ReadEvents) };
            if self.api.within(patience(), read).await? == 0 {
                return Ok(());
            }
            if let Some(reached) = self.take_event(&line)? {
                *version = reached;
            }
            consume_budget().await;
        }
    }

    fn take_event(&self, line: &[u8]) -> Result<Option<Text>, ClusterError> {
        let unreadable = |error| ClusterError::Unreachable(format!("its event is unreadable: {error}"));
        let event: Event = serde_json::from_slice(line).map_err(unreadable)?;
        if event.r#type == "ERROR" {
            let status: kube::core::Status = serde_json::from_str(event.object.get()).map_err(unreadable)?;
            return Err(ClusterError::of_status(status.code, status.message));
        }
        let Some(object) = decode(self.kind, event.object.get().as_bytes()) else { return Ok(None) };
        let version = object.metadata().resource_version.clone();
        match event.r#type.as_str() {
            "ADDED" | "MODIFIED" => self.ledger.apply(object),
            "DELETED" => self.ledger.remove(&object),
            _ => {}
        }
        Ok(Some(version).filter(|version| !version.is_empty()))
    }

    async fn pause_after(&mut self, error: &ClusterError) {
        let error = error.to_string();
        if self.last_error.replace(error.clone()).is_none_or(|last| last != error) {
            tracing::warn!(kind = ?self.kind, error, "the watch failed; retrying");
        }
        sleep(self.back_off.next_pause()).await;
    }
}

fn collection(kind: ObjectKind) -> Result<ApiPath, ClusterError> {
    match kind {
        ObjectKind::Node => ApiPath::core(&["nodes"]),
        // A pod that finishes then arrives as a deletion.
        ObjectKind::Pod => {
            Ok(ApiPath::core(&["pods"])?
                .with_query(&[("fieldSelector", "status.phase!=Succeeded,status.phase!=Failed")]))
        }
        ObjectKind::Device => ApiPath::new(KOORDINATOR_API, &["devices"]),
        ObjectKind::Reservation => ApiPath::reservations(&[]),
        ObjectKind::PodGroup => ApiPath::new(VOLCANO_API, &["podgroups"]),
        ObjectKind::Advisory(kind) => match kind {
            AdvisoryKind::PersistentVolumeClaim => ApiPath::core(&["persistentvolumeclaims"]),
            AdvisoryKind::PersistentVolume => ApiPath::core(&["persistentvolumes"]),
            AdvisoryKind::Namespace => ApiPath::core(&["namespaces"]),
            AdvisoryKind::StorageClass => ApiPath::new("/apis/storage.k8s.io/v1", &["storageclasses"]),
            AdvisoryKind::Queue => ApiPath::new(VOLCANO_API, &["queues"]),
            AdvisoryKind::HyperNode => ApiPath::new("/apis/topology.volcano.sh/v1alpha1", &["hypernodes"]),
        },
    }
}
