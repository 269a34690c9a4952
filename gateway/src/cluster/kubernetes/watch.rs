//! Feeds the ledger from one watch for each kind of object.

use std::{
    convert::Infallible,
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::objects::{Object, ObjectKind, Text};
use futures::AsyncBufReadExt;
use serde::Deserialize;
use serde_json::value::RawValue;
use tokio::{
    sync::{Notify, mpsc, oneshot},
    task::coop::consume_budget,
    time::{sleep, sleep_until},
};

use super::{
    Api, ApiPath,
    pages::{Pages, decode},
};
use crate::{cluster::ClusterError, gateway::Gateway};

/// The API server ends each watch after this, which proves that the connection was alive and that we
/// had kept up. Its own bookmarks come once a minute.
const WATCH_FOR: Duration = Duration::from_secs(3);
const FIRST_WATCH_FOR: Duration = Duration::from_secs(1);
const LATENESS: Duration = Duration::from_secs(2);
const RETRY: Duration = Duration::from_millis(250);

#[derive(Clone)]
pub struct Watches {
    restarts: Vec<(ObjectKind, mpsc::Sender<oneshot::Sender<()>>)>,
    /// Signalled whenever an unbound pod changes.
    pub pending_changed: Arc<Notify>,
}

struct Feed {
    api: Api,
    gateway: Arc<Gateway>,
    kind: ObjectKind,
    collection: ApiPath,
    pending_changed: Arc<Notify>,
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
    pub fn start(api: &Api, gateway: &Arc<Gateway>) -> Result<Self, ClusterError> {
        let pending_changed = Arc::<Notify>::default();
        let start = |kind| {
            let (restart, restarts) = mpsc::channel(1);
            let (api, pending_changed, collection) = (api.clone(), pending_changed.clone(), collection(kind)?);
            let feed = Feed { api, gateway: gateway.clone(), kind, collection, pending_changed, last_error: None };
            gateway.fault.supervise("watch", feed.run(restarts));
            Ok((kind, restart))
        };
        Ok(Self { restarts: ObjectKind::ALL.into_iter().map(start).collect::<Result<_, _>>()?, pending_changed })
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
            self.gateway.ledger.write().begin_list(self.kind);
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
                    if !std::mem::replace(&mut is_absent, true) || !self.gateway.ledger.read().is_listed(self.kind) {
                        tracing::info!(kind = ?self.kind, "the CRD is not installed; taking the list as empty until it is");
                        let mut ledger = self.gateway.ledger.write();
                        ledger.begin_list(self.kind);
                        ledger.end_list(self.kind);
                    }
                    self.gateway.sight.prove(self.kind, Instant::now());
                    sleep(WATCH_FOR).await;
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
                self.gateway.ledger.write().begin_list(self.kind);
            }
            for object in objects {
                self.apply(object);
                // A page is ready all at once, and would starve calls on this thread.
                consume_budget().await;
            }
            self.gateway.sight.prove(self.kind, Instant::now());
        }
        self.gateway.ledger.write().end_list(self.kind);
        Ok(pages.version)
    }

    /// Returns when only a new list can tell what has happened.
    async fn watch_from(&mut self, mut version: Text) {
        let mut period = FIRST_WATCH_FOR;
        loop {
            let begun = Instant::now();
            period = match self.watch_once(&mut version, period).await {
                Ok(()) => {
                    if self.last_error.take().is_some() {
                        tracing::info!(kind = ?self.kind, "the watch works again");
                    }
                    // A watch that ran late proves nothing about the time since it should have ended.
                    self.gateway.sight.prove(self.kind, Instant::now().min(begun + period));
                    sleep_until((begun + RETRY).into()).await;
                    WATCH_FOR
                }
                Err(error @ (ClusterError::Expired(_) | ClusterError::NotFound(_))) => {
                    tracing::info!(kind = ?self.kind, %error, "the watch cannot go on; listing again");
                    return self.gateway.ledger.write().begin_list(self.kind);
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
            "ADDED" | "MODIFIED" => self.apply(object),
            "DELETED" => self.gateway.ledger.write().remove(&object),
            _ => {}
        }
        Ok(Some(version).filter(|version| !version.is_empty()))
    }

    fn apply(&self, object: Object) {
        let is_pending = matches!(&object, Object::Pod(pod) if !pod.is_bound());
        self.gateway.ledger.write().apply(object);
        if is_pending {
            self.pending_changed.notify_one();
        }
    }

    async fn pause_after(&mut self, error: &ClusterError) {
        let error = error.to_string();
        if self.last_error.replace(error.clone()).is_none_or(|last| last != error) {
            tracing::warn!(kind = ?self.kind, error, "the watch failed; retrying");
        }
        sleep(RETRY).await;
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
        ObjectKind::Device => ApiPath::new("/apis/scheduling.koordinator.sh/v1alpha1", &["devices"]),
        ObjectKind::Reservation => ApiPath::reservations(&[]),
        ObjectKind::PodGroup => ApiPath::new("/apis/scheduling.volcano.sh/v1beta1", &["podgroups"]),
    }
}
