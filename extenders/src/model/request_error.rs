//! Why a pod's request cannot be served on any node.

use super::kind::DeviceKind;
use crate::objects::{FieldError, Text};

#[derive(Clone, Debug, PartialEq, Eq, Hash, thiserror::Error)]
pub enum RequestError {
    #[error("{1}")]
    Field(DeviceKind, FieldError),
    /// The pod as a whole, or its amounts taken together.
    #[error("{1}")]
    Invalid(DeviceKind, String),
    #[error("{what}, so the gateway's operator must first list the namespace {namespace} in privileges.{setting}")]
    NotGranted { kind: DeviceKind, what: &'static str, namespace: Text, setting: &'static str },
}

impl RequestError {
    /// Which extender refuses the request.
    pub fn kind(&self) -> DeviceKind {
        match self {
            Self::Field(kind, _) | Self::Invalid(kind, _) | Self::NotGranted { kind, .. } => *kind,
        }
    }
}
