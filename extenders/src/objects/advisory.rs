//! Objects that limit where a pod may run. They only make plans better, since the scheduler enforces them itself.

use serde::Deserialize;

use super::{
    meta::{Meta, Text, nullable},
    quantity::ResourceList,
    selector::{LabelSelector, NodeSelector},
};

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum AdvisoryKind {
    PersistentVolumeClaim,
    PersistentVolume,
    StorageClass,
    Namespace,
    Queue,
    HyperNode,
}

/// One shape for all of the kinds, whose fields do not clash.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Advisory {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    pub spec: AdvisorySpec,
    // Of a StorageClass.
    pub provisioner: Text,
    #[serde(deserialize_with = "nullable")]
    pub allowed_topologies: Vec<TopologyTerm>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AdvisorySpec {
    // Of a PersistentVolumeClaim, and the first of a PersistentVolume too.
    pub storage_class_name: Option<Text>,
    pub volume_name: Text,
    pub resources: Requested,
    // Of a PersistentVolume.
    pub node_affinity: Option<VolumeAffinity>,
    pub claim_ref: Option<serde::de::IgnoredAny>,
    pub capacity: ResourceList,
    // Of a Queue.
    pub affinity: Option<QueueAffinity>,
    pub parent: Text,
    // Of a HyperNode.
    pub tier: i64,
    pub tier_name: Text,
    #[serde(deserialize_with = "nullable")]
    pub members: Vec<Member>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Requested {
    pub requests: ResourceList,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct VolumeAffinity {
    pub required: Option<NodeSelector>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct TopologyTerm {
    pub match_label_expressions: Vec<TopologyValues>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct TopologyValues {
    pub key: Text,
    pub values: Vec<Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct QueueAffinity {
    #[serde(deserialize_with = "nullable")]
    pub node_group_affinity: GroupNames,
    #[serde(deserialize_with = "nullable")]
    pub node_group_anti_affinity: GroupNames,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct GroupNames {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution", deserialize_with = "nullable")]
    pub required: Vec<Text>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution", deserialize_with = "nullable")]
    pub preferred: Vec<Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Member {
    /// `Node` or `HyperNode`.
    pub r#type: Text,
    pub selector: MemberSelector,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct MemberSelector {
    pub exact_match: Option<Meta>,
    pub regex_match: Option<Pattern>,
    pub label_match: Option<LabelSelector>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pattern {
    pub pattern: String,
}

impl AdvisoryKind {
    pub const ALL: [Self; 6] = [
        Self::PersistentVolumeClaim,
        Self::PersistentVolume,
        Self::StorageClass,
        Self::Namespace,
        Self::Queue,
        Self::HyperNode,
    ];
}
