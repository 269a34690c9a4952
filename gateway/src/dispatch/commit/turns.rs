//! One commit at a time for each pod, and one remote bind at a time for each node.

use std::{sync::Arc, time::Instant};

use bytes::Bytes;
use extenders::objects::{Pod, Text};
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use crate::dispatch::Seat;

/// A commit whose Binding has not been seen yet.
pub struct Promise {
    pub pod: Arc<Pod>,
    /// Empty until a remote needs it.
    pub pod_json: Bytes,
    pub node: Text,
    /// The remotes that must hear of it if it is abandoned.
    pub told: Vec<Arc<Seat>>,
    /// A write or a Binding for it may be on its way, so the pod must be fenced before it is freed.
    pub exposed: bool,
    /// A remote has created the Binding.
    pub delegated: bool,
    /// When it was given up. The pod could not be fenced yet.
    pub abandoned: Option<Instant>,
    /// When to give it up, or to try that again.
    pub expires: Instant,
}

/// The exclusive right to write to one pod, and its open promise.
pub type Turn = OwnedMutexGuard<Option<Promise>>;

#[derive(Default)]
pub struct Turns {
    pods: Locks<Option<Promise>>,
    binders: Locks<()>,
    /// Pods whose Binding a remote is creating right now, with the node.
    delegations: Mutex<HashMap<Text, Text>>,
}

#[derive(Default)]
struct Locks<T>(Mutex<HashMap<Text, Arc<tokio::sync::Mutex<T>>>>);

impl Turns {
    pub async fn take(&self, uid: &str) -> Turn {
        self.pods.lock(uid).await
    }

    /// HAMi fails a bind while another on the node is under way.
    pub async fn delegate<T>(&self, uid: &str, node: &str, bind: impl Future<Output = T>) -> T {
        let _node = self.binders.lock(node).await;
        self.delegations.lock().insert(uid.into(), node.into());
        let outcome = bind.await;
        self.delegations.lock().remove(uid);
        outcome
    }

    pub fn is_delegated(&self, uid: &str, node: &str) -> bool {
        self.delegations.lock().get(uid).is_some_and(|delegated| delegated == node)
    }

    /// Takes every open promise that nobody is working on, and forgets locks that guard nothing.
    pub fn idle_promises(&self) -> Vec<Turn> {
        self.binders.0.lock().retain(|_, lock| Arc::strong_count(lock) > 1);
        let mut idle = Vec::new();
        self.pods.0.lock().retain(|_, lock| {
            let turn = (Arc::strong_count(lock) == 1).then(|| lock.clone().try_lock_owned().ok()).flatten();
            let is_needed = turn.as_ref().is_none_or(|turn| turn.is_some());
            idle.extend(turn.filter(|_| is_needed));
            is_needed
        });
        idle
    }

    /// As of the last `idle_promises`.
    pub fn is_empty(&self) -> bool {
        self.pods.0.lock().is_empty()
    }
}

impl<T: Default> Locks<T> {
    async fn lock(&self, key: &str) -> OwnedMutexGuard<T> {
        let lock = self.0.lock().entry(key.into()).or_default().clone();
        lock.lock_owned().await
    }
}
