//! Each replica signs its own short-lived certificate and adds it to the webhooks' CA bundle, so no
//! private key is ever stored or shared.

use std::{
    sync::Arc,
    time::{Duration, Instant, SystemTime},
};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use rustls::{
    ServerConfig,
    pki_types::PrivateKeyDer,
    server::{ClientHello, ResolvesServerCert},
    sign::CertifiedKey,
};

use crate::support::tls;

const VALID_FOR: Duration = Duration::from_secs(30 * 24 * 3600);
const RENEW_AFTER: Duration = Duration::from_secs(10 * 24 * 3600);
const CLOCK_SKEW: Duration = Duration::from_secs(3600);
/// Lets every API server load a new bundle before the certificate in it is served.
const BUNDLE_SPREAD: Duration = Duration::from_secs(60);
/// Past this the oldest go. A live replica whose certificate is dropped adds it again.
const MAX_IN_BUNDLE: usize = 16;
const PEM_END: &str = "-----END CERTIFICATE-----\n";

#[derive(Debug, thiserror::Error)]
pub enum CertificateError {
    #[error("cannot issue a certificate: {0}")]
    Issue(#[from] rcgen::Error),
    #[error("cannot use the certificate: {0}")]
    Load(#[from] rustls::Error),
}

#[derive(Debug)]
pub struct Certificates {
    hosts: Vec<String>,
    serving: ArcSwap<Issued>,
    /// The next certificate, and since when it has been in the bundle.
    next: Mutex<Option<(Arc<Issued>, Option<Instant>)>>,
}

#[derive(Debug)]
struct Issued {
    pem: String,
    key: Arc<CertifiedKey>,
    at: Instant,
}

impl Certificates {
    pub fn new(hosts: Vec<String>) -> Result<Arc<Self>, CertificateError> {
        Ok(Arc::new(Self {
            serving: ArcSwap::from_pointee(issue(&hosts, Instant::now())?),
            hosts,
            next: Mutex::default(),
        }))
    }

    pub fn server_config(self: &Arc<Self>) -> Result<ServerConfig, CertificateError> {
        let builder = ServerConfig::builder_with_provider(tls::provider()).with_safe_default_protocol_versions()?;
        let mut config = builder.with_no_client_auth().with_cert_resolver(self.clone());
        config.alpn_protocols = vec![b"h2".into(), b"http/1.1".into()];
        Ok(config)
    }

    /// The bundle with this replica's certificates in it.
    pub fn join(&self, bundle: &str) -> String {
        let next = self.next.lock().as_ref().map(|(next, _)| next.clone());
        let ours: Vec<Arc<Issued>> = [self.serving.load_full()].into_iter().chain(next).collect();
        if ours.iter().all(|issued| bundle.contains(&issued.pem)) {
            return bundle.into();
        }
        let others = bundle
            .split_inclusive(PEM_END)
            .filter(|pem| pem.ends_with(PEM_END) && ours.iter().all(|issued| issued.pem != *pem));
        ours.iter().map(|issued| issued.pem.as_str()).chain(others).take(MAX_IN_BUNDLE).collect()
    }

    /// Takes the next step of renewal, given the bundle that the API server now has.
    pub fn renew(&self, bundle: &str, now: Instant) -> Result<(), CertificateError> {
        let mut next = self.next.lock();
        match next.as_mut() {
            None if now >= self.serving.load().at + RENEW_AFTER => {
                *next = Some((Arc::new(issue(&self.hosts, now)?), None))
            }
            Some((issued, since)) if bundle.contains(&issued.pem) => {
                let listed_since = *since.get_or_insert(now);
                if now >= listed_since + BUNDLE_SPREAD {
                    self.serving.store(issued.clone());
                    *next = None;
                }
            }
            _ => {}
        }
        Ok(())
    }
}

impl ResolvesServerCert for Certificates {
    fn resolve(&self, _: ClientHello<'_>) -> Option<Arc<CertifiedKey>> {
        Some(self.serving.load().key.clone())
    }
}

fn issue(hosts: &[String], at: Instant) -> Result<Issued, CertificateError> {
    let key = rcgen::KeyPair::generate()?;
    let mut parameters = rcgen::CertificateParams::new(hosts)?;
    parameters
        .distinguished_name
        .push(rcgen::DnType::CommonName, format!("extender-gateway {:08x}", rand::random::<u32>()));
    parameters.extended_key_usages = vec![rcgen::ExtendedKeyUsagePurpose::ServerAuth];
    parameters.not_before = (SystemTime::now() - CLOCK_SKEW).into();
    parameters.not_after = (SystemTime::now() + VALID_FOR).into();
    let certificate = parameters.self_signed(&key)?;
    let private_key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let key = CertifiedKey::from_der(vec![certificate.der().clone()], private_key, &tls::provider())?;
    Ok(Issued { pem: certificate.pem(), key: Arc::new(key), at })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn replica() -> Arc<Certificates> {
        Certificates::new(vec!["gateway.kube-system.svc".into()]).unwrap()
    }

    fn is_trusted(replica: &Certificates, bundle: &str) -> bool {
        bundle.contains(&replica.serving.load().pem)
    }

    #[test]
    fn a_renewed_certificate_is_served_only_after_the_bundle_has_held_it() {
        let replica = replica();
        let first_bundle = replica.join("");
        let due = Instant::now() + RENEW_AFTER;
        replica.renew(&first_bundle, due).unwrap();
        replica.renew(&first_bundle, due + BUNDLE_SPREAD * 2).unwrap();
        assert!(is_trusted(&replica, &first_bundle));

        let second_bundle = replica.join(&first_bundle);
        replica.renew(&second_bundle, due).unwrap();
        assert!(is_trusted(&replica, &first_bundle));

        replica.renew(&second_bundle, due + BUNDLE_SPREAD).unwrap();
        assert!(is_trusted(&replica, &second_bundle) && !is_trusted(&replica, &first_bundle));
    }

    #[test]
    fn a_crashing_peer_neither_grows_the_bundle_nor_keeps_a_live_replica_out() {
        let live = replica();
        let bundle = (0..2 * MAX_IN_BUNDLE).fold(live.join(""), |bundle, _| replica().join(&bundle));
        assert!(!is_trusted(&live, &bundle));

        let bundle = live.join(&bundle);
        assert!(is_trusted(&live, &bundle));
        assert_eq!(bundle.matches(PEM_END).count(), MAX_IN_BUNDLE);
    }
}
