//! The certificates that Go accepts and webpki does not, both of which openssl makes by default:
//! a server's that is marked as an authority, and a client's of X.509 version 1.

use std::{path::Path, sync::Arc};

use crate::support::tls::provider;
use base64::{Engine, prelude::BASE64_STANDARD};
use kube::client::ConfigExt;
use rustls::{
    CertificateError, ClientConfig, DigitallySignedStruct, Error, RootCertStore, SignatureScheme,
    client::{
        WebPkiServerVerifier,
        danger::{HandshakeSignatureValid, ServerCertVerified, ServerCertVerifier},
        verify_server_name,
    },
    pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime, pem::PemObject},
    server::ParsedCertificate,
    sign::{CertifiedKey, SingleCertAndKey},
};
use secrecy::ExposeSecret;
use tower::BoxError;
use x509_parser::prelude::FromDer;
use x509_parser::prelude::{ASN1Time, X509Certificate};

#[derive(Debug)]
struct Verifier {
    strict: Arc<WebPkiServerVerifier>,
    roots: Vec<Vec<u8>>,
}

pub fn client_config(config: &kube::Config) -> Result<ClientConfig, BoxError> {
    let mut anonymous = config.clone();
    let user = &mut anonymous.auth_info;
    let certificate = pem(user.client_certificate_data.take().as_deref(), user.client_certificate.take())?;
    let key = pem(user.client_key_data.take().as_ref().map(ExposeSecret::expose_secret), user.client_key.take())?;

    let mut tls = anonymous.rustls_client_config()?;
    if let Some(certificate) = certificate {
        let chain = CertificateDer::pem_slice_iter(&certificate).collect::<Result<_, _>>()?;
        let key = PrivateKeyDer::from_pem_slice(&key.ok_or("a client certificate needs a client key")?)?;
        let identity = CertifiedKey::new(chain, provider().key_provider.load_private_key(key)?);
        tls.client_auth_cert_resolver = Arc::new(SingleCertAndKey::from(identity));
    }
    if let Some(roots) = config.root_cert.clone().filter(|_| !config.accept_invalid_certs) {
        tls.dangerous().set_certificate_verifier(Arc::new(Verifier::new(roots)?));
    }
    Ok(tls)
}

fn pem(data: Option<&str>, file: Option<impl AsRef<Path>>) -> Result<Option<Vec<u8>>, BoxError> {
    match data.filter(|data| !data.is_empty()) {
        Some(data) => Ok(Some(BASE64_STANDARD.decode(data.split_whitespace().collect::<String>())?)),
        None => Ok(file.map(std::fs::read).transpose()?),
    }
}

impl Verifier {
    fn new(roots: Vec<Vec<u8>>) -> Result<Self, BoxError> {
        let mut store = RootCertStore::empty();
        store.add_parsable_certificates(roots.iter().map(|root| root.as_slice().into()));
        Ok(Self { strict: WebPkiServerVerifier::builder_with_provider(store.into(), provider()).build()?, roots })
    }

    /// Whether the certificate is itself a root, or an authority that a root has signed without limits.
    fn vouches_for(&self, der: &[u8], leaf: &X509Certificate) -> bool {
        let has_signed = |root: &[u8]| {
            X509Certificate::from_der(root).is_ok_and(|(_, root)| {
                root.is_ca()
                    && root.subject() == leaf.issuer()
                    && matches!(root.name_constraints(), Ok(None))
                    && leaf.verify_signature(Some(root.public_key())).is_ok()
            })
        };
        self.roots.iter().any(|root| root == der || leaf.is_ca() && has_signed(root))
    }
}

impl ServerCertVerifier for Verifier {
    fn verify_server_cert(
        &self,
        der: &CertificateDer,
        intermediates: &[CertificateDer],
        name: &ServerName,
        ocsp: &[u8],
        now: UnixTime,
    ) -> Result<ServerCertVerified, Error> {
        let Some((_, leaf)) = X509Certificate::from_der(der).ok().filter(|(_, leaf)| self.vouches_for(der, leaf))
        else {
            return self.strict.verify_server_cert(der, intermediates, name, ocsp, now);
        };
        if !ASN1Time::from_timestamp(now.as_secs() as i64).is_ok_and(|now| leaf.validity().is_valid_at(now)) {
            return Err(CertificateError::Expired.into());
        }
        if !leaf.extended_key_usage().is_ok_and(|usage| usage.is_none_or(|it| it.value.server_auth || it.value.any)) {
            return Err(CertificateError::InvalidPurpose.into());
        }
        verify_server_name(&ParsedCertificate::try_from(der)?, name).map(|()| ServerCertVerified::assertion())
    }

    fn verify_tls12_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.strict.verify_tls12_signature(message, certificate, signature)
    }

    fn verify_tls13_signature(
        &self,
        message: &[u8],
        certificate: &CertificateDer,
        signature: &DigitallySignedStruct,
    ) -> Result<HandshakeSignatureValid, Error> {
        self.strict.verify_tls13_signature(message, certificate, signature)
    }

    fn supported_verify_schemes(&self) -> Vec<SignatureScheme> {
        self.strict.supported_verify_schemes()
    }
}

#[cfg(test)]
mod tests {
    use rcgen::{BasicConstraints, CertificateParams, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair, date_time_ymd};

    use super::*;

    fn authority(host: &str) -> CertificateParams {
        let mut parameters = CertificateParams::new([host.into()]).unwrap();
        parameters.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
        parameters
    }

    fn accepts(root: &rcgen::Certificate, served: &rcgen::Certificate) -> bool {
        let verifier = Verifier::new(vec![root.der().to_vec()]).unwrap();
        verifier.verify_server_cert(served.der(), &[], &"api".try_into().unwrap(), &[], UnixTime::now()).is_ok()
    }

    #[test]
    fn an_authority_may_serve_only_if_it_is_trusted_current_and_for_this_host() {
        let (key, other_key) = (KeyPair::generate().unwrap(), KeyPair::generate().unwrap());
        let root = authority("api").self_signed(&key).unwrap();
        assert!(accepts(&root, &root));
        assert!(accepts(&root, &authority("api").signed_by(&other_key, &Issuer::new(authority("api"), &key)).unwrap()));
        assert!(!accepts(&root, &authority("api").self_signed(&other_key).unwrap()));

        let (mut expired, mut for_clients) = (authority("api"), authority("api"));
        expired.not_after = date_time_ymd(2001, 1, 1);
        for_clients.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        for unfit in [authority("other"), expired, for_clients].map(|it| it.self_signed(&key).unwrap()) {
            assert!(!accepts(&unfit, &unfit));
        }
    }
}
