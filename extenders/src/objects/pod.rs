//! A pod, with the rules by which Kubernetes adds up its requests and matches it to a node.

use std::sync::Arc;

use serde::{Deserialize, de::IgnoredAny};

use super::{
    meta::{Meta, StringMap, Text, nullable},
    node::{Node, Taint},
    placement::{Affinity, Port, SpreadConstraint, Volume},
    quantity::{Quantity, QuantityError, ResourceList},
    selector::NodeSelector,
};

#[derive(Clone, Debug, Default)]
pub struct Pod {
    pub metadata: Meta,
    pub spec: PodSpec,
    pub status: PodStatus,
    /// Why the rest is only an outline of the real pod. No extender serves such a pod.
    pub flaw: Option<Flaw>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum Flaw {
    /// Its total requests and its allocation are still known.
    #[error("{0}")]
    TooLarge(Arc<str>),
    #[error("the pod cannot be read: {0}")]
    Unreadable(Arc<str>),
}

#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct PodSpec {
    pub node_name: Text,
    pub scheduler_name: Text,
    #[serde(deserialize_with = "nullable")]
    pub priority: i32,
    pub priority_class_name: Text,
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
    pub topology_spread_constraints: Vec<SpreadConstraint>,
    #[serde(deserialize_with = "nullable")]
    resource_claims: Vec<IgnoredAny>,
    #[serde(deserialize_with = "nullable")]
    pub(super) volumes: Vec<Volume>,
    /// Its selector, affinity and tolerations were too many to keep.
    #[serde(skip)]
    pub has_unread_rules: bool,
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
    pub(super) ports: Vec<Port>,
}

#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[serde(default)]
pub struct Resources {
    pub requests: ResourceList,
    pub limits: ResourceList,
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

/// When a container runs, relative to the others.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Lifetime {
    /// It ends before the next one starts.
    Brief,
    Lasting,
}

/// A pod's use of one resource, summed over its containers in the order that they start.
#[derive(Default)]
pub(super) struct Total {
    pub(super) running: i64,
    pub(super) peak: i64,
}

impl Total {
    pub(super) fn add(&mut self, amount: i64, lifetime: Lifetime) {
        let with_it = self.running.saturating_add(amount);
        self.peak = self.peak.max(with_it);
        if lifetime == Lifetime::Lasting {
            self.running = with_it;
        }
    }
}

pub(super) fn read_amount(resource: &str, amount: &Quantity) -> Result<i64, QuantityError> {
    if resource == "cpu" { amount.milli_value() } else { amount.value() }
}

impl PodSpec {
    pub fn required_node_affinity(&self) -> Option<&NodeSelector> {
        self.affinity.as_ref()?.node_affinity.required.as_ref()
    }
}

impl Pod {
    pub fn is_bound(&self) -> bool {
        !self.spec.node_name.is_empty()
    }

    pub fn has_scheduling_gate(&self, name: &str) -> bool {
        self.spec.scheduling_gates.iter().any(|gate| gate.name == name)
    }

    pub fn is_finished(&self) -> bool {
        matches!(self.status.phase.as_str(), "Succeeded" | "Failed")
    }

    /// Every name in any container's requests or limits, with repeats.
    pub fn resource_names(&self) -> impl Iterator<Item = &str> + Clone {
        let containers = self.spec.containers.iter().chain(&self.spec.init_containers);
        containers.flat_map(|container| container.resources.requests.keys().chain(container.resources.limits.keys()))
    }

    /// Whether it requests some of a resource that `is_wanted`. An unreadable amount counts.
    pub fn asks_for(&self, is_wanted: impl Fn(&str) -> bool) -> bool {
        self.containers_in_order().any(|(Container { resources, .. }, _)| {
            let is_asked = |name: &str| resources.amount(name).is_some_and(|amount| amount.value() != Ok(0));
            resources.requests.keys().chain(resources.limits.keys()).any(|name| is_wanted(name) && is_asked(name))
        })
    }

    /// What the pod needs of one resource at its peak: the larger of its containers plus sidecars,
    /// and each init container plus the sidecars before it; then overhead. CPU is in thousandths.
    pub fn request(&self, resource: &str) -> Result<i64, QuantityError> {
        let read = |amount: Option<&Quantity>| amount.map_or(Ok(0), |amount| read_amount(resource, amount));
        let mut total = Total::default();
        for (container, lifetime) in self.containers_in_order() {
            total.add(read(container.resources.amount(resource))?, lifetime);
        }
        Ok(total.peak.saturating_add(read(self.spec.overhead.get(resource))?))
    }

    pub(super) fn containers_in_order(&self) -> impl Iterator<Item = (&Container, Lifetime)> {
        let init = self.spec.init_containers.iter().map(|container| {
            let is_sidecar = container.restart_policy.as_deref() == Some("Always");
            (container, if is_sidecar { Lifetime::Lasting } else { Lifetime::Brief })
        });
        init.chain(self.spec.containers.iter().map(|container| (container, Lifetime::Lasting)))
    }

    /// Whether the node selector and required node affinity admit the node.
    pub fn selects(&self, node: &Node) -> bool {
        let Meta { name, labels, .. } = &node.metadata;
        labels.includes(&self.spec.node_selector)
            && self.spec.required_node_affinity().is_none_or(|selector| selector.matches(name, labels))
    }

    pub fn tolerates(&self, taint: &Taint) -> bool {
        self.spec.has_unread_rules || self.spec.tolerations.iter().any(|toleration| toleration.tolerates(taint))
    }

    /// Whether it may have a soft rule about its node, which the scheduler turns into scores.
    pub fn has_preferences(&self) -> bool {
        let spec = &self.spec;
        let soft_or_pod_affinity = spec.affinity.as_ref().is_some_and(|affinity| {
            affinity.pod_terms().next().is_some() || !affinity.node_affinity.preferred.is_empty()
        });
        soft_or_pod_affinity || !spec.topology_spread_constraints.is_empty() || spec.has_unread_rules
    }

    /// Whether its node depends on more than its requests, its node selector, required node affinity and taints.
    pub fn has_further_rules(&self) -> bool {
        self.has_preferences()
            || self.has_unmodelled_rules()
            || self.claim_names().next().is_some()
            || self.host_ports().next().is_some()
    }

    /// Whether the spec has a placement rule that only the scheduler can evaluate.
    pub fn has_unmodelled_rules(&self) -> bool {
        self.spec.has_unread_rules || !self.spec.resource_claims.is_empty()
    }

    /// Those of its PersistentVolumeClaims.
    pub fn claim_names(&self) -> impl Iterator<Item = Text> {
        self.spec.volumes.iter().filter_map(|volume| volume.claim_name(&self.metadata.name))
    }

    pub(super) fn host_ports(&self) -> impl Iterator<Item = &Port> {
        let lasting = self.containers_in_order().filter(|(_, lifetime)| *lifetime == Lifetime::Lasting);
        lasting.flat_map(|(container, _)| &container.ports).filter(|port| port.host_port > 0)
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
