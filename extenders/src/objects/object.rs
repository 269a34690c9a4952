use std::collections::BTreeMap;

use serde::Deserialize;
use serde_json::{Value, json, value::RawValue};

use super::{Flaw, Meta, Node, Pod, Text};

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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum ObjectKind {
    Node,
    Pod,
    Device,
    Reservation,
    PodGroup,
}

impl ObjectKind {
    pub const ALL: [Self; 5] = [Self::Node, Self::Pod, Self::Device, Self::Reservation, Self::PodGroup];
}

/// What is still worth knowing of an object that cannot be decoded.
struct Outline {
    metadata: Meta,
    spec: Place,
    status: Place,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Place {
    node_name: Text,
    phase: Text,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Identity {
    name: Text,
    namespace: Text,
    uid: Text,
    resource_version: Text,
}

impl Outline {
    /// Each part is read alone, so that a bad one spoils only itself.
    fn of(json: &[u8]) -> Result<Self, serde_json::Error> {
        let parts: BTreeMap<Text, &RawValue> = serde_json::from_slice(json)?;
        let part = |name: &str| parts.get(name).map_or("{}", |part| part.get());
        let metadata = serde_json::from_str(part("metadata")).or_else(|_| {
            let Identity { name, namespace, uid, resource_version } = serde_json::from_str(part("metadata"))?;
            Ok::<_, serde_json::Error>(Meta { name, namespace, uid, resource_version, ..Meta::default() })
        })?;
        let [spec, status] = ["spec", "status"].map(|name| serde_json::from_str(part(name)).unwrap_or_default());
        Ok(Self { metadata, spec, status })
    }
}

impl Object {
    /// An object that cannot be decoded becomes an outline that says so, with the error beside it.
    /// It fails only if even the object's name cannot be read.
    pub fn decode(kind: ObjectKind, json: &[u8]) -> Result<(Self, Option<serde_json::Error>), serde_json::Error> {
        let decoded = match kind {
            ObjectKind::Node => serde_json::from_slice(json).map(Self::Node),
            ObjectKind::Pod => Pod::from_json(json).map(Self::Pod),
            ObjectKind::Device => serde_json::from_slice(json).map(Self::Device),
            ObjectKind::Reservation => serde_json::from_slice(json).map(Self::Reservation),
            ObjectKind::PodGroup => serde_json::from_slice(json).map(Self::PodGroup),
        };
        match decoded {
            Ok(object) => Ok((object, None)),
            Err(error) => {
                Ok((Self::outlined(kind, Outline::of(json)?, format!("{:.200}", error.to_string())), Some(error)))
            }
        }
    }

    fn outlined(kind: ObjectKind, Outline { metadata, spec, status }: Outline, why: String) -> Self {
        let custom = |metadata| {
            let status = json!({"phase": status.phase, "nodeName": status.node_name});
            Custom { metadata, spec: Value::Null, status, unreadable: Some(why.clone()) }
        };
        match kind {
            ObjectKind::Node => {
                let mut node = Node { metadata, ..Node::default() };
                node.spec.unschedulable = true;
                Self::Node(node)
            }
            ObjectKind::Pod => {
                let mut pod = Pod { metadata, flaw: Some(Flaw::Unreadable(why.into())), ..Pod::default() };
                (pod.spec.node_name, pod.status.phase) = (spec.node_name, status.phase);
                Self::Pod(pod)
            }
            ObjectKind::Device => Self::Device(custom(metadata)),
            ObjectKind::Reservation => Self::Reservation(custom(metadata)),
            ObjectKind::PodGroup => Self::PodGroup(custom(metadata)),
        }
    }

    pub fn kind(&self) -> ObjectKind {
        match self {
            Self::Node(_) => ObjectKind::Node,
            Self::Pod(_) => ObjectKind::Pod,
            Self::Device(_) => ObjectKind::Device,
            Self::Reservation(_) => ObjectKind::Reservation,
            Self::PodGroup(_) => ObjectKind::PodGroup,
        }
    }

    pub fn metadata(&self) -> &Meta {
        match self {
            Self::Node(node) => &node.metadata,
            Self::Pod(pod) => &pod.metadata,
            Self::Device(custom) | Self::Reservation(custom) | Self::PodGroup(custom) => &custom.metadata,
        }
    }
}
