//! Reading and writing pods. Unless it says otherwise, a write applies only to the version of the pod that is passed in.

use std::{collections::BTreeMap, fmt, sync::Arc};

use bytes::Bytes;
use extenders::{
    agents::Agents,
    objects::{Meta, NOMINATED, Object, ObjectKind, Pod, Text},
};
use jiff::Timestamp;
use k8s_openapi::{
    api::core::v1::{Event, EventSource, ObjectReference},
    apimachinery::pkg::apis::meta::v1::{ObjectMeta, Time},
};
use serde_json::{Value, json};

use super::{
    backend::WriteKind,
    client::{Annotations, ClusterClient, conditional_annotations},
    error::ClusterError,
    path::ApiPath,
};
use crate::support::keys::{FENCED, MANAGER, TOUCHED, touch_value};

const MAX_EVENT_MESSAGE: usize = 1000;

#[derive(Clone, Debug)]
pub struct PodRef {
    pub namespace: Text,
    pub name: Text,
    /// Empty when the caller gave none.
    pub uid: Text,
}

#[derive(Clone)]
pub struct PodDocument {
    pub pod: Arc<Pod>,
    pub json: Bytes,
}

impl PodRef {
    pub fn of(pod: &Pod) -> Self {
        let metadata = &pod.metadata;
        Self { namespace: metadata.namespace.clone(), name: metadata.name.clone(), uid: metadata.uid.clone() }
    }

    /// False for a later pod of the same name.
    pub fn is(&self, pod: &Pod) -> bool {
        self.uid.is_empty() || self.uid == pod.metadata.uid
    }
}

impl fmt::Display for PodRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}/{}", self.namespace, self.name)
    }
}

type Written = Result<Arc<Pod>, ClusterError>;

impl ClusterClient {
    /// Finds the pod by name, whatever its UID.
    pub async fn read_pod(&self, pod: &PodRef) -> Result<PodDocument, ClusterError> {
        let json = self.get_json(&ApiPath::pod(&pod.namespace, &pod.name, None)?).await?;
        Ok(PodDocument { pod: decode_pod(&json)?, json })
    }

    pub async fn annotate(&self, pod: &Pod, annotations: &Annotations) -> Written {
        self.patch_pod(WriteKind::MergePatch, pod, None, json!({"metadata": as_of(pod, annotations)})).await
    }

    pub async fn label(&self, pod: &Pod, labels: &[(&'static str, String)]) -> Written {
        let labels = BTreeMap::from_iter(labels.iter().cloned());
        let patch = json!({"metadata": {"resourceVersion": pod.metadata.resource_version, "labels": labels}});
        self.patch_pod(WriteKind::MergePatch, pod, None, patch).await
    }

    /// Moves an unbound pod's resource version on, so that every Binding we let through for it fails,
    /// and removes any allocation that was recorded ahead of one.
    pub async fn fence(&self, pod: &Pod, agents: Agents) -> Written {
        let changes = |touched| agents.guarded_keys().map(|key| (key.name, None)).chain([(TOUCHED, touched)]).collect();
        let annotated = self.annotate(pod, &changes(Some(touch_value()))).await;
        if !matches!(annotated, Err(ClusterError::Refused(_))) {
            return annotated;
        }
        // The pod may have no room for another annotation, or a policy may forbid one. Neither affects its status.
        let condition = json!({"type": FENCED, "status": "True", "message": touch_value()});
        let patch = json!({"metadata": as_of(pod, &changes(None)), "status": {"conditions": [condition]}});
        self.patch_pod(WriteKind::StrategicPatch, pod, Some("status"), patch).await
    }

    /// None withdraws the nomination.
    pub async fn nominate(&self, pod: &Pod, node: Option<&str>) -> Written {
        let metadata = as_of(pod, &vec![(NOMINATED, node.map(Into::into))]);
        let patch = json!({"metadata": metadata, "status": {"nominatedNodeName": node}});
        self.patch_pod(WriteKind::MergePatch, pod, Some("status"), patch).await
    }

    /// It applies to any version of the pod.
    pub async fn lift_scheduling_gate(&self, pod: &Pod, gate: &str) -> Written {
        let gates = json!([{"$patch": "delete", "name": gate}]);
        let patch = json!({"metadata": {"uid": pod.metadata.uid}, "spec": {"schedulingGates": gates}});
        self.patch_pod(WriteKind::StrategicPatch, pod, None, patch).await
    }

    /// Sets the node and the annotations in one step. It cannot remove an annotation.
    pub async fn bind(&self, pod: &Pod, node: &str, annotations: &Annotations) -> Result<(), ClusterError> {
        let mut metadata = as_of(pod, &annotations.iter().filter(|(_, value)| value.is_some()).cloned().collect());
        (metadata["name"], metadata["uid"]) = (json!(pod.metadata.name), json!(pod.metadata.uid));
        let target = json!({"kind": "Node", "name": node});
        let binding = json!({"apiVersion": "v1", "kind": "Binding", "metadata": metadata, "target": target});
        self.send(WriteKind::Create, &pod_path(pod, Some("binding"))?, &binding).await.map(drop)
    }

    /// Writes a warning event about the pod.
    pub async fn warn(&self, pod: &Pod, reason: &str, message: &str) -> Result<(), ClusterError> {
        let Meta { namespace, name, uid, .. } = &pod.metadata;
        let (text, now) = (|text: &str| Some(text.to_owned()), Some(Time(Timestamp::now())));
        let event = Event {
            metadata: ObjectMeta { generate_name: Some(format!("{name}-")), ..ObjectMeta::default() },
            involved_object: ObjectReference {
                api_version: text("v1"),
                kind: text("Pod"),
                namespace: text(namespace),
                name: text(name),
                uid: text(uid),
                ..ObjectReference::default()
            },
            type_: text("Warning"),
            reason: text(reason),
            message: text(&message[..message.floor_char_boundary(MAX_EVENT_MESSAGE)]),
            source: Some(EventSource { component: text(MANAGER), host: None }),
            first_timestamp: now.clone(),
            last_timestamp: now,
            count: Some(1),
            ..Event::default()
        };
        self.send(WriteKind::Create, &ApiPath::core(&["namespaces", namespace, "events"])?, &event).await.map(drop)
    }

    async fn patch_pod(&self, kind: WriteKind, pod: &Pod, subresource: Option<&str>, patch: Value) -> Written {
        decode_pod(&self.send(kind, &pod_path(pod, subresource)?, &patch).await?)
    }
}

fn as_of(pod: &Pod, annotations: &Annotations) -> Value {
    conditional_annotations(&pod.metadata.resource_version, annotations)
}

fn pod_path(pod: &Pod, subresource: Option<&str>) -> Result<ApiPath, ClusterError> {
    ApiPath::pod(&pod.metadata.namespace, &pod.metadata.name, subresource)
}

fn decode_pod(json: &[u8]) -> Written {
    match Object::decode(ObjectKind::Pod, json) {
        Ok((Object::Pod(pod), _)) => Ok(Arc::new(pod)),
        _ => Err(ClusterError::Unreachable("its answer is not a pod".into())),
    }
}
