//! The client, from a kubeconfig or the pod's service account.

use kube::client::ConfigExt;
use std::{path::Path, time::Duration};

use http::Uri;
use hyper::rt::{Read, Write};
use hyper_rustls::{FixedServerNameResolver, HttpsConnectorBuilder};
use hyper_util::{
    client::legacy::{
        Client,
        connect::{
            Connection, HttpConnector,
            proxy::{SocksV5, Tunnel},
        },
    },
    rt::{TokioExecutor, TokioTimer},
};
use kube::{
    client::retry::RetryPolicy,
    config::{KubeConfigOptions, Kubeconfig},
};
use rustls::ClientConfig;
use tower::{BoxError, Service, ServiceBuilder};

use super::{error::ConnectError, proxy, trust};
use crate::support::keys::MANAGER;

/// Short, so that a call reports that it could not connect rather than that it got no answer.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(3);

/// Reads the credentials and authorities anew, and shares no connection with any other client.
pub async fn connect_client(kubeconfig: Option<&Path>) -> Result<kube::Client, ConnectError> {
    let mut config = match kubeconfig {
        Some(file) => {
            kube::Config::from_custom_kubeconfig(Kubeconfig::read_from(file)?, &KubeConfigOptions::default()).await?
        }
        None => kube::Config::infer().await.map_err(|error| ConnectError::NoCluster(error.into()))?,
    };
    config.headers.push((http::header::USER_AGENT, http::HeaderValue::from_static(MANAGER)));
    let tls = trust::client_config(&config).map_err(ConnectError::Tls)?;

    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_connect_timeout(Some(CONNECT_TIMEOUT));
    let Some(proxy) = proxy::for_cluster(&config, |name| std::env::var(name).ok())? else {
        return over(tcp, &config, tls);
    };
    if matches!(proxy.uri().scheme_str(), Some("socks5" | "socks5h")) {
        let socks = SocksV5::new(proxy.uri().clone(), tcp);
        let login = proxy.raw_auth().into_iter();
        return over(login.fold(socks, |socks, (user, pass)| socks.with_auth(user.into(), pass.into())), &config, tls);
    }
    let to_proxy = HttpsConnectorBuilder::new().with_tls_config(tls.clone()).https_or_http().enable_http1();
    let tunnel = Tunnel::new(proxy.uri().clone(), to_proxy.wrap_connector(tcp));
    over(proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth), &config, tls)
}

fn over<T>(transport: T, config: &kube::Config, tls: ClientConfig) -> Result<kube::Client, ConnectError>
where
    T: Service<Uri> + Clone + Send + Sync + 'static,
    T::Response: Connection + Read + Write + Send + Unpin + 'static,
    T::Future: Send + 'static,
    T::Error: Into<BoxError>,
{
    let mut https = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name = name.try_into().map_err(|error| ConnectError::Tls(Box::new(error)))?;
        https = https.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    let connector = https.enable_http1().wrap_connector(transport);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .retry(RetryPolicy::server_retry())
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(Client::builder(TokioExecutor::new()).pool_timer(TokioTimer::new()).build(connector));
    Ok(kube::Client::new(service, &config.default_namespace))
}
