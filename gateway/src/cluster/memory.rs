//! A cluster that exists only in this process, for `demo` and `serve --cluster`. It takes the same conditional
//! patches and Bindings as an API server, for pods and Nodes.

use std::{collections::VecDeque, fmt::Display, future::ready};

use bytes::Bytes;
use extenders::{
    ledger::Stage,
    objects::{Meta, Object, ObjectKind, Pod, Text},
};
use foldhash::HashMap;
use parking_lot::Mutex;
use serde_json::{Value, json};

use super::{
    backend::{Cluster, Reply, WriteKind},
    error::ClusterError,
    path::ApiPath,
    pods::PodRef,
    shared_ledger::SharedLedger,
};
use crate::support::{json::to_json, manifests::Manifest};

/// Nothing deletes a pod here, so the oldest of those that callers asked about and never bound make way.
const MAX_INTRODUCED: usize = 10_000;

pub struct MemoryCluster {
    ledger: SharedLedger,
    store: Mutex<Store>,
}

#[derive(Default)]
struct Store {
    objects: HashMap<Key, Stored>,
    version: u64,
    introduced: VecDeque<(Key, Text)>,
}

/// The kind, the namespace and the name.
type Key = (ObjectKind, Text, Text);

struct Stored {
    uid: Text,
    version: u64,
    is_bound: bool,
    /// As it came. Its version and node name are put right when it is read, since most objects never are.
    json: Bytes,
}

impl MemoryCluster {
    pub fn new(ledger: SharedLedger, manifests: impl IntoIterator<Item = Manifest>) -> Self {
        let cluster = Self { ledger, store: Mutex::default() };
        for Manifest { object, json } in manifests {
            let json = match &object {
                Object::Pod(pod) if pod.is_bound() => to_json(&outline(pod)),
                Object::Pod(_) => to_json(&json),
                Object::Node(node) => to_json(node),
                Object::Device(_) | Object::Reservation(_) | Object::PodGroup(_) | Object::Advisory(..) => {
                    cluster.ledger.apply(object);
                    continue;
                }
            };
            cluster.put(&mut cluster.store.lock(), object, json.into());
        }
        cluster.ledger.freshness().prove_for_ever();
        ObjectKind::ESSENTIAL.into_iter().for_each(|kind| cluster.ledger.end_list(kind));
        cluster
    }

    /// Creates a pod that a scheduler asks about, since nobody else can create one here.
    pub fn introduce(&self, pod: &Pod, json: &[u8]) {
        let (uid, store) = (&pod.metadata.uid, &mut *self.store.lock());
        if uid.is_empty() || self.ledger.read().facts(uid).is_some() {
            return;
        }
        let key = key_of(ObjectKind::Pod, &pod.metadata);
        self.delete_pending(store, &key, None);
        self.put(store, Object::Pod(pod.clone()), Bytes::copy_from_slice(json));
        store.introduced.push_back((key, uid.clone()));
        if let Some((oldest, uid)) =
            (store.introduced.len() > MAX_INTRODUCED).then(|| store.introduced.pop_front()).flatten()
        {
            self.delete_pending(store, &oldest, Some(&uid));
        }
    }

    /// Creates the Binding that Volcano or a remote binder would, since they cannot reach this cluster.
    pub fn bind_for_caller(&self, pod: &PodRef, node: &str, version: &str) -> Result<(), ClusterError> {
        let key = (ObjectKind::Pod, pod.namespace.clone(), pod.name.clone());
        let binding = json!({"metadata": {"resourceVersion": version}, "target": {"name": node}});
        match self.bind(&key, &binding) {
            Err(_) if self.ledger.read().claim_of(&pod.uid).is_some_and(|it| (it.0, it.1) == (node, Stage::Bound)) => {
                Ok(())
            }
            outcome => outcome.map(drop),
        }
    }

    fn delete_pending(&self, store: &mut Store, key: &Key, uid: Option<&Text>) {
        let is_it = |stored: &Stored| !stored.is_bound && uid.is_none_or(|uid| *uid == stored.uid);
        if let Some(stored) = store.objects.get(key).is_some_and(is_it).then(|| store.objects.remove(key)).flatten() {
            self.ledger.forget_pod(&stored.uid);
        }
    }

    /// Stores a new version of the object, and shows it to the ledger as a watch would.
    fn put(&self, store: &mut Store, mut object: Object, json: Bytes) {
        store.version += 1;
        if let Object::Pod(pod) = &mut object {
            pod.metadata.resource_version = store.version.to_string().into();
        }
        let is_bound = matches!(&object, Object::Pod(pod) if pod.is_bound());
        let stored = Stored { uid: object.metadata().uid.clone(), version: store.version, is_bound, json };
        store.objects.insert(key_of(object.kind(), object.metadata()), stored);
        self.ledger.apply(object);
    }

    fn bind(&self, key: &Key, binding: &Value) -> Result<Bytes, ClusterError> {
        self.patch(key, &json!({"metadata": binding["metadata"], "spec": {"nodeName": binding["target"]["name"]}}))
    }

    fn patch(&self, key: &Key, patch: &Value) -> Result<Bytes, ClusterError> {
        let store = &mut *self.store.lock();
        let mut object = store.read(key)?;
        let differs = |field| patch["metadata"].get(field).is_some_and(|given| *given != object["metadata"][field]);
        let binds_again = !patch["spec"]["nodeName"].is_null() && !object["spec"]["nodeName"].is_null();
        if differs("resourceVersion") || differs("uid") || binds_again {
            return Err(ClusterError::Conflict(format!("{} has changed", key.2)));
        }
        json_patch::merge(&mut object, patch);
        json_patch::merge(&mut object, &json!({"metadata": {"resourceVersion": (store.version + 1).to_string()}}));
        let json = Bytes::from(to_json(&object));
        self.put(store, Object::decode(key.0, &json).map_err(refused)?.0, json.clone());
        Ok(json)
    }

    fn take_write(&self, kind: WriteKind, path: &ApiPath, body: &[u8]) -> Result<Bytes, ClusterError> {
        let body: Value = serde_json::from_slice(body).map_err(refused)?;
        match (kind, locate(path)) {
            (WriteKind::MergePatch, Some((key, None | Some("status")))) => self.patch(&key, &body),
            (WriteKind::Create, Some((key, Some("binding")))) => self.bind(&key, &body),
            (WriteKind::Create, None) if body["kind"] == "Event" => {
                let (pod, text) =
                    (&body["involvedObject"], |value: &Value| value.as_str().unwrap_or_default().to_owned());
                let pod = format!("{}/{}", text(&pod["namespace"]), text(&pod["name"]));
                tracing::info!(pod, reason = text(&body["reason"]), "{}", text(&body["message"]));
                Ok(Bytes::new())
            }
            _ => Err(refused(format_args!("an in-memory cluster takes no {kind:?} of {}", path.as_str()))),
        }
    }
}

impl Store {
    fn read(&self, key @ (kind, namespace, name): &Key) -> Result<Value, ClusterError> {
        let stored = self.objects.get(key).ok_or_else(|| match kind {
            ObjectKind::Pod => ClusterError::NotFound(format!("no pod is named {namespace}/{name}")),
            _ => ClusterError::NotFound(format!("no node is named {name}")),
        })?;
        let mut object = serde_json::from_slice(&stored.json).map_err(refused)?;
        json_patch::merge(&mut object, &json!({"metadata": {"resourceVersion": stored.version.to_string()}}));
        if !stored.is_bound {
            json_patch::merge(&mut object, &json!({"spec": {"nodeName": null}}));
        }
        Ok(object)
    }
}

impl Cluster for MemoryCluster {
    fn get<'a>(&'a self, path: &'a ApiPath) -> Reply<'a> {
        let key =
            locate(path).ok_or_else(|| ClusterError::NotFound(format!("{} is not kept in memory", path.as_str())));
        Box::pin(ready(key.and_then(|(key, _)| self.store.lock().read(&key)).map(|object| to_json(&object).into())))
    }

    fn write<'a>(&'a self, kind: WriteKind, path: &'a ApiPath, body: Vec<u8>) -> Reply<'a> {
        Box::pin(ready(self.take_write(kind, path, &body)))
    }
}

/// The object, and the subresource.
fn locate(path: &ApiPath) -> Option<(Key, Option<&str>)> {
    let segments: Vec<&str> = path.as_str().strip_prefix("/api/v1/")?.split('/').collect();
    match segments[..] {
        ["namespaces", namespace, "pods", name, ref rest @ ..] => {
            Some(((ObjectKind::Pod, namespace.into(), name.into()), rest.first().copied()))
        }
        ["nodes", name, ref rest @ ..] => {
            Some(((ObjectKind::Node, Text::default(), name.into()), rest.first().copied()))
        }
        _ => None,
    }
}

fn key_of(kind: ObjectKind, metadata: &Meta) -> Key {
    (kind, metadata.namespace.clone(), metadata.name.clone())
}

/// All that anyone reads back of a pod that was bound from the start. The ledger has the rest.
fn outline(pod: &Pod) -> Value {
    let Meta { namespace, name, uid, .. } = &pod.metadata;
    json!({"metadata": {"namespace": namespace, "name": name, "uid": uid}, "spec": {"nodeName": pod.spec.node_name}})
}

fn refused(why: impl Display) -> ClusterError {
    ClusterError::Refused(why.to_string())
}
