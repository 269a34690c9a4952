//! What is kept of the advisory objects.

use std::sync::Arc;

use foldhash::HashMap;

use super::{hyper_nodes::HyperNodes, node_groups::Queues, volumes::Storage};
use crate::objects::{Advisory, AdvisoryKind, PodFacts, PodTerm, StringMap, Text};

/// A claim's key is `namespace/name`, and any other's is its name.
#[derive(Default)]
pub struct Advisories {
    pub storage: Storage,
    pub queues: Queues,
    pub namespaces: Namespaces,
    pub hyper_nodes: HyperNodes,
}

/// Their labels. A copy is cheap.
#[derive(Clone, Default)]
pub struct Namespaces(Arc<HashMap<Text, StringMap>>);

impl Advisories {
    /// None removes the object.
    pub fn set(&mut self, kind: AdvisoryKind, key: Text, object: Option<&Advisory>) {
        fn set<T>(map: &mut HashMap<Text, T>, key: Text, value: Option<T>) {
            match value {
                Some(value) => map.insert(key, value),
                None => map.remove(&key),
            };
        }
        match kind {
            AdvisoryKind::PersistentVolumeClaim => set(&mut self.storage.claims, key, object.map(Into::into)),
            AdvisoryKind::PersistentVolume => set(&mut self.storage.volumes, key, object.map(Into::into)),
            AdvisoryKind::StorageClass => set(&mut self.storage.classes, key, object.map(Into::into)),
            AdvisoryKind::Queue => set(&mut self.queues.0, key, object.map(Into::into)),
            AdvisoryKind::HyperNode => set(Arc::make_mut(&mut self.hyper_nodes.0), key, object.map(Into::into)),
            AdvisoryKind::Namespace => {
                set(Arc::make_mut(&mut self.namespaces.0), key, object.map(|it| it.metadata.labels.clone()));
            }
        }
    }

    pub fn keys(&self, kind: AdvisoryKind) -> Vec<&Text> {
        match kind {
            AdvisoryKind::PersistentVolumeClaim => self.storage.claims.keys().collect(),
            AdvisoryKind::PersistentVolume => self.storage.volumes.keys().collect(),
            AdvisoryKind::StorageClass => self.storage.classes.keys().collect(),
            AdvisoryKind::Queue => self.queues.0.keys().collect(),
            AdvisoryKind::HyperNode => self.hyper_nodes.0.keys().collect(),
            AdvisoryKind::Namespace => self.namespaces.0.keys().collect(),
        }
    }
}

impl Namespaces {
    /// Whether the term is about this pod.
    pub fn selects(&self, term: &PodTerm, pod: &PodFacts) -> bool {
        let is_selected = || {
            let unknown = StringMap::default();
            term.namespace_selector
                .as_ref()
                .is_some_and(|it| it.matches(self.0.get(&pod.namespace).unwrap_or(&unknown)))
        };
        term.selector.matches(&pod.presence.labels) && (term.namespaces.contains(&pod.namespace) || is_selected())
    }
}
