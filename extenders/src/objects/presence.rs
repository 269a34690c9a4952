//! What a pod means to the pods around it: its labels, its host ports, and its affinity for other pods.

use super::{
    labels::{Label, LabelKey, LabelSet, PodSelector},
    meta::Text,
    placement::{AffinityTerm, PodAffinity, Port},
    pod::Pod,
    selector::LabelSelector,
};

/// The controllers whose pods kube-scheduler spreads by default.
const REPLICATING_KINDS: [&str; 3] = ["ReplicaSet", "StatefulSet", "ReplicationController"];

#[derive(Debug, Default, PartialEq)]
pub struct Presence {
    pub labels: LabelSet,
    /// The same for all replicas of one Deployment or StatefulSet.
    pub workload: Option<Label>,
    /// Most pods have none.
    rules: Option<Box<Rules>>,
}

#[derive(Debug, Default, PartialEq)]
struct Rules {
    host_ports: Box<[Port]>,
    terms: Box<[PodTerm]>,
}

/// One term of pod affinity or anti-affinity.
#[derive(Debug, PartialEq)]
pub struct PodTerm {
    pub force: Force,
    pub selector: PodSelector,
    pub namespaces: Box<[Text]>,
    pub namespace_selector: Option<Box<LabelSelector>>,
    pub topology_key: Text,
    /// The same, hashed.
    pub domain_key: LabelKey,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Force {
    Requires,
    Forbids,
    /// Negative for anti-affinity.
    Prefers(i32),
}

impl Presence {
    pub fn of(pod: &Pod) -> Self {
        let terms_of = |affinity: &PodAffinity, required: Force, sign: i32| -> Vec<PodTerm> {
            let preferred = affinity.preferred.iter();
            let preferred = preferred.map(|it| (&it.pod_affinity_term, Force::Prefers(sign * it.weight.clamp(0, 100))));
            let terms = affinity.required.iter().map(|term| (term, required)).chain(preferred);
            terms.filter_map(|(term, force)| PodTerm::of(term, force, &pod.metadata.namespace)).collect()
        };
        let terms = pod.spec.affinity.iter().flat_map(|affinity| {
            let repelling = terms_of(&affinity.pod_anti_affinity, Force::Forbids, -1);
            terms_of(&affinity.pod_affinity, Force::Requires, 1).into_iter().chain(repelling)
        });
        let rules = Rules { host_ports: pod.host_ports().cloned().collect(), terms: terms.collect() };
        let mut owners = pod.metadata.owner_references.iter();
        let owner = owners.find(|owner| owner.controller == Some(true) && REPLICATING_KINDS.contains(&&*owner.kind));
        Self {
            labels: LabelSet::of(&pod.metadata.labels),
            workload: owner.map(|owner| Label::new(&pod.metadata.namespace, &owner.uid)),
            rules: (rules != Rules::default()).then(|| Box::new(rules)),
        }
    }

    pub fn host_ports(&self) -> &[Port] {
        self.rules.as_ref().map_or(&[], |rules| &rules.host_ports)
    }

    pub fn terms(&self) -> &[PodTerm] {
        self.rules.as_ref().map_or(&[], |rules| &rules.terms)
    }
}

impl PodTerm {
    fn of(term: &AffinityTerm, force: Force, own_namespace: &Text) -> Option<Self> {
        let names_none = term.namespaces.is_empty() && term.namespace_selector.is_none();
        Some(Self {
            force,
            selector: PodSelector::of(term.label_selector.as_ref()?),
            namespaces: if names_none { [own_namespace.clone()].into() } else { term.namespaces.clone().into() },
            namespace_selector: term.namespace_selector.clone().map(Box::new),
            domain_key: LabelKey::new(&term.topology_key),
            topology_key: term.topology_key.clone(),
        })
    }
}
