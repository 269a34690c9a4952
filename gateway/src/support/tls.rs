//! The one crypto provider, which kube, reqwest and our own listener share.

use std::sync::Arc;

use rustls::crypto::CryptoProvider;

#[expect(
    deprecated,
    reason = "ring has no post-quantum key exchange, but is the provider that all of our dependencies can use"
)]
pub fn provider() -> Arc<CryptoProvider> {
    Arc::new(rustls::crypto::ring::default_provider())
}

pub fn install_provider() {
    Arc::unwrap_or_clone(provider()).install_default().ok();
}
