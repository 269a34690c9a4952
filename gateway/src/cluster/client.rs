//! Typed calls to a `Cluster`.

use std::{collections::BTreeMap, sync::Arc};

use serde::{Serialize, de::DeserializeOwned};
use serde_json::{Value, json};

use super::{
    backend::{Cluster, Reply, WriteKind},
    error::ClusterError,
    path::ApiPath,
};
use crate::support::json::to_json;

#[derive(Clone)]
pub struct ClusterClient(Arc<dyn Cluster>);

/// Annotations to set, or with None to remove.
pub type Annotations = Vec<(&'static str, Option<String>)>;

impl ClusterClient {
    pub fn new(cluster: Arc<dyn Cluster>) -> Self {
        Self(cluster)
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &ApiPath) -> Result<T, ClusterError> {
        decode(&self.get_json(path).await?)
    }

    pub async fn write<T: DeserializeOwned>(
        &self,
        kind: WriteKind,
        path: &ApiPath,
        body: &impl Serialize,
    ) -> Result<T, ClusterError> {
        decode(&self.send(kind, path, body).await?)
    }

    pub(super) fn get_json<'a>(&'a self, path: &'a ApiPath) -> Reply<'a> {
        self.0.get(path)
    }

    /// `write`, with the answer left unread.
    pub fn send<'a>(&'a self, kind: WriteKind, path: &'a ApiPath, body: &impl Serialize) -> Reply<'a> {
        self.0.write(kind, path, to_json(body))
    }
}

fn decode<T: DeserializeOwned>(json: &[u8]) -> Result<T, ClusterError> {
    serde_json::from_slice(json)
        .map_err(|error| ClusterError::Unreachable(format!("its answer is unreadable: {error}")))
}

/// The metadata of a patch that applies only to this version of the object.
pub(super) fn conditional_annotations(version: &str, annotations: &[(&'static str, Option<String>)]) -> Value {
    json!({"resourceVersion": version, "annotations": BTreeMap::from_iter(annotations.iter().cloned())})
}
