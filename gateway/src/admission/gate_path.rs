//! Where the Binding gate listens.

use gateway_config::Config;

/// The gate's path holds a value derived from the credential. The API server prints the path when a
/// call fails, so it must not be the credential itself.
pub fn gate_path(config: &Config) -> String {
    let Some(token) = &config.auth.token else { return "/bindings".into() };
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, token.expose().as_bytes());
    let tag = ring::hmac::sign(&key, b"binding gate");
    tag.as_ref().iter().take(16).fold("/bindings/".into(), |path, byte| format!("{path}{byte:02x}"))
}
