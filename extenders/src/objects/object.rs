//! Any of the objects that we watch.

use serde::Deserialize;
use serde_json::Value;

use super::{
    advisory::{Advisory, AdvisoryKind},
    meta::Meta,
    node::Node,
    pod::Pod,
};

/// A custom resource, left loosely typed so that a malformed one spoils only itself.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Custom {
    pub metadata: Meta,
    pub spec: Value,
    pub status: Value,
    /// Why `spec` is missing, and `status` has only a phase and a node.
    #[serde(skip)]
    pub unreadable: Option<String>,
}

#[derive(Clone, Debug)]
#[expect(clippy::large_enum_variant, reason = "pods are the common case, and no list of these is kept")]
pub enum Object {
    Node(Node),
    Pod(Pod),
    Device(Custom),
    Reservation(Custom),
    PodGroup(Custom),
    Advisory(AdvisoryKind, Box<Advisory>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectKind {
    Node,
    Pod,
    Device,
    Reservation,
    PodGroup,
    Advisory(AdvisoryKind),
}

impl ObjectKind {
    /// Nothing is decided without a current view of these.
    pub const ESSENTIAL: [Self; 5] = [Self::Node, Self::Pod, Self::Device, Self::Reservation, Self::PodGroup];

    pub fn is_advisory(self) -> bool {
        matches!(self, Self::Advisory(_))
    }
}

impl Object {
    pub fn kind(&self) -> ObjectKind {
        match self {
            Self::Node(_) => ObjectKind::Node,
            Self::Pod(_) => ObjectKind::Pod,
            Self::Device(_) => ObjectKind::Device,
            Self::Reservation(_) => ObjectKind::Reservation,
            Self::PodGroup(_) => ObjectKind::PodGroup,
            Self::Advisory(kind, _) => ObjectKind::Advisory(*kind),
        }
    }

    pub fn metadata(&self) -> &Meta {
        match self {
            Self::Node(node) => &node.metadata,
            Self::Pod(pod) => &pod.metadata,
            Self::Device(custom) | Self::Reservation(custom) | Self::PodGroup(custom) => &custom.metadata,
            Self::Advisory(_, object) => &object.metadata,
        }
    }
}
