//! A real cluster, reached through its API server.

mod api;
mod connect;
pub mod leadership;
mod pages;
pub mod watch;

use std::sync::Arc;

pub use api::{Api, ApiPath};
use extenders::objects::{Meta, Object, ObjectKind, Pod};
use futures::FutureExt;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json, value::RawValue};

use super::{Annotations, Cluster, ClusterError, PodDocument, PodRef, Reply, fence_annotations};
use crate::annotations::{FENCED, touch_value};

const MAX_EVENT_MESSAGE: usize = 1000;

/// The metadata of a merge patch that applies only to this version of the object.
pub fn conditional_annotations(metadata: &Meta, annotations: &Annotations) -> Value {
    let annotations: Map<String, Value> =
        annotations.iter().map(|(key, value)| (key.to_string(), json!(value))).collect();
    json!({"resourceVersion": metadata.resource_version, "annotations": annotations})
}

pub fn pod_path(pod: &Pod, subresource: Option<&str>) -> Result<ApiPath, ClusterError> {
    ApiPath::pod(&pod.metadata.namespace, &pod.metadata.name, subresource)
}

pub fn decode_pod(json: &RawValue) -> Result<Arc<Pod>, ClusterError> {
    match Object::decode(ObjectKind::Pod, json.get().as_bytes()) {
        Ok((Object::Pod(pod), _)) => Ok(Arc::new(pod)),
        _ => Err(ClusterError::Unreachable("its answer is not a pod".into())),
    }
}

impl Api {
    pub async fn lift_scheduling_gate(&self, pod: &Pod, gate: &str) -> Result<Arc<Pod>, ClusterError> {
        let patch = json!({"metadata": {"uid": pod.metadata.uid}, "spec": {"schedulingGates": [{"$patch": "delete", "name": gate}]}});
        decode_pod(&self.merge_strategically::<Box<RawValue>>(&pod_path(pod, None)?, &patch).await?)
    }
}

impl Cluster for Api {
    fn read_pod<'a>(&'a self, pod: &'a PodRef) -> Reply<'a, PodDocument> {
        async move {
            let json: Box<RawValue> = self.get(&ApiPath::pod(&pod.namespace, &pod.name, None)?).await?;
            Ok(PodDocument { pod: decode_pod(&json)?, json: json.get().to_owned().into() })
        }
        .boxed()
    }

    fn annotate<'a>(&'a self, pod: &'a Pod, annotations: &'a Annotations) -> Reply<'a, Arc<Pod>> {
        async move {
            let patch = json!({"metadata": conditional_annotations(&pod.metadata, annotations)});
            decode_pod(&self.merge::<Box<RawValue>>(&pod_path(pod, None)?, &patch).await?)
        }
        .boxed()
    }

    /// A pod may have no room for another annotation, or a policy may forbid changes to it. Its status is apart from both.
    fn fence<'a>(&'a self, pod: &'a Pod) -> Reply<'a, Arc<Pod>> {
        async move {
            let annotated = self.annotate(pod, &fence_annotations(Some(touch_value()))).await;
            if !matches!(annotated, Err(ClusterError::Refused(_))) {
                return annotated;
            }
            let patch = json!({
                "metadata": conditional_annotations(&pod.metadata, &fence_annotations(None)),
                "status": {"conditions": [{"type": FENCED, "status": "True", "message": touch_value()}]},
            });
            decode_pod(&self.merge_strategically::<Box<RawValue>>(&pod_path(pod, Some("status"))?, &patch).await?)
        }
        .boxed()
    }

    fn bind<'a>(&'a self, pod: &'a Pod, node: &'a str, annotations: &'a Annotations) -> Reply<'a, ()> {
        async move {
            let set = annotations.iter().filter(|(_, value)| value.is_some()).cloned().collect();
            let mut metadata = conditional_annotations(&pod.metadata, &set);
            metadata["name"] = json!(pod.metadata.name);
            metadata["uid"] = json!(pod.metadata.uid);
            let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": {"kind": "Node", "name": node}});
            self.create::<IgnoredAny>(&pod_path(pod, Some("binding"))?, &binding).await.map(drop)
        }
        .boxed()
    }

    fn warn<'a>(&'a self, pod: &'a Pod, reason: &'a str, message: &'a str) -> Reply<'a, ()> {
        async move {
            let Meta { namespace, name, uid, .. } = &pod.metadata;
            let now = format!("{:.0}", jiff::Timestamp::now());
            let event = json!({
                "apiVersion": "v1", "kind": "Event", "metadata": {"generateName": format!("{name}-")},
                "involvedObject": {"apiVersion": "v1", "kind": "Pod", "namespace": namespace, "name": name, "uid": uid},
                "type": "Warning", "reason": reason, "message": &message[..message.floor_char_boundary(MAX_EVENT_MESSAGE)],
                "source": {"component": api::MANAGER}, "firstTimestamp": now, "lastTimestamp": now, "count": 1,
            });
            self.create::<IgnoredAny>(&ApiPath::core(&["namespaces", namespace, "events"])?, &event).await.map(drop)
        }
        .boxed()
    }
}
