//! Who we are to the API server, and what is written in that name.

use k8s_openapi::Resource;
use k8s_openapi::{
    api::{authentication::v1::SelfSubjectReview, rbac::v1::ClusterRole},
    apimachinery::pkg::apis::meta::v1::OwnerReference,
};

use super::configuration::ADMISSION_API;
use crate::cluster::{ApiPath, ClusterClient, ClusterError, WriteKind};

pub async fn our_user_name(cluster: &ClusterClient) -> Result<String, ClusterError> {
    let path = ApiPath::new("/apis/authentication.k8s.io/v1", &["selfsubjectreviews"])?;
    let review: SelfSubjectReview = cluster.write(WriteKind::Create, &path, &SelfSubjectReview::default()).await?;
    Ok(review.status.and_then(|status| status.user_info?.username).unwrap_or_default())
}

/// The chart's role that lets us write the configurations also owns them, so that they go with our rights.
pub async fn find_owner(cluster: &ClusterClient, name: &str) -> Result<Option<OwnerReference>, ClusterError> {
    let name = format!("{name}-webhooks");
    match cluster
        .get::<ClusterRole>(&ApiPath::new("/apis/rbac.authorization.k8s.io/v1", &["clusterroles", &name])?)
        .await
    {
        Ok(role) => Ok(Some(OwnerReference {
            api_version: ClusterRole::API_VERSION.into(),
            kind: ClusterRole::KIND.into(),
            name,
            uid: role.metadata.uid.unwrap_or_default(),
            ..OwnerReference::default()
        })),
        Err(error @ ClusterError::Unreachable(_)) => Err(error),
        Err(_) => Ok(None),
    }
}

/// The policies keep everyone but `user` from writing an allocation.
pub async fn apply_policies(cluster: &ClusterClient, name: &str, user: &str) -> Result<(), ClusterError> {
    for object in gateway_config::print::admission_policy(name, user) {
        let is_binding = object["kind"] == "ValidatingAdmissionPolicyBinding";
        let plural = if is_binding { "validatingadmissionpolicybindings" } else { "validatingadmissionpolicies" };
        let name = object["metadata"]["name"].as_str().unwrap_or_default();
        cluster.send(WriteKind::Apply, &ApiPath::new(ADMISSION_API, &[plural, name])?, &object).await?;
    }
    Ok(())
}
