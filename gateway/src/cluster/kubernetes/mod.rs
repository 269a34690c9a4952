//! A real cluster, reached through its API server.

mod api;
pub mod leadership;
mod lease;
pub mod watch;

use std::sync::Arc;

pub use api::{Api, ApiPath};
use extenders::objects::{Meta, Pod};
use futures::FutureExt;
use serde::de::IgnoredAny;
use serde_json::{Map, Value, json, value::RawValue};

use super::{Annotations, Cluster, ClusterError, PodDocument, PodRef, Reply};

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

impl Cluster for Api {
    fn read_pod<'a>(&'a self, pod: &'a PodRef) -> Reply<'a, PodDocument> {
        async move {
            let json: Box<RawValue> = self.get(&ApiPath::pod(&pod.namespace, &pod.name, None)?).await?;
            let pod = serde_json::from_str(json.get())
                .map_err(|error| ClusterError::Refused(format!("pod {pod} is unreadable: {error}")))?;
            Ok(PodDocument { pod, json: json.get().to_owned().into() })
        }
        .boxed()
    }

    fn annotate<'a>(&'a self, pod: &'a Pod, annotations: &'a Annotations) -> Reply<'a, Arc<Pod>> {
        async move {
            self.merge(&pod_path(pod, None)?, &json!({"metadata": conditional_annotations(&pod.metadata, annotations)}))
                .await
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
