//! The parts of a pod's spec that say where it may run, as they are written.

use serde::{Deserialize, de::IgnoredAny};

use super::{
    meta::{Text, nullable},
    selector::{LabelSelector, NodeSelector, NodeSelectorTerm},
};

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    #[serde(deserialize_with = "nullable")]
    pub node_affinity: NodeAffinity,
    #[serde(deserialize_with = "nullable")]
    pub pod_affinity: PodAffinity,
    #[serde(deserialize_with = "nullable")]
    pub pod_anti_affinity: PodAffinity,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    pub required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution", deserialize_with = "nullable")]
    pub preferred: Vec<NodePreference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct NodePreference {
    pub weight: i32,
    pub preference: NodeSelectorTerm,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct PodAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution", deserialize_with = "nullable")]
    pub required: Vec<AffinityTerm>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution", deserialize_with = "nullable")]
    pub preferred: Vec<PodPreference>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodPreference {
    pub weight: i32,
    pub pod_affinity_term: AffinityTerm,
}

/// The API server has already folded `matchLabelKeys` into the selector.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct AffinityTerm {
    /// None matches no pod.
    pub label_selector: Option<LabelSelector>,
    #[serde(deserialize_with = "nullable")]
    pub namespaces: Vec<Text>,
    pub namespace_selector: Option<LabelSelector>,
    pub topology_key: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SpreadConstraint {
    pub max_skew: i32,
    pub topology_key: Text,
    pub when_unsatisfiable: Text,
    pub label_selector: Option<LabelSelector>,
    pub min_domains: Option<usize>,
    pub node_affinity_policy: Option<Text>,
    pub node_taints_policy: Option<Text>,
    #[serde(deserialize_with = "nullable")]
    pub match_label_keys: Vec<Text>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Volume {
    name: Text,
    persistent_volume_claim: Option<ClaimSource>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSource {
    claim_name: Text,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Port {
    #[serde(deserialize_with = "nullable")]
    pub host_port: i32,
    protocol: Text,
    #[serde(rename = "hostIP")]
    host_ip: Text,
}

impl Affinity {
    pub fn pod_terms(&self) -> impl Iterator<Item = &AffinityTerm> {
        let kinds = [&self.pod_affinity, &self.pod_anti_affinity].into_iter();
        kinds.flat_map(|kind| kind.required.iter().chain(kind.preferred.iter().map(|it| &it.pod_affinity_term)))
    }
}

impl SpreadConstraint {
    pub fn is_required(&self) -> bool {
        self.when_unsatisfiable != "ScheduleAnyway"
    }
}

impl Volume {
    /// The name of its PersistentVolumeClaim, if it has one.
    pub fn claim_name(&self, pod_name: &str) -> Option<Text> {
        let generated = || self.ephemeral.map(|_| compact_str::format_compact!("{pod_name}-{}", self.name));
        self.persistent_volume_claim.as_ref().map(|source| source.claim_name.clone()).or_else(generated)
    }
}

impl Port {
    pub fn clashes_with(&self, other: &Self) -> bool {
        let is_any_address = |port: &Self| matches!(port.host_ip.as_str(), "" | "0.0.0.0");
        let is_tcp = |port: &Self| matches!(port.protocol.as_str(), "" | "TCP");
        self.host_port == other.host_port
            && (self.protocol == other.protocol || is_tcp(self) && is_tcp(other))
            && (self.host_ip == other.host_ip || is_any_address(self) || is_any_address(other))
    }
}
