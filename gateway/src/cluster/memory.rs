//! A cluster that exists only in this process, for `demo` and `serve --cluster`.

use std::{collections::VecDeque, future::ready, sync::Arc};

use bytes::Bytes;
use extenders::objects::{Object, ObjectKind, Pod};
use foldhash::HashMap;
use futures::FutureExt;
use parking_lot::Mutex;

use super::{Annotations, Cluster, ClusterError, PodDocument, PodRef, Reply, manifests::Manifest};
use crate::{gateway::SharedLedger, wire::to_json};

/// Nothing deletes a pod here, so those that callers asked about and never bound make way in turn.
const MAX_INTRODUCED: usize = 10_000;

pub struct MemoryCluster {
    ledger: SharedLedger,
    pods: Mutex<Pods>,
}

#[derive(Default)]
struct Pods {
    /// Unbound pods by `namespace/name`. Once bound, a pod is in the ledger only.
    unbound: HashMap<String, PodDocument>,
    introduced: VecDeque<PodRef>,
}

impl MemoryCluster {
    pub fn new(ledger: SharedLedger, manifests: impl IntoIterator<Item = Manifest>) -> Self {
        let mut pods = Pods::default();
        let mut book = ledger.write();
        for Manifest { object, json } in manifests {
            if let Object::Pod(pod) = &object
                && !pod.is_bound()
            {
                pods.unbound.insert(
                    PodRef::of(pod).to_string(),
                    PodDocument { pod: Arc::new(pod.clone()), json: to_json(&json).into() },
                );
            }
            book.apply(object);
        }
        ObjectKind::ALL.into_iter().for_each(|kind| book.end_list(kind));
        drop(book);
        Self { ledger, pods: Mutex::new(pods) }
    }

    fn update(&self, pod: &Pod, node: &str, annotations: &Annotations) -> Result<Arc<Pod>, ClusterError> {
        let target = PodRef::of(pod);
        let mut pods = self.pods.lock();
        let stored = pods
            .unbound
            .get_mut(&target.to_string())
            .filter(|stored| target.is(&stored.pod))
            .ok_or_else(|| not_found(&target))?;
        let changed = Arc::make_mut(&mut stored.pod);
        changed.spec.node_name = node.into();
        for (key, value) in annotations {
            match value {
                Some(value) => changed.metadata.annotations.insert(key, value.into()),
                None => drop(changed.metadata.annotations.remove(key)),
            }
        }
        let changed = stored.pod.clone();
        if changed.is_bound() {
            pods.unbound.remove(&target.to_string());
        }
        self.ledger.write().learn_pod(changed.clone());
        Ok(changed)
    }
}

impl Cluster for MemoryCluster {
    fn read_pod<'a>(&'a self, pod: &'a PodRef) -> Reply<'a, PodDocument> {
        ready(self.pods.lock().unbound.get(&pod.to_string()).cloned().ok_or_else(|| not_found(pod))).boxed()
    }

    fn annotate<'a>(&'a self, pod: &'a Pod, annotations: &'a Annotations) -> Reply<'a, Arc<Pod>> {
        ready(self.update(pod, "", annotations)).boxed()
    }

    fn bind<'a>(&'a self, pod: &'a Pod, node: &'a str, annotations: &'a Annotations) -> Reply<'a, ()> {
        ready(self.update(pod, node, annotations).map(drop)).boxed()
    }

    fn warn<'a>(&'a self, pod: &'a Pod, reason: &'a str, message: &'a str) -> Reply<'a, ()> {
        tracing::info!(pod = %PodRef::of(pod), reason, "{message}");
        ready(Ok(())).boxed()
    }

    fn is_in_memory(&self) -> bool {
        true
    }

    fn introduce(&self, pod: &Arc<Pod>, json: &[u8]) {
        let target = PodRef::of(pod);
        let mut pods = self.pods.lock();
        if target.uid.is_empty() || self.ledger.read().facts(&target.uid).is_some() {
            return;
        }
        let document = PodDocument { pod: pod.clone(), json: Bytes::copy_from_slice(json) };
        let replaced = pods.unbound.insert(target.to_string(), document);
        pods.introduced.push_back(target);
        let oldest = (pods.introduced.len() > MAX_INTRODUCED).then(|| pods.introduced.pop_front()).flatten();
        let oldest =
            oldest.filter(|oldest| pods.unbound.get(&oldest.to_string()).is_some_and(|stored| oldest.is(&stored.pod)));
        let dropped = oldest.and_then(|oldest| pods.unbound.remove(&oldest.to_string()));

        let mut ledger = self.ledger.write();
        replaced.into_iter().chain(dropped).for_each(|gone| ledger.forget_pod(&gone.pod.metadata.uid));
        ledger.learn_pod(pod.clone());
    }
}

fn not_found(pod: &PodRef) -> ClusterError {
    ClusterError::NotFound(format!("no pending pod is named {pod}"))
}
