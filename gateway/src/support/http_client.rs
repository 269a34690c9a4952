//! What all of our HTTP clients share: they go where they are told, with no proxy and no redirect.

use reqwest::{ClientBuilder, redirect::Policy};

pub fn with_system_roots() -> ClientBuilder {
    ClientBuilder::new().no_proxy().redirect(Policy::none()).user_agent("extender-gateway")
}

/// Needs no certificate store, which a minimal container may lack.
pub fn without_roots() -> ClientBuilder {
    with_system_roots().tls_certs_only([])
}
