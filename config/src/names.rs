//! Kubernetes' rules for names.

/// The name of a namespace or a Service.
pub fn is_dns_label(name: &str) -> bool {
    is_word(name, 63, |c| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-')
}

/// The name of most other objects.
pub fn is_dns_subdomain(name: &str) -> bool {
    name.len() <= 253 && name.split('.').all(is_dns_label)
}

pub fn is_resource(name: &str) -> bool {
    let is_local = |name| is_word(name, 63, |c| c.is_ascii_alphanumeric() || "-_.".contains(c));
    match name.split_once('/') {
        Some((domain, local)) => is_dns_subdomain(domain) && is_local(local),
        None => is_local(name),
    }
}

/// A resource outside Kubernetes' own domain, the only kind that kube-scheduler lets an extender manage.
pub fn is_extended_resource(name: &str) -> bool {
    name.contains('/')
        && !name.contains("kubernetes.io/")
        && !name.starts_with("requests.")
        && is_resource(&format!("requests.{name}"))
}

fn is_word(word: &str, max_length: usize, allowed: impl Fn(char) -> bool) -> bool {
    let alphanumeric = |c: char| c.is_ascii_alphanumeric();
    word.len() <= max_length
        && word.starts_with(alphanumeric)
        && word.ends_with(alphanumeric)
        && word.chars().all(allowed)
}
