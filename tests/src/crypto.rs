//! The cryptography behind every TLS client and server here.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

#[expect(deprecated, reason = "ring is the one provider in this workspace")]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}
