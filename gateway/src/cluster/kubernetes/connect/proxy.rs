//! Which proxy leads to the API server, by Go's rules.

use std::net::IpAddr;

use hyper_util::client::proxy::matcher::{Intercept, Matcher};

use super::error::ConnectError;

/// The kubeconfig's `proxy-url`, or else what the environment says.
pub fn for_cluster(
    config: &kube::Config,
    variable: impl Fn(&str) -> Option<String>,
) -> Result<Option<Intercept>, ConnectError> {
    let either_case =
        |name: &str| [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|value| !value.is_empty());
    let server = &config.cluster_url;
    // kube copies HTTPS_PROXY into this field, whatever NO_PROXY says.
    let copied = either_case("HTTPS_PROXY").and_then(|proxy| proxy.parse().ok());
    let (proxy, exceptions) = match config.proxy_url.as_ref().filter(|url| Some(*url) != copied.as_ref()) {
        Some(url) => (url.to_string(), String::new()),
        None => {
            let is_tls = server.scheme_str() == Some("https");
            let proxy = either_case(if is_tls { "HTTPS_PROXY" } else { "HTTP_PROXY" });
            let Some(proxy) = proxy.filter(|_| !is_local(server.host().unwrap_or_default())) else { return Ok(None) };
            let port = server.port_u16().unwrap_or(if is_tls { 443 } else { 80 });
            (proxy, for_port(&either_case("NO_PROXY").unwrap_or_default(), port))
        }
    };
    let matcher = Matcher::builder().all(proxy).no(exceptions).build_strict().map_err(|_| ConnectError::Proxy)?;
    Ok(matcher.intercept(server))
}

fn is_local(host: &str) -> bool {
    host == "localhost" || host.trim_matches(['[', ']']).parse().is_ok_and(|address: IpAddr| address.is_loopback())
}

/// Go also takes `host:port`, `*.domain`, and `*` for addresses. The matcher does not.
fn for_port(exceptions: &str, port: u16) -> String {
    let suffix = format!(":{port}");
    let plain = exceptions.split(',').map(str::trim).map(|entry| match entry {
        "*" => "*,0.0.0.0/0,::/0",
        _ => entry.strip_suffix(&suffix).unwrap_or(entry).trim_start_matches('*').trim_matches(['[', ']']),
    });
    plain.collect::<Vec<_>>().join(",")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_proxied(server: &str, exceptions: &str) -> bool {
        let variable = |name: &str| match name {
            "HTTPS_PROXY" => Some("proxy.example:3128".into()),
            "no_proxy" => Some(exceptions.into()),
            _ => None,
        };
        for_cluster(&kube::Config::new(server.parse().unwrap()), variable).unwrap().is_some()
    }

    #[test]
    fn exceptions_are_read_as_go_reads_them() {
        for exceptions in ["*", "a, .example", "*.example", "api.example", "API.example:6443"] {
            assert!(!is_proxied("https://api.example:6443", exceptions), "{exceptions}");
        }
        for exceptions in ["*", "192.0.2.0/24", "192.0.2.1", "192.0.2.1:443"] {
            assert!(!is_proxied("https://192.0.2.1", exceptions), "{exceptions}");
        }
        for exceptions in ["", "pi.example", "api.example:443", "192.0.2.0/24"] {
            assert!(is_proxied("https://api.example:6443", exceptions), "{exceptions}");
        }
        assert!(!is_proxied("https://127.0.0.1:6443", "") && !is_proxied("https://[::1]", ""));
    }
}
