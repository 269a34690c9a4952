//! TLS in front of a plain server, and towards the gateway's webhooks.

use std::net::SocketAddr;
use std::sync::Arc;

use base64::prelude::*;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore, ServerConfig};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::api::{ADMISSION, Api, text};
use crate::control_plane::RELEASE;
use crate::crypto::provider;
use crate::server::Server;

/// Serves a new self-signed certificate for 127.0.0.1, and returns it as PEM. With `is_ca` it is as openssl makes one.
pub async fn terminate(plain: SocketAddr, is_ca: bool) -> (Server, String) {
    let key = rcgen::KeyPair::generate().expect("a key");
    let mut parameters = rcgen::CertificateParams::new(["127.0.0.1".to_owned()]).expect("a host");
    if is_ca {
        parameters.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    }
    let certificate = parameters.self_signed(&key).expect("a certificate");
    let (chain, key) = (vec![certificate.der().clone()], PrivateKeyDer::Pkcs8(key.serialize_der().into()));
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("TLS versions")
        .with_no_client_auth()
        .with_single_cert(chain, key)
        .expect("TLS settings");
    let acceptor = TlsAcceptor::from(Arc::new(config));
    let server = Server::tcp(move |client| {
        let handshake = acceptor.accept(client);
        async move {
            if let (Ok(mut client), Ok(mut server)) = (handshake.await, TcpStream::connect(plain).await) {
                let _ = tokio::io::copy_bidirectional(&mut client, &mut server).await;
            }
        }
    });
    (server.await, certificate.pem())
}

/// A connection to the admission listener that trusts what the API server does. `protocol` is for ALPN.
pub async fn connect_to_webhooks(api: &Api, address: SocketAddr, protocol: &str) -> TlsStream<TcpStream> {
    let installed = api.get(&format!("{ADMISSION}/mutatingwebhookconfigurations/{RELEASE}")).await;
    let bundle = BASE64_STANDARD.decode(text(&installed["webhooks"][0]["clientConfig"]["caBundle"])).expect("base64");
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(&bundle).flatten());
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()
        .expect("TLS versions")
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![protocol.into()];
    let stream = TcpStream::connect(address).await.expect("connect to the webhooks");
    TlsConnector::from(Arc::new(config)).connect(address.ip().into(), stream).await.expect("a handshake")
}
