//! One writer at a time for each pod, and one remote bind at a time for each node.

use std::sync::Arc;

use extenders::objects::Text;
use foldhash::HashMap;
use parking_lot::Mutex;
use tokio::sync::OwnedMutexGuard;

use super::open_commit::OpenCommit;

/// The exclusive right to write to one pod, and its open commit.
pub type PodLock = OwnedMutexGuard<Option<OpenCommit>>;

#[derive(Default)]
pub struct PodLocks {
    pods: Locks<Option<OpenCommit>>,
    binders: Locks<()>,
    /// Pods whose Binding a remote is creating right now, with the node.
    delegations: Mutex<HashMap<Text, Text>>,
}

#[derive(Default)]
struct Locks<T>(Mutex<HashMap<Text, Arc<tokio::sync::Mutex<T>>>>);

impl PodLocks {
    pub async fn lock(&self, uid: &str) -> PodLock {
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

    /// Takes every open commit that nobody is working on, and forgets locks that guard nothing.
    pub fn idle_commits(&self) -> Vec<PodLock> {
        self.binders.0.lock().retain(|_, lock| Arc::strong_count(lock) > 1);
        let mut idle = Vec::new();
        self.pods.0.lock().retain(|_, lock| {
            let guard = (Arc::strong_count(lock) == 1).then(|| lock.clone().try_lock_owned().ok()).flatten();
            let is_needed = guard.as_ref().is_none_or(|guard| guard.is_some());
            idle.extend(guard.filter(|_| is_needed));
            is_needed
        });
        idle
    }

    /// As of the last `idle_commits`.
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
