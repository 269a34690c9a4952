use serde::{Deserialize, de::IgnoredAny};

use super::{Meta, Node, NodeSelector, SmallMap, StringMap, Taint, Text, nullable};
use crate::quantity::{Quantity, QuantityError};

pub type ResourceList = SmallMap<Quantity>;

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub metadata: Meta,
    #[serde(deserialize_with = "nullable")]
    pub spec: PodSpec,
    #[serde(deserialize_with = "nullable")]
    pub status: PodStatus,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Text,
    pub scheduler_name: Text,
    #[serde(deserialize_with = "nullable")]
    pub priority: i32,
    #[serde(deserialize_with = "nullable")]
    pub containers: Vec<Container>,
    #[serde(deserialize_with = "nullable")]
    pub init_containers: Vec<Container>,
    pub overhead: ResourceList,
    pub node_selector: StringMap,
    pub affinity: Option<Box<Affinity>>,
    #[serde(deserialize_with = "nullable")]
    pub tolerations: Vec<Toleration>,
    #[serde(deserialize_with = "nullable")]
    pub scheduling_gates: Vec<SchedulingGate>,
    #[serde(deserialize_with = "nullable")]
    topology_spread_constraints: Vec<IgnoredAny>,
    #[serde(deserialize_with = "nullable")]
    resource_claims: Vec<IgnoredAny>,
    #[serde(deserialize_with = "nullable")]
    volumes: Vec<Volume>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodStatus {
    pub phase: Text,
    pub nominated_node_name: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Container {
    #[serde(deserialize_with = "nullable")]
    pub resources: Resources,
    pub restart_policy: Option<Text>,
    #[serde(deserialize_with = "nullable")]
    ports: Vec<Port>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub requests: ResourceList,
    pub limits: ResourceList,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Affinity {
    node_affinity: Option<NodeAffinity>,
    pod_affinity: Option<IgnoredAny>,
    pod_anti_affinity: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
struct NodeAffinity {
    #[serde(rename = "requiredDuringSchedulingIgnoredDuringExecution")]
    required: Option<NodeSelector>,
    #[serde(rename = "preferredDuringSchedulingIgnoredDuringExecution", deserialize_with = "nullable")]
    preferred: Vec<IgnoredAny>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Deserialize)]
#[serde(default)]
pub struct Toleration {
    pub key: Text,
    pub operator: Text,
    pub value: Text,
    pub effect: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub struct SchedulingGate {
    pub name: Text,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Volume {
    persistent_volume_claim: Option<IgnoredAny>,
    ephemeral: Option<IgnoredAny>,
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Port {
    host_port: Option<i32>,
}

impl Pod {
    pub fn is_bound(&self) -> bool {
        !self.spec.node_name.is_empty()
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Every name in any container's requests or limits, with repeats.
    pub fn resource_names(&self) -> impl Iterator<Item = &str> + Clone {
        let containers = self.spec.containers.iter().chain(&self.spec.init_containers);
        containers.flat_map(|container| container.resources.requests.keys().chain(container.resources.limits.keys()))
    }

    /// What the pod needs of one resource at its peak: the larger of its containers plus sidecars,
    /// and each init container plus the sidecars before it; then overhead. CPU is in thousandths.
    pub fn request(&self, resource: &str) -> Result<i64, QuantityError> {
        let read = if resource == "cpu" { Quantity::milli_value } else { Quantity::value };
        let asked_by = |container: &Container| container.resources.amount(resource).map_or(Ok(0), read);

        let (mut running, mut init_peak) = (0i64, 0i64);
        for container in &self.spec.init_containers {
            let with_sidecars = running.saturating_add(asked_by(container)?);
            init_peak = init_peak.max(with_sidecars);
            if container.restart_policy.as_deref() == Some("Always") {
                running = with_sidecars;
            }
        }
        for container in &self.spec.containers {
            running = running.saturating_add(asked_by(container)?);
        }
        let overhead = self.spec.overhead.get(resource).map_or(Ok(0), read)?;
        Ok(running.max(init_peak).saturating_add(overhead))
    }

    pub fn required_node_affinity(&self) -> Option<&NodeSelector> {
        self.spec.affinity.as_ref()?.node_affinity.as_ref()?.required.as_ref()
    }

    /// Whether the node selector and required node affinity admit the node.
    pub fn selects(&self, node: &Node) -> bool {
        let Meta { name, labels, .. } = &node.metadata;
        labels.includes(&self.spec.node_selector)
            && self.required_node_affinity().is_none_or(|selector| selector.matches(name, labels))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.spec.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// Whether the spec has a placement rule that only the scheduler can evaluate.
    pub fn has_scheduler_only_rules(&self) -> bool {
        let spec = &self.spec;
        let soft_or_pod_affinity = spec.affinity.as_ref().is_some_and(|affinity| {
            affinity.pod_affinity.is_some()
                || affinity.pod_anti_affinity.is_some()
                || affinity.node_affinity.as_ref().is_some_and(|node| !node.preferred.is_empty())
        });
        let mut ports = spec.containers.iter().chain(&spec.init_containers).flat_map(|container| &container.ports);
        soft_or_pod_affinity
            || !spec.topology_spread_constraints.is_empty()
            || !spec.resource_claims.is_empty()
            || spec.volumes.iter().any(|volume| volume.persistent_volume_claim.or(volume.ephemeral).is_some())
            || ports.any(|port| port.host_port.is_some_and(|port| port > 0))
    }
}

impl Resources {
    /// The request, or the limit that the API server would default it to.
    pub fn amount(&self, resource: &str) -> Option<&Quantity> {
        self.requests.get(resource).or_else(|| self.limits.get(resource))
    }
}

impl Toleration {
    pub fn tolerates(&self, taint: &Taint) -> bool {
        (self.effect.is_empty() || self.effect == taint.effect)
            && (self.key.is_empty() || self.key == taint.key)
            && match self.operator.as_str() {
                "Exists" => true,
                "" | "Equal" => self.value == taint.value,
                _ => false,
            }
    }
}
