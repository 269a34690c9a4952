//! Why no client can be built.

use tower::BoxError;

#[derive(Debug, thiserror::Error)]
pub enum ConnectError {
    #[error("no Kubernetes cluster is configured; pass --kubeconfig, or --cluster to serve manifests from memory")]
    NoCluster(#[source] Box<kube::config::InferConfigError>),
    #[error("cannot use the kubeconfig")]
    Kubeconfig(#[from] kube::config::KubeconfigError),
    #[error("cannot set up the Kubernetes client")]
    Client(#[source] Box<kube::Error>),
    #[error("cannot use the kubeconfig's TLS settings")]
    Tls(#[source] BoxError),
    #[error("the proxy for the API server must be an http, https or socks5 URL")]
    Proxy,
}

impl From<kube::Error> for ConnectError {
    fn from(error: kube::Error) -> Self {
        Self::Client(error.into())
    }
}
