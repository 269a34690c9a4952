//! The boundary between commit and the place where pods live.

pub mod kubernetes;
pub mod manifests;
pub mod memory;

use std::{fmt, sync::Arc, time::Duration};

use bytes::Bytes;
use extenders::{
    agents::koordlet::{DEVICE_ALLOCATED, RESERVATION_ALLOCATED},
    objects::{Pod, Text},
};
use futures::future::BoxFuture;

use crate::annotations::{TOUCHED, touch_value};

/// The API server gives up on a write 34 s after it arrives, whatever its caller asked for.
pub const WRITE_LIFETIME: Duration = Duration::from_secs(35);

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

/// Annotations to set, or with None to remove.
pub type Annotations = Vec<(&'static str, Option<String>)>;

#[derive(Debug, thiserror::Error)]
pub enum ClusterError {
    #[error("{0}")]
    NotFound(String),
    /// The object has changed since the version that the write was based on.
    #[error("{0}")]
    Conflict(String),
    /// The version that a list or a watch was to go on from is too old.
    #[error("{0}")]
    Expired(String),
    #[error("{0}")]
    Refused(String),
    /// A write may or may not have happened.
    #[error("the API server did not answer: {0}")]
    Unreachable(String),
}

pub type Reply<'a, T> = BoxFuture<'a, Result<T, ClusterError>>;

/// Every write is conditional on the resource version of the pod that is passed in.
pub trait Cluster: Send + Sync {
    /// Finds the pod by name, whatever its UID.
    fn read_pod<'a>(&'a self, pod: &'a PodRef) -> Reply<'a, PodDocument>;

    fn annotate<'a>(&'a self, pod: &'a Pod, annotations: &'a Annotations) -> Reply<'a, Arc<Pod>>;

    /// Moves an unbound pod's resource version on, so that every Binding we let through for it fails,
    /// and removes any allocation that was recorded ahead of one.
    fn fence<'a>(&'a self, pod: &'a Pod) -> Reply<'a, Arc<Pod>> {
        Box::pin(async move { self.annotate(pod, &fence_annotations(Some(touch_value()))).await })
    }

    /// Sets the node and the annotations in one step.
    fn bind<'a>(&'a self, pod: &'a Pod, node: &'a str, annotations: &'a Annotations) -> Reply<'a, ()>;

    /// Writes a warning event on the pod.
    fn warn<'a>(&'a self, pod: &'a Pod, reason: &'a str, message: &'a str) -> Reply<'a, ()>;

    /// No scheduler can create a Binding in such a cluster, so commit does it through every door.
    fn is_in_memory(&self) -> bool {
        false
    }

    /// Offers a caller's copy of a pod, which only a cluster with no other source of pods accepts.
    fn introduce(&self, _pod: &Arc<Pod>, _json: &[u8]) {}
}

fn fence_annotations(touched: Option<String>) -> Annotations {
    vec![(TOUCHED, touched), (DEVICE_ALLOCATED, None), (RESERVATION_ALLOCATED, None)]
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

impl ClusterError {
    pub fn of_status(code: u16, message: String) -> Self {
        match code {
            404 => Self::NotFound(message),
            409 => Self::Conflict(message),
            410 => Self::Expired(message),
            _ => Self::Refused(message),
        }
    }

    /// The write was based on an old view, which the watch is about to correct.
    pub fn is_stale(&self) -> bool {
        matches!(self, Self::Conflict(_) | Self::NotFound(_))
    }
}
