//! Remotes behind TLS.

use std::sync::Arc;

use base64::prelude::*;
use rcgen::{BasicConstraints, Certificate, CertificateParams, CertifiedIssuer, DnType, IsCa, KeyPair};
use rustls::pki_types::PrivateKeyDer;
use rustls::server::WebPkiClientVerifier;
use rustls::{RootCertStore, ServerConfig};

use crate::support::*;

struct Authority(CertifiedIssuer<'static, KeyPair>);

impl Authority {
    fn new(name: &str) -> Self {
        let mut params = CertificateParams::default();
        params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        params.distinguished_name.push(DnType::CommonName, name);
        Self(CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap())
    }

    fn issue(&self, name: &str) -> (Certificate, KeyPair) {
        let key = KeyPair::generate().unwrap();
        (CertificateParams::new([name.to_owned()]).unwrap().signed_by(&key, &self.0).unwrap(), key)
    }

    fn data(&self) -> String {
        BASE64_STANDARD.encode(self.0.pem())
    }

    async fn remote(&self, name: &str, wants_client_certificate: bool) -> Remote {
        let (provider, mut roots) = (harness::crypto::provider(), RootCertStore::empty());
        roots.add(self.0.der().clone()).unwrap();
        let clients = match wants_client_certificate {
            true => WebPkiClientVerifier::builder_with_provider(roots.into(), provider.clone()).build().unwrap(),
            false => WebPkiClientVerifier::no_client_auth(),
        };
        let (certificate, key) = self.issue(name);
        let builder = ServerConfig::builder_with_provider(provider).with_safe_default_protocol_versions().unwrap();
        let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
        let config = builder.with_client_cert_verifier(clients).with_single_cert(vec![certificate.into()], key);
        Remote::listen(Some(Arc::new(config.unwrap()).into())).await
    }
}

/// Whether the gateway gets through to the remote with this `tlsConfig`.
async fn reaches(remote: &Remote, tls: Value) -> bool {
    let secure = json!({"urlPrefix": format!("https://{}", remote.name()), "tlsConfig": tls});
    let rig = Rig::start(patient([with(remote.kube(&[FPGA], "filter"), secure)]), cluster(machines(1, 1), &[])).await;
    let before = remote.calls("filter").len();
    let filtered = rig.filter(&created(pod("job").asks(FPGA, 1)), &["node-0"]).await;
    assert_eq!(remote.calls("filter").len() - before, filtered.passed.len());
    filtered.retryable.values().for_each(|reason| assert_mentions(reason, &[&remote.name()]));
    !filtered.passed.is_empty()
}

#[tokio::test]
async fn enable_https_alone_does_not_skip_verification() {
    let remote = Authority::new("ours").remote("127.0.0.1", false).await;
    let secure = json!({"urlPrefix": format!("https://{}", remote.name()), "enableHTTPS": true});
    let rig = Rig::start(patient([with(remote.kube(&[FPGA], "filter"), secure)]), cluster(machines(1, 1), &[])).await;
    let filtered = rig.filter(&created(pod("job").asks(FPGA, 1)), &["node-0"]).await;
    assert_mentions(format!("{:?}", filtered.retryable), &["certificate"]);
}

#[tokio::test]
async fn a_remotes_certificate_is_verified_unless_insecure_is_set() {
    let authority = Authority::new("ours");
    let remote = authority.remote("127.0.0.1", false).await;
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, authority.0.pem()).unwrap();

    assert!(reaches(&remote, json!({"caFile": file.path()})).await);
    assert!(reaches(&remote, json!({"caData": authority.data()})).await);
    assert!(reaches(&remote, json!({"insecure": true})).await);
    assert!(!reaches(&remote, json!({"caData": Authority::new("ours").data()})).await);
    assert!(!reaches(&remote, json!({})).await);
}

#[tokio::test]
async fn server_name_is_the_name_that_the_certificate_must_have() {
    let authority = Authority::new("ours");
    let remote = authority.remote("extender.localhost", false).await;
    assert!(reaches(&remote, json!({"caData": authority.data(), "serverName": "extender.localhost"})).await);
    assert_eq!(remote.only_call("filter").headers["host"], remote.name());
    assert!(!reaches(&remote, json!({"caData": authority.data(), "serverName": "other.localhost"})).await);
    assert!(!reaches(&remote, json!({"caData": authority.data()})).await);
}

#[tokio::test]
async fn a_client_certificate_is_presented() {
    let authority = Authority::new("ours");
    let remote = authority.remote("127.0.0.1", true).await;
    let identity = |issuer: &Authority| {
        let (certificate, key) = issuer.issue("gateway");
        let [certificate, key] = [certificate.pem(), key.serialize_pem()].map(|pem| BASE64_STANDARD.encode(pem));
        json!({"caData": authority.data(), "certData": certificate, "keyData": key})
    };
    assert!(reaches(&remote, identity(&authority)).await);
    assert!(!reaches(&remote, identity(&Authority::new("theirs"))).await);
    assert!(!reaches(&remote, json!({"caData": authority.data()})).await);
}
