//! JSON calls to the API server, with one timeout and one error type.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, Instant},
};

use arc_swap::ArcSwap;
use bytes::Bytes;
use futures::AsyncBufRead;
use http::Method;
use tokio::sync::Semaphore;

use super::connect::{ConnectError, connect_client};
use crate::{
    cluster::{
        backend::{Cluster, Reply, WriteKind},
        error::ClusterError,
        path::ApiPath,
    },
    support::{causes::with_causes, keys::MANAGER},
};

const TIMEOUT: Duration = Duration::from_secs(8);
const RECONNECT_EVERY: Duration = Duration::from_millis(500);
/// Each call in flight needs a connection, so a burst of binds would pay for hundreds of TLS handshakes.
const USUAL_CALLS: usize = 32;
/// A call then goes ahead anyway, so that ones that hang hold up no others.
const LONGEST_WAIT: Duration = Duration::from_secs(1);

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
    calls: Semaphore,
}

impl Api {
    pub async fn connect(kubeconfig: Option<&Path>) -> Result<Self, ConnectError> {
        let client = connect_client(kubeconfig).await?;
        let link = Link {
            kubeconfig: kubeconfig.map(Into::into),
            namespace: client.default_namespace().into(),
            client: ArcSwap::from_pointee(client),
            made_at: Instant::now().into(),
            calls: Semaphore::new(USUAL_CALLS),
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
        let request = http::Request::get(path.as_str()).body(Vec::new()).map_err(kube::Error::HttpError)?;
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
            match connect_client(self.link.kubeconfig.as_deref()).await {
                Ok(client) => self.link.client.store(Arc::new(client)),
                Err(error) => tracing::warn!(error = with_causes(&error), "cannot reconnect to the API server"),
            }
            *made_at = Instant::now();
        }
        Err(error)
    }

    async fn send(&self, request: http::request::Builder, body: Vec<u8>) -> Result<Bytes, ClusterError> {
        let request = request.body(body).map_err(|error| ClusterError::Refused(error.to_string()))?;
        let _turn = tokio::time::timeout(LONGEST_WAIT, self.link.calls.acquire()).await;
        self.within(self.timeout, self.link.client.load_full().request_text(request)).await.map(Bytes::from)
    }
}

impl Cluster for Api {
    fn get<'a>(&'a self, path: &'a ApiPath) -> Reply<'a> {
        Box::pin(self.send(http::Request::get(path.as_str()), Vec::new()))
    }

    fn write<'a>(&'a self, kind: WriteKind, path: &'a ApiPath, body: Vec<u8>) -> Reply<'a> {
        let (method, content_type) = match kind {
            WriteKind::Create => (Method::POST, "application/json"),
            WriteKind::Replace => (Method::PUT, "application/json"),
            WriteKind::MergePatch => (Method::PATCH, "application/merge-patch+json"),
            WriteKind::StrategicPatch => (Method::PATCH, "application/strategic-merge-patch+json"),
            WriteKind::Apply => (Method::PATCH, "application/apply-patch+yaml"),
            WriteKind::Delete => (Method::DELETE, "application/json"),
        };
        let applied = (kind == WriteKind::Apply)
            .then(|| path.clone().with_query(&[("fieldManager", MANAGER), ("force", "true")]));
        let request = http::Request::builder().method(method).uri(applied.as_ref().unwrap_or(path).as_str());
        Box::pin(self.send(request.header(http::header::CONTENT_TYPE, content_type), body))
    }
}
