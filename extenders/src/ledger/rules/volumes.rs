//! The nodes on which a pod's PersistentVolumeClaims can be mounted.

use std::{collections::BTreeMap, sync::Arc};

use compact_str::format_compact;
use foldhash::HashMap;

use crate::objects::{Advisory, NodeSelector, NodeSelectorTerm, Operator, Pod, Requirement, ResourceList, Text};

const SELECTED_NODE: &str = "volume.kubernetes.io/selected-node";
const NO_PROVISIONER: &str = "kubernetes.io/no-provisioner";
/// On a volume with no node affinity. Several values are joined by `__`.
const ZONE_LABELS: [&str; 2] = ["topology.kubernetes.io/zone", "topology.kubernetes.io/region"];

/// None admits every node.
type Reach = Option<Arc<NodeSelector>>;

#[derive(Default)]
pub struct Storage {
    pub claims: HashMap<Text, VolumeClaim>,
    pub volumes: HashMap<Text, Volume>,
    pub classes: HashMap<Text, StorageClass>,
}

pub struct VolumeClaim {
    /// Empty until it is bound.
    volume: Text,
    class: Text,
    bytes: i64,
    /// Where a scheduler has asked for its volume to be made.
    selected_node: Option<Text>,
}

pub struct Volume {
    reach: Reach,
    class: Text,
    bytes: i64,
    is_free: bool,
}

pub struct StorageClass {
    reach: Reach,
    provisions: bool,
}

impl Storage {
    /// One selector for each claim that only some nodes can mount.
    pub fn reach_of(&self, pod: &Pod) -> Vec<Arc<NodeSelector>> {
        self.claims_of(pod).filter_map(|claim| self.reach(claim)).collect()
    }

    /// Whether a scheduler must wait for a volume between placing the pod and binding it.
    pub fn awaits_volume(&self, pod: &Pod) -> bool {
        self.claims_of(pod).any(|claim| claim.volume.is_empty())
    }

    fn claims_of(&self, pod: &Pod) -> impl Iterator<Item = &VolumeClaim> {
        pod.claim_names().filter_map(|name| self.claims.get(&format_compact!("{}/{name}", pod.metadata.namespace)))
    }

    fn reach(&self, claim: &VolumeClaim) -> Reach {
        if !claim.volume.is_empty() {
            return self.volumes.get(&claim.volume)?.reach.clone();
        }
        if let Some(node) = &claim.selected_node {
            let match_fields = vec![one_of("metadata.name", [node.as_str()])];
            return Some(selector(vec![NodeSelectorTerm { match_fields, match_expressions: Vec::new() }]));
        }
        let class = self.classes.get(&claim.class)?;
        if class.provisions {
            return class.reach.clone();
        }
        let suits = |volume: &&Volume| volume.is_free && volume.class == claim.class && volume.bytes >= claim.bytes;
        let reaches: Option<Vec<_>> = self.volumes.values().filter(suits).map(|it| it.reach.as_deref()).collect();
        Some(union(reaches?))
    }
}

/// Local volumes name one host each, and become one list.
fn union(selectors: Vec<&NodeSelector>) -> Arc<NodeSelector> {
    let (mut lists, mut terms) = (BTreeMap::<&str, Vec<&str>>::new(), Vec::new());
    for term in selectors.into_iter().flat_map(|selector| &selector.node_selector_terms) {
        match &term.match_expressions[..] {
            [only] if only.operator == Operator::In && term.match_fields.is_empty() => {
                lists.entry(&only.key).or_default().extend(only.values.iter().map(Text::as_str));
            }
            _ => terms.push(term.clone()),
        }
    }
    terms.extend(lists.into_iter().map(|(key, values)| all_of(vec![one_of(key, values)])));
    selector(terms)
}

fn selector(node_selector_terms: Vec<NodeSelectorTerm>) -> Arc<NodeSelector> {
    Arc::new(NodeSelector { node_selector_terms })
}

fn all_of(match_expressions: Vec<Requirement>) -> NodeSelectorTerm {
    NodeSelectorTerm { match_expressions, match_fields: Vec::new() }
}

fn one_of<'a>(key: &str, values: impl IntoIterator<Item = &'a str>) -> Requirement {
    let mut values: Vec<Text> = values.into_iter().map(Text::from).collect();
    values.sort_unstable();
    Requirement { key: key.into(), operator: Operator::In, values }
}

fn bytes(amounts: &ResourceList) -> i64 {
    amounts.get("storage").and_then(|amount| amount.value().ok()).unwrap_or(0)
}

impl From<&Advisory> for VolumeClaim {
    fn from(Advisory { metadata, spec, .. }: &Advisory) -> Self {
        Self {
            volume: spec.volume_name.clone(),
            class: spec.storage_class_name.clone().unwrap_or_default(),
            bytes: bytes(&spec.resources.requests),
            selected_node: metadata.annotation(SELECTED_NODE).map(Text::from),
        }
    }
}

impl From<&Advisory> for Volume {
    fn from(Advisory { metadata, spec, .. }: &Advisory) -> Self {
        let by_labels = || {
            let rule = |key| Some(one_of(key, metadata.label(key)?.split("__")));
            let rules: Vec<_> = ZONE_LABELS.into_iter().filter_map(rule).collect();
            (!rules.is_empty()).then(|| selector(vec![all_of(rules)]))
        };
        Self {
            reach: spec.node_affinity.as_ref().and_then(|it| it.required.clone()).map(Arc::new).or_else(by_labels),
            class: spec.storage_class_name.clone().unwrap_or_default(),
            bytes: bytes(&spec.capacity),
            is_free: spec.claim_ref.is_none(),
        }
    }
}

impl From<&Advisory> for StorageClass {
    fn from(class: &Advisory) -> Self {
        let terms = class.allowed_topologies.iter().map(|term| {
            let rules = term.match_label_expressions.iter();
            all_of(rules.map(|rule| one_of(&rule.key, rule.values.iter().map(Text::as_str))).collect())
        });
        Self {
            reach: (!class.allowed_topologies.is_empty()).then(|| selector(terms.collect())),
            provisions: class.provisioner != NO_PROVISIONER,
        }
    }
}
