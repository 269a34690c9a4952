//! What tests do to pods and ask about them, including the kubelet's part. All in the `default` namespace.

use serde_json::{Value, json};

use crate::api::{Api, ApiResult, PODS, annotation, items, name, text};
use crate::objects::{ALLOCATED, NOMINATED};
use crate::wait::eventually;

pub fn pod_path(name: &str) -> String {
    format!("{PODS}/{name}")
}

pub fn node_of(pod: &Value) -> Option<&str> {
    pod["spec"]["nodeName"].as_str()
}

pub fn nominated_node(pod: &Value) -> Option<&str> {
    pod["status"]["nominatedNodeName"].as_str().filter(|node| !node.is_empty())
}

/// The parsed allocation annotation, or null.
pub fn allocation(pod: &Value) -> Value {
    annotation(pod, ALLOCATED).map_or(Value::Null, |json| serde_json::from_str(json).expect("a JSON allocation"))
}

/// The minors of the devices of one type (`gpu`, `rdma`) allocated to the pod, in ascending order.
pub fn minors(pod: &Value, device_type: &str) -> Vec<u64> {
    let mut minors: Vec<_> = items(&allocation(pod)[device_type]).iter().filter_map(|e| e["minor"].as_u64()).collect();
    minors.sort_unstable();
    minors
}

/// A Binding as Volcano sends it: with the pod's UID and a copy of its annotations.
pub fn binding(pod: &Value, node: &str) -> Value {
    let meta = &pod["metadata"];
    json!({
        "apiVersion": "v1", "kind": "Binding",
        "metadata": {
            "name": meta["name"], "namespace": "default", "uid": meta["uid"], "annotations": meta["annotations"],
        },
        "target": {"kind": "Node", "name": node},
    })
}

impl Api {
    pub async fn pod(&self, name: &str) -> Value {
        self.get(&pod_path(name)).await
    }

    /// Posts [`binding`] to the pod's `binding` subresource.
    pub async fn try_bind(&self, pod: &Value, node: &str) -> ApiResult {
        self.try_post(&format!("{}/binding", pod_path(name(pod))), &binding(pod, node)).await
    }

    /// Binds as Volcano does, reading the pod again and retrying after a conflict.
    pub async fn bind(&self, name: &str, node: &str) -> ApiResult {
        eventually(&format!("the Binding of {name} meets no conflict"), async || {
            match self.try_bind(&self.pod(name).await, node).await {
                Err(error) if error.code == 409 => Err(error),
                outcome => Ok(outcome),
            }
        })
        .await
    }

    /// Waits until the pod has no scheduling gate, and returns it.
    pub async fn ungated(&self, name: &str) -> Value {
        eventually(&format!("{name} has no scheduling gate"), async || {
            Some(self.pod(name).await).filter(|pod| items(&pod["spec"]["schedulingGates"]).is_empty())
        })
        .await
    }

    /// Waits until the gateway has nominated a node for the pod and holds it no longer, and returns the pod.
    pub async fn nominated(&self, name: &str) -> Value {
        eventually(&format!("{name} is nominated"), async || {
            let pod = self.ungated(name).await;
            (nominated_node(&pod).is_some() && nominated_node(&pod) == annotation(&pod, NOMINATED)).then_some(pod)
        })
        .await
    }

    /// Waits until the gateway has changed the pod to make kube-scheduler try it again.
    pub async fn woken(&self, name: &str) {
        let is_touched = async || annotation(&self.pod(name).await, "extender-gateway.io/touched").is_some();
        eventually(&format!("{name} is woken"), is_touched).await;
    }

    pub async fn set_phase(&self, name: &str, phase: &str) {
        self.patch(&format!("{}/status", pod_path(name)), &json!({"status": {"phase": phase}})).await;
    }

    /// The messages of the pod's events, each as `Reason: message`.
    pub async fn events(&self, name: &str) -> Vec<String> {
        let path = format!("/api/v1/namespaces/default/events?fieldSelector=involvedObject.name={name}");
        let events = self.list(&path).await;
        events.iter().map(|event| format!("{}: {}", text(&event["reason"]), text(&event["message"]))).collect()
    }

    /// Waits for an event of the pod that contains `words`, and returns it.
    pub async fn event_with(&self, name: &str, words: &str) -> String {
        eventually(&format!("{name} has an event with {words:?}"), async || {
            let events = self.events(name).await;
            events.iter().find(|event| event.contains(words)).cloned().ok_or_else(|| format!("{events:#?}"))
        })
        .await
    }

    /// Waits until the pod is bound, and returns it.
    pub async fn bound(&self, name: &str) -> Value {
        eventually(&format!("{name} is bound"), async || {
            let pod = self.pod(name).await;
            if node_of(&pod).is_some() { Ok(pod) } else { Err(self.why_pending(&pod).await) }
        })
        .await
    }

    /// Waits until every pod is bound, and returns them.
    pub async fn all_bound(&self) -> Vec<Value> {
        eventually("every pod is bound", async || {
            match self.list(&format!("{PODS}?fieldSelector=spec.nodeName=&limit=1")).await.first() {
                Some(pod) => Err(self.why_pending(pod).await),
                None => Ok(()),
            }
        })
        .await;
        self.list(PODS).await
    }

    pub async fn is_pending(&self, name: &str) -> bool {
        node_of(&self.pod(name).await).is_none()
    }

    async fn why_pending(&self, pod: &Value) -> String {
        let (annotations, gates) = (&pod["metadata"]["annotations"], &pod["spec"]["schedulingGates"]);
        format!("{} {annotations} {gates} {} {:#?}", name(pod), pod["status"], self.events(name(pod)).await)
    }
}
