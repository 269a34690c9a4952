//! Feeds the ledger from one watch for each kind of object.

use std::{borrow::Cow, fmt::Debug, pin::pin, sync::Arc, time::Duration};

use extenders::objects::{Custom, Meta, Node, Object, ObjectKind, Pod};
use futures::StreamExt;
use kube::{
    api::{ApiResource, GroupVersionKind, ObjectMeta},
    runtime::watcher::{self, Event},
};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use tokio::sync::{Notify, mpsc, oneshot};

use super::Api;
use crate::gateway::SharedLedger;

const RETRY: Duration = Duration::from_millis(500);
const RETRY_MISSING_CRD: Duration = Duration::from_secs(3);

#[derive(Clone)]
pub struct Watches {
    restarts: Vec<(ObjectKind, mpsc::Sender<oneshot::Sender<()>>)>,
    /// Signalled whenever an unbound pod changes.
    pub pending_changed: Arc<Notify>,
}

struct Feed {
    api: Api,
    ledger: SharedLedger,
    kind: ObjectKind,
    pending_changed: Arc<Notify>,
}

impl Watches {
    pub fn start(api: &Api, ledger: &SharedLedger) -> Self {
        let pending_changed = Arc::<Notify>::default();
        let start = |kind| {
            let (restart, restarts) = mpsc::channel(1);
            let feed =
                Feed { api: api.clone(), ledger: ledger.clone(), kind, pending_changed: pending_changed.clone() };
            match kind {
                ObjectKind::Node => tokio::spawn(feed.run(Object::Node, restarts)),
                ObjectKind::Pod => tokio::spawn(feed.run(Object::Pod, restarts)),
                ObjectKind::Device => tokio::spawn(feed.run(Object::Device, restarts)),
                ObjectKind::Reservation => tokio::spawn(feed.run(Object::Reservation, restarts)),
                ObjectKind::PodGroup => tokio::spawn(feed.run(Object::PodGroup, restarts)),
            };
            (kind, restart)
        };
        Self { restarts: ObjectKind::ALL.map(start).into(), pending_changed }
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
    async fn run<T: Partial>(self, wrap: fn(T) -> Object, mut restarts: mpsc::Receiver<oneshot::Sender<()>>) {
        loop {
            let begun = tokio::select! {
                Some(begun) = restarts.recv() => begun,
                () = self.follow(wrap) => continue,
            };
            self.ledger.write().begin_list(self.kind);
            begun.send(()).ok();
        }
    }

    async fn follow<T: Partial>(&self, wrap: fn(T) -> Object) {
        let (resource, config) = source(self.kind);
        let watch =
            || watcher::watcher(kube::Api::<Watched<T>>::all_with(self.api.client.clone(), &resource), config.clone());
        let mut events = pin!(watch());
        // Looking again for a kind that is not installed must not interrupt service.
        let mut is_absent = false;
        let mut is_failing = false;
        while let Some(event) = events.next().await {
            match event {
                Ok(Event::Init) if is_absent => {}
                Ok(event) => {
                    is_failing &= matches!(event, Event::Init);
                    self.apply(event, wrap, std::mem::take(&mut is_absent));
                    // A page of a list is ready all at once, and would starve calls on this thread.
                    tokio::task::coop::consume_budget().await;
                }
                Err(
                    watcher::Error::InitialListFailed(kube::Error::Api(status))
                    | watcher::Error::WatchStartFailed(kube::Error::Api(status)),
                ) if status.code == 404 && !resource.group.is_empty() => {
                    if !std::mem::replace(&mut is_absent, true) {
                        tracing::info!(
                            kind = resource.kind,
                            "the CRD is not installed; taking the list as empty until it is"
                        );
                        self.apply(Event::InitDone, wrap, true);
                    }
                    tokio::time::sleep(RETRY_MISSING_CRD).await;
                    events.set(watch());
                }
                Err(watcher::Error::WatchError(status)) if status.code == 410 => {
                    tracing::info!(kind = resource.kind, "the watch fell behind; listing again")
                }
                Err(error) => {
                    if !std::mem::replace(&mut is_failing, true) {
                        tracing::warn!(kind = resource.kind, %error, "the watch failed; retrying");
                    }
                    tokio::time::sleep(RETRY).await;
                }
            }
        }
    }

    fn apply<T>(&self, event: Event<Watched<T>>, wrap: fn(T) -> Object, begins_list: bool) {
        let mut ledger = self.ledger.write();
        if begins_list {
            ledger.begin_list(self.kind);
        }
        match event {
            Event::Init => ledger.begin_list(self.kind),
            Event::InitDone => ledger.end_list(self.kind),
            Event::Delete(watched) => ledger.remove(&wrap(watched.object)),
            Event::Apply(watched) | Event::InitApply(watched) => {
                let object = wrap(watched.object);
                if matches!(&object, Object::Pod(pod) if !pod.is_bound()) {
                    self.pending_changed.notify_one();
                }
                ledger.apply(object);
            }
        }
    }
}

fn source(kind: ObjectKind) -> (ApiResource, watcher::Config) {
    let (group, version, name) = match kind {
        ObjectKind::Node => ("", "v1", "Node"),
        ObjectKind::Pod => ("", "v1", "Pod"),
        ObjectKind::Device => ("scheduling.koordinator.sh", "v1alpha1", "Device"),
        ObjectKind::Reservation => ("scheduling.koordinator.sh", "v1alpha1", "Reservation"),
        ObjectKind::PodGroup => ("scheduling.volcano.sh", "v1beta1", "PodGroup"),
    };
    // Pages set the peak of memory: each is there several times over while it is read, a Device's tenfold.
    let config = match kind {
        // A pod that finishes then arrives as a deletion.
        ObjectKind::Pod => {
            watcher::Config::default().page_size(100).fields("status.phase!=Succeeded,status.phase!=Failed")
        }
        ObjectKind::Device => watcher::Config::default().page_size(16),
        _ => watcher::Config::default().page_size(50),
    };
    (ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, name)), config)
}

/// One of our partial objects.
trait Partial: DeserializeOwned + Clone + Debug + Send + Sync + 'static {
    fn metadata(&self) -> &Meta;
}

macro_rules! partial {
    ($($object:ty),*) => {$(
        impl Partial for $object {
            fn metadata(&self) -> &Meta {
                &self.metadata
            }
        }
    )*};
}
partial!(Node, Pod, Custom);

/// A partial object with the one piece of full metadata that kube's watcher reads: its version.
#[derive(Clone, Debug)]
struct Watched<T> {
    version: ObjectMeta,
    object: T,
}

impl<'de, T: Partial> Deserialize<'de> for Watched<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let object = T::deserialize(deserializer)?;
        let resource_version = Some(object.metadata().resource_version.to_string());
        Ok(Self { version: ObjectMeta { resource_version, ..ObjectMeta::default() }, object })
    }
}

impl<T> kube::Resource for Watched<T> {
    type DynamicType = ApiResource;
    type Scope = kube::core::DynamicResourceScope;

    fn kind(resource: &ApiResource) -> Cow<'_, str> {
        resource.kind.as_str().into()
    }
    fn group(resource: &ApiResource) -> Cow<'_, str> {
        resource.group.as_str().into()
    }
    fn version(resource: &ApiResource) -> Cow<'_, str> {
        resource.version.as_str().into()
    }
    fn plural(resource: &ApiResource) -> Cow<'_, str> {
        resource.plural.as_str().into()
    }
    fn meta(&self) -> &ObjectMeta {
        &self.version
    }
    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.version
    }
}
