//! JSON calls to the API server, with one timeout and one error type.

use std::{path::Path, time::Duration};

use http::Method;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::{cluster::ClusterError, wire::to_json};

const TIMEOUT: Duration = Duration::from_secs(8);
pub const MANAGER: &str = "extender-gateway";

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no Kubernetes cluster is configured; pass --kubeconfig, or --cluster to serve manifests from memory")]
    NoCluster(#[source] Box<kube::config::InferConfigError>),
    #[error("cannot use the kubeconfig")]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("cannot set up the Kubernetes client")]
    Client(#[from] kube::Error),
}

#[derive(Clone)]
pub struct Api {
    pub client: kube::Client,
}

/// A path under the API server whose names have been checked, since callers choose some of them.
#[derive(Clone)]
pub struct ApiPath(String);

impl ApiPath {
    pub fn new(root: &str, segments: &[&str]) -> Result<Self, ClusterError> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
        };
        match segments.iter().find(|name| !is_name(name)) {
            Some(bad) => Err(ClusterError::NotFound(format!("{:?} is not a Kubernetes name", format!("{bad:.260}")))),
            None => Ok(Self(format!("{root}/{}", segments.join("/")))),
        }
    }

    pub fn core(segments: &[&str]) -> Result<Self, ClusterError> {
        Self::new("/api/v1", segments)
    }

    pub fn pod(namespace: &str, name: &str, subresource: Option<&str>) -> Result<Self, ClusterError> {
        Self::core(&[&["namespaces", namespace, "pods", name], subresource.as_slice()].concat())
    }

    pub fn reservations(rest: &[&str]) -> Result<Self, ClusterError> {
        Self::new("/apis/scheduling.koordinator.sh/v1alpha1", &[&["reservations"], rest].concat())
    }

    pub fn with_query(self, pairs: &[(&str, &str)]) -> Self {
        Self(format!(
            "{}?{}",
            self.0,
            url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish()
        ))
    }
}

impl Api {
    pub async fn connect(kubeconfig: Option<&Path>) -> Result<Self, ConnectError> {
        let mut config = match kubeconfig {
            Some(file) => {
                kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &KubeConfigOptions::default())
                    .await?
            }
            None => kube::Config::infer().await.map_err(|error| ConnectError::NoCluster(error.into()))?,
        };
        config.connect_timeout = Some(TIMEOUT);
        config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(MANAGER)));
        Ok(Self { client: config.try_into()? })
    }

    pub async fn get<T: DeserializeOwned>(&self, path: &ApiPath) -> Result<T, ClusterError> {
        self.send(Method::GET, path, "application/json", None).await
    }

    pub async fn create<T: DeserializeOwned>(&self, path: &ApiPath, object: &Value) -> Result<T, ClusterError> {
        self.send(Method::POST, path, "application/json", Some(object)).await
    }

    pub async fn replace<T: DeserializeOwned>(&self, path: &ApiPath, object: &Value) -> Result<T, ClusterError> {
        self.send(Method::PUT, path, "application/json", Some(object)).await
    }

    pub async fn delete(&self, path: &ApiPath, options: &Value) -> Result<Value, ClusterError> {
        self.send(Method::DELETE, path, "application/json", Some(options)).await
    }

    /// A `metadata.resourceVersion` in the patch makes it conditional.
    pub async fn merge<T: DeserializeOwned>(&self, path: &ApiPath, patch: &Value) -> Result<T, ClusterError> {
        self.send(Method::PATCH, path, "application/merge-patch+json", Some(patch)).await
    }

    pub async fn merge_strategically<T: DeserializeOwned>(
        &self,
        path: &ApiPath,
        patch: &Value,
    ) -> Result<T, ClusterError> {
        self.send(Method::PATCH, path, "application/strategic-merge-patch+json", Some(patch)).await
    }

    pub async fn apply(&self, path: ApiPath, object: &Value) -> Result<Value, ClusterError> {
        let path = path.with_query(&[("fieldManager", MANAGER), ("force", "true")]);
        self.send(Method::PATCH, &path, "application/apply-patch+yaml", Some(object)).await
    }

    async fn send<T: DeserializeOwned>(
        &self,
        method: Method,
        path: &ApiPath,
        content_type: &str,
        body: Option<&Value>,
    ) -> Result<T, ClusterError> {
        let request =
            http::Request::builder().method(method).uri(&path.0).header(http::header::CONTENT_TYPE, content_type);
        let request = request
            .body(body.map(to_json).unwrap_or_default())
            .map_err(|error| ClusterError::Refused(error.to_string()))?;
        match tokio::time::timeout(TIMEOUT, self.client.request(request)).await {
            Ok(Ok(answer)) => Ok(answer),
            Ok(Err(kube::Error::Api(status))) => Err(match status.code {
                404 => ClusterError::NotFound(status.message),
                409 => ClusterError::Conflict(status.message),
                _ => ClusterError::Refused(status.message),
            }),
            Ok(Err(error)) => Err(ClusterError::Unreachable(error.to_string())),
            Err(_) => Err(ClusterError::Unreachable(format!("nothing within {TIMEOUT:?}"))),
        }
    }
}
