//! Reading watched objects. It lies above `objects` because what is kept of a pod depends on what the agents read.

use std::{collections::BTreeMap, sync::LazyLock};

use serde::{Deserialize, Deserializer};
use serde_json::{Value, json, value::RawValue};

use super::installed::Agents;
use crate::objects::{
    Advisory, AgentAnnotations, Custom, Flaw, Meta, Node, Object, ObjectKind, Pod, PodSpec, PodStatus, Text, nullable,
};

static READ_BY_AGENTS: LazyLock<AgentAnnotations> = LazyLock::new(|| Agents::INSTALLED.annotations());

impl<'de> Deserialize<'de> for Pod {
    fn deserialize<D: Deserializer<'de>>(from: D) -> Result<Self, D::Error> {
        #[derive(Default, Deserialize)]
        #[serde(default, expecting = "a pod")]
        struct Written {
            metadata: Meta,
            #[serde(deserialize_with = "nullable")]
            spec: PodSpec,
            #[serde(deserialize_with = "nullable")]
            status: PodStatus,
        }

        let Written { metadata, spec, status } = Written::deserialize(from)?;
        let mut pod = Self { metadata, spec, status, flaw: None };
        pod.bound_size(&READ_BY_AGENTS);
        Ok(pod)
    }
}

impl Pod {
    /// Unlike plain deserializing, it also applies the limit on the whole pod's size.
    pub fn from_json(json: &[u8]) -> Result<Self, serde_json::Error> {
        let mut pod: Self = serde_json::from_slice(json)?;
        pod.bound_json_size(json.len(), &READ_BY_AGENTS);
        Ok(pod)
    }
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
            ObjectKind::Advisory(kind) => serde_json::from_slice(json).map(|object| Self::Advisory(kind, object)),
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
            ObjectKind::Advisory(kind) => Self::Advisory(kind, Box::new(Advisory { metadata, ..Advisory::default() })),
        }
    }
}
