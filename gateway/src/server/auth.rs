//! Who may call.

use std::net::{IpAddr, SocketAddr};

use base64::{Engine, prelude::BASE64_STANDARD};
use gateway_config::Config;
use http::{HeaderMap, header, uri::Authority};
use subtle::ConstantTimeEq;

use super::{endpoint::Endpoint, request::Request, respond::Refusal};
use crate::admission::gate_path;

pub fn authenticate<B>(config: &Config, request: &Request<B>) -> Result<(), Refusal> {
    let headers = &request.head.headers;
    // No caller of ours is a web page, and a browser would lend any page its place on loopback.
    if request.endpoint.takes_body() && headers.contains_key(header::ORIGIN) {
        return Err(Refusal::Forbidden("calls from web pages are not accepted"));
    }
    let matches = |offered: &[u8], secret: &str| bool::from(offered.ct_eq(secret.as_bytes()));
    match (request.endpoint, &config.auth.token) {
        (endpoint, _) if endpoint.is_open() => Ok(()),
        (Endpoint::BindingReview, Some(_)) if matches(request.head.uri.path().as_bytes(), &gate_path(config)) => Ok(()),
        (Endpoint::BindingReview, Some(_)) => Err(Refusal::Forbidden("this is not the gate's path")),
        (_, Some(token)) if credential(headers).is_some_and(|offered| matches(&offered, token.expose())) => Ok(()),
        (_, Some(_)) => Err(Refusal::Unauthenticated),
        (_, None) if !is_loopback(request.peer) => {
            Err(Refusal::Forbidden("callers beyond loopback need a credential; set auth.token"))
        }
        (endpoint, None) if endpoint.takes_body() || names_loopback(headers) => Ok(()),
        (_, None) => Err(Refusal::Forbidden("with no auth.token, use localhost or a loopback address in the URL")),
    }
}

pub fn is_loopback(peer: SocketAddr) -> bool {
    peer.ip().to_canonical().is_loopback()
}

/// A Bearer token, or the password of Basic, which is what Go makes of a URL's userinfo.
fn credential(headers: &HeaderMap) -> Option<Vec<u8>> {
    let (scheme, value) = headers.get(header::AUTHORIZATION)?.to_str().ok()?.split_once(' ')?;
    if !scheme.eq_ignore_ascii_case("Basic") {
        return scheme.eq_ignore_ascii_case("Bearer").then(|| value.trim().into());
    }
    let pair = BASE64_STANDARD.decode(value.trim()).ok()?;
    pair.splitn(2, |byte| *byte == b':').nth(1).map(<[u8]>::to_vec)
}

/// Keeps out a web page whose own host name has been pointed at loopback.
fn names_loopback(headers: &HeaderMap) -> bool {
    let authority = headers.get(header::HOST).and_then(|host| Authority::try_from(host.as_bytes()).ok());
    authority.is_none_or(|authority| {
        let host = authority.host().trim_matches(['[', ']']);
        host.eq_ignore_ascii_case("localhost") || host.parse::<IpAddr>().is_ok()
    })
}

#[cfg(test)]
mod tests {
    use gateway_config::{Protocol, Secret, Verb};

    use super::*;

    const BIND: Endpoint = Endpoint::Scheduler(Protocol::Kube, Some(Verb::Bind));

    fn admits(config: &Config, endpoint: Endpoint, peer: &str, path: &str) -> bool {
        let (head, ()) = http::Request::post(path).body(()).unwrap().into_parts();
        authenticate(config, &Request { endpoint, peer: peer.parse().unwrap(), head, body: () }).is_ok()
    }

    #[test]
    fn by_default_only_loopback_may_commit_or_look() {
        let config = Config::default();
        for endpoint in [
            BIND,
            Endpoint::BindingReview,
            Endpoint::PeerBindingReview,
            Endpoint::Api,
            Endpoint::Page,
            Endpoint::Metrics,
        ] {
            assert!(admits(&config, endpoint, "127.0.0.1:1", "/"));
            assert!(admits(&config, endpoint, "[::ffff:127.0.0.1]:1", "/"));
            assert!(!admits(&config, endpoint, "192.0.2.1:1", "/"));
        }
        assert!(admits(&config, Endpoint::Ready, "192.0.2.1:1", "/readyz"));
    }

    #[test]
    fn with_a_token_the_gate_answers_only_on_its_derived_path() {
        let mut config = Config::default();
        config.auth.token = Some(Secret::new("0123456789abcdef"));
        let path = gate_path(&config);
        assert!(!path.contains("0123456789abcdef"));
        assert!(admits(&config, Endpoint::BindingReview, "192.0.2.1:1", &path));
        assert!(!admits(&config, Endpoint::BindingReview, "127.0.0.1:1", "/bindings"));
    }
}
