//! Readers of single values. Each error is the problem alone; the caller adds the key.

use std::{fs::File, io::Read, net::SocketAddr, path::Path, time::Duration};

use jiff::SignedDuration;
use url::Url;

use super::limits::MAX_FILE_SIZE;
use crate::{
    error::{At, Invalid},
    names,
};

const MAX_DURATION: Duration = Duration::from_secs(3600);

/// Reads the value of `key` if there is one. Blank text is none, as it is for both schedulers.
pub fn optional<T>(
    key: &str,
    text: &Option<String>,
    read: impl FnOnce(&str) -> Result<T, String>,
) -> Result<Option<T>, Invalid> {
    text.as_deref().map(str::trim).filter(|text| !text.is_empty()).map(read).transpose().at(key)
}

pub fn read_text(path: &Path) -> Result<String, String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes))
        .map_err(|error| format!("cannot be read: {error}"))?;
    if bytes.len() as u64 > MAX_FILE_SIZE {
        return Err(format!("is larger than the limit of {} MiB", MAX_FILE_SIZE >> 20));
    }
    let text = String::from_utf8(bytes).map_err(|_| "is not UTF-8 text; save it as UTF-8")?;
    Ok(text.trim_start_matches('\u{feff}').into())
}

/// The text of a file that a setting names.
pub fn named_file(path: &str) -> Result<String, String> {
    read_text(Path::new(path)).map_err(|problem| {
        // What does not look like a path may be the secret itself, put under the wrong key.
        let is_path = path.contains(['/', '.']) && path.len() < 200 && !path.contains('\n');
        format!("{} {problem}", if is_path { path } else { "the file" })
    })
}

pub fn duration(text: &str, least: Duration) -> Result<Duration, String> {
    let signed: SignedDuration =
        text.parse().map_err(|_| format!("{text:?} is not a duration; write it like 100ms, 5s or 1m30s"))?;
    Duration::try_from(signed)
        .ok()
        .filter(|duration| (least..=MAX_DURATION).contains(duration))
        .ok_or_else(|| format!("{text:?} is not between {least:?} and 1h"))
}

pub fn socket_address(text: &str) -> Result<SocketAddr, String> {
    text.parse().map_err(|_| "expected an IP address and a port, such as 127.0.0.1:8888 or \"[::]:8888\"".into())
}

pub fn object_name(text: &str) -> Result<String, String> {
    kubernetes_name(text, names::is_dns_subdomain)
}

pub fn dns_label(text: &str) -> Result<String, String> {
    kubernetes_name(text, names::is_dns_label)
}

fn kubernetes_name(text: &str, is_valid: fn(&str) -> bool) -> Result<String, String> {
    if !is_valid(text) {
        return Err(format!("{text:?} is not a Kubernetes name; use up to 63 lower-case letters, digits and `-`"));
    }
    Ok(text.into())
}

/// A URL that paths can be appended to. Errors never quote it, since it may hold a password.
pub fn base_url(text: &str, schemes: &[&str]) -> Result<Url, String> {
    let expected = || {
        let starts: Vec<_> = schemes.iter().map(|scheme| format!("{scheme}://")).collect();
        format!("expected a URL that starts with {}", starts.join(" or "))
    };
    let url = Url::parse(text).map_err(|error| format!("{} ({error})", expected()))?;
    if !schemes.contains(&url.scheme()) || !url.has_host() {
        return Err(expected());
    }
    if url.query().is_some() || url.fragment().is_some() || url.path().contains('@') {
        return Err("must have no `?` or `#`, and no `@` in its path; percent-encode a password".into());
    }
    Ok(url)
}

pub fn without_trailing_slash(url: &Url) -> String {
    url.as_str().trim_end_matches('/').into()
}

pub fn without_userinfo(url: &Url) -> String {
    let rest = &url[url::Position::BeforeHost..];
    format!("{}://{}", url.scheme(), rest.trim_end_matches('/'))
}
