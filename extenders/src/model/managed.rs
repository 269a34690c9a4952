//! Which resources an extender manages.

use std::ops::Deref;

/// The `managedResources` of one extender, hosted or remote.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct ManagedResources(Vec<String>);

impl ManagedResources {
    pub fn manages(&self, resource: &str) -> bool {
        self.0.iter().any(|name| name == resource)
    }
}

impl Deref for ManagedResources {
    type Target = [String];

    fn deref(&self) -> &[String] {
        &self.0
    }
}

impl<S: Into<String>> FromIterator<S> for ManagedResources {
    fn from_iter<I: IntoIterator<Item = S>>(names: I) -> Self {
        Self(names.into_iter().map(Into::into).collect())
    }
}
