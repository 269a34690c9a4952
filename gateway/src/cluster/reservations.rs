//! Writing Reservations. A patch applies only to the version that is passed in, and returns the object as it then is.

use extenders::objects::{Custom, Meta};
use serde_json::{Value, json};

use super::{
    backend::WriteKind,
    client::{Annotations, ClusterClient, conditional_annotations},
    error::ClusterError,
    path::ApiPath,
};
use crate::support::keys::{TOUCHED, touch_value};

impl ClusterClient {
    pub async fn annotate_reservation(
        &self,
        name: &str,
        version: &str,
        annotations: &Annotations,
    ) -> Result<Custom, ClusterError> {
        let patch = json!({"metadata": conditional_annotations(version, annotations)});
        self.write(WriteKind::MergePatch, &ApiPath::reservations(&[name])?, &patch).await
    }

    /// Moves its version on, so that no write based on this one can still land.
    pub async fn fence_reservation(&self, name: &str, version: &str) -> Result<Custom, ClusterError> {
        self.annotate_reservation(name, version, &vec![(TOUCHED, Some(touch_value()))]).await
    }

    pub async fn patch_reservation_status(
        &self,
        name: &str,
        version: &str,
        status: Value,
    ) -> Result<Custom, ClusterError> {
        let patch = json!({"metadata": {"resourceVersion": version}, "status": status});
        self.write(WriteKind::MergePatch, &ApiPath::reservations(&[name, "status"])?, &patch).await
    }

    pub async fn delete_reservation(&self, metadata: &Meta) -> Result<(), ClusterError> {
        let options = json!({"preconditions": {"uid": metadata.uid}});
        self.send(WriteKind::Delete, &ApiPath::reservations(&[&metadata.name])?, &options).await.map(drop)
    }
}
