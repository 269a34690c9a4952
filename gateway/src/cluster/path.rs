//! Paths under the API server.

use extenders::agents::koordlet::KOORDINATOR_API;

use super::error::ClusterError;

/// Its names have been checked, since callers choose some of them.
#[derive(Clone)]
pub struct ApiPath(String);

impl ApiPath {
    pub fn new(root: &str, segments: &[&str]) -> Result<Self, ClusterError> {
        let is_name = |name: &str| {
            name.starts_with(|c: char| c.is_ascii_alphanumeric())
                && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-.".contains(&byte))
        };
        match segments.iter().find(|name| !is_name(name)) {
            Some(bad) => Err(ClusterError::NotFound(format!("{:?} is not a Kubernetes name", format!("{bad:.260}")))),
            None => Ok(Self(format!("{root}/{}", segments.join("/")))),
        }
    }

    pub fn core(segments: &[&str]) -> Result<Self, ClusterError> {
        Self::new("/api/v1", segments)
    }

    pub fn pod(namespace: &str, name: &str, subresource: Option<&str>) -> Result<Self, ClusterError> {
        Self::core(&[&["namespaces", namespace, "pods", name], subresource.as_slice()].concat())
    }

    pub fn reservations(rest: &[&str]) -> Result<Self, ClusterError> {
        Self::new(KOORDINATOR_API, &[&["reservations"], rest].concat())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }

    pub fn with_query(self, pairs: &[(&str, &str)]) -> Self {
        let query = url::form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        Self(format!("{}{}{query}", self.0, if self.0.contains('?') { '&' } else { '?' }))
    }
}
