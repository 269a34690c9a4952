//! Reads a remote's `tlsConfig`, whose keys are kube-scheduler's.

use base64::{Engine, engine::general_purpose::STANDARD};
use rustls_pki_types::{CertificateDer, PrivateKeyDer, ServerName, pem::PemObject};

use super::{
    values::{named_file, optional},
    written::{Entry, TlsConfig},
};
use crate::{error::Invalid, extender::Tls};

pub fn resolve(entry: &Entry) -> Result<Tls, Invalid> {
    let unset = TlsConfig::default();
    let file = entry.tls_config.as_ref().unwrap_or(&unset);
    let ca = pem::<CertificateDer>("ca", &file.ca_data, &file.ca_file)?;
    let cert = pem::<CertificateDer>("cert", &file.cert_data, &file.cert_file)?;
    let key = pem::<PrivateKeyDer>("key", &file.key_data, &file.key_file)?;
    let identity = match (cert, key) {
        (Some(cert), Some(key)) => Some([cert, key].join(&b'\n')),
        (Some(_), None) => return Err(Invalid::new("keyFile", "a client certificate needs keyFile or keyData")),
        (None, Some(_)) => return Err(Invalid::new("certFile", "a client key needs certFile or certData")),
        (None, None) => None,
    };
    let insecure = file.insecure == Some(true);
    if insecure && ca.is_some() {
        return Err(Invalid::new("insecure", "would leave the CA unused; remove one of them"));
    }
    Ok(Tls { insecure, server_name: optional("serverName", &file.server_name, server_name)?, ca, identity })
}

fn server_name(text: &str) -> Result<String, String> {
    ServerName::try_from(text).map(|_| text.into()).map_err(|_| "expected a host name or an IP address".into())
}

/// `<part>Data` or else `<part>File`, checked to hold a `T`.
fn pem<T: PemObject>(part: &str, data: &Option<String>, file: &Option<String>) -> Result<Option<Vec<u8>>, Invalid> {
    let checked = |bytes: Vec<u8>| match T::from_pem_slice(&bytes) {
        Ok(_) => Ok(bytes),
        Err(_) => Err(format!("holds no PEM {}", if part == "key" { "private key" } else { "certificate" })),
    };
    let decode = |text: &str| {
        let joined: String = text.split_whitespace().collect();
        checked(STANDARD.decode(joined).map_err(|_| "expected PEM encoded as base64")?)
    };
    match optional(&format!("{part}Data"), data, decode)? {
        Some(bytes) => Ok(Some(bytes)),
        None => optional(&format!("{part}File"), file, |path| checked(named_file(path)?.into())),
    }
}
