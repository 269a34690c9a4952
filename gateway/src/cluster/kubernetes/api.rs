//! JSON calls to the API server, with one timeout and one error type.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use futures::AsyncBufRead;
use http::Method;
use serde::de::DeserializeOwned;
use serde_json::Value;

use super::connect::{self, ConnectError};
use crate::{causes::with_causes, cluster::ClusterError, wire::to_json};

pub const MANAGER: &str = "extender-gateway";
const TIMEOUT: Duration = Duration::from_secs(8);
const RECONNECT_EVERY: Duration = Duration::from_millis(500);

#[derive(Clone)]
pub struct Api {
    link: Arc<Link>,
    timeout: Duration,
}

struct Link {
    kubeconfig: Option<PathBuf>,
    namespace: String,
    client: ArcSwap<kube::Client>,
    made_at: tokio::sync::Mutex<Instant>,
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
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        Self(format!("{}{}{query}", self.0, if self.0.contains('?') { '&' } else { '?' }))
    }
}

impl Api {
    pub async fn connect(kubeconfig: Option<&Path>) -> Result<Self, ConnectError> {
        let client = connect::client(kubeconfig).await?;
        let link = Link {
            kubeconfig: kubeconfig.map(Into::into),
            namespace: client.default_namespace().into(),
            client: ArcSwap::from_pointee(client),
            made_at: Instant::now().into(),
        };
        Ok(Self { link: Arc::new(link), timeout: TIMEOUT })
    }

    /// A client of the same cluster with connections of its own, which run on the caller's runtime.
    pub async fn connect_again(&self, timeout: Duration) -> Result<Self, ConnectError> {
        Ok(Self { timeout, ..Self::connect(self.link.kubeconfig.as_deref()).await? })
    }

    pub fn default_namespace(&self) -> &str {
        &self.link.namespace
    }

    /// The answer to a GET as it arrives. Use it, and read it, under `within`.
    pub async fn open(&self, path: &ApiPath) -> Result<impl AsyncBufRead + Unpin + use<>, kube::Error> {
        let request = http::Request::get(&path.0).body(Vec::new()).map_err(kube::Error::HttpError)?;
        self.link.client.load_full().request_stream(request).await.map(Box::pin)
    }

    /// When a call fails in transit, the idle connections are likely to be as dead as that one, or the
    /// credentials to have been rotated, so the client is replaced.
    pub async fn within<T>(
        &self,
        limit: Duration,
        call: impl Future<Output = Result<T, kube::Error>>,
    ) -> Result<T, ClusterError> {
        let error = match tokio::time::timeout(limit, call).await {
            Ok(Ok(answer)) => return Ok(answer),
            Ok(Err(kube::Error::Api(status))) if status.code == 401 => ClusterError::Refused(status.message),
            Ok(Err(kube::Error::Api(status))) => return Err(ClusterError::of_status(status.code, status.message)),
            Ok(Err(error)) => ClusterError::Unreachable(with_causes(&error)),
            Err(_) => ClusterError::Unreachable(format!("nothing within {limit:?}")),
        };
        if let Some(mut made_at) = self.link.made_at.try_lock().ok().filter(|at| at.elapsed() > RECONNECT_EVERY) {
            match connect::client(self.link.kubeconfig.as_deref()).await {
                Ok(client) => self.link.client.store(Arc::new(client)),
                Err(error) => tracing::warn!(error = with_causes(&error), "cannot reconnect to the API server"),
            }
            *made_at = Instant::now();
        }
        Err(error)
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
        self.within(self.timeout, self.link.client.load_full().request(request)).await
    }
}
