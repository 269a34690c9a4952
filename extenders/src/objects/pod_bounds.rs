//! Bounds the memory and time that one pod can cost, since any tenant may write one.

use std::collections::{BTreeMap, BTreeSet};

use super::{
    keys::{GROUP_NAME, MANAGED, MIRROR, NOMINATED},
    meta::Text,
    placement::Affinity,
    pod::{Container, Flaw, Pod, PodSpec, Total, read_amount},
    quantity::ResourceList,
};

/// etcd stores 1.5 MiB, and a pod that cannot grow can be neither bound nor fenced.
const MAX_JSON_BYTES: usize = 1 << 20;
/// Kubernetes allows 256 KiB, and the allocation has to fit too.
const MAX_ANNOTATION_BYTES: usize = 224 << 10;
const MAX_HINT_BYTES: usize = 32 << 10;
const MAX_CONTAINERS: usize = 256;
const MAX_RESOURCE_NAMES: usize = 64;
const MAX_RESOURCE_AMOUNTS: usize = 4096;
const MAX_METADATA_ENTRIES: usize = 1024;
const MAX_PLACEMENT_RULES: usize = 128;
/// Each may be tested against every pod of the cluster.
const MAX_RULES_ABOUT_PODS: usize = 16;
const MAX_PLACEMENT_BYTES: usize = 512 << 10;
/// The longest name of an object.
const MAX_NAME_BYTES: usize = 253;
const OUR_PREFIX: &str = "extender-gateway.io/";

/// The annotations that node agents read.
pub(crate) struct AgentAnnotations {
    /// These are kept at their full length.
    pub domains: Vec<&'static str>,
    /// These record an allocation, and are kept whatever else is wrong with the pod.
    pub records: Vec<&'static str>,
}

impl AgentAnnotations {
    fn covers(&self, key: &str) -> bool {
        key.split_once('/').is_some_and(|(domain, _)| self.domains.contains(&domain))
    }
}

impl Pod {
    pub(crate) fn bound_json_size(&mut self, bytes: usize, read: &AgentAnnotations) {
        if bytes > MAX_JSON_BYTES && self.flaw.is_none() {
            self.reduce("bytes as JSON", bytes, MAX_JSON_BYTES, read);
        }
    }

    pub(crate) fn bound_size(&mut self, read: &AgentAnnotations) {
        if let Some((what, size, limit)) = self.sizes(read).into_iter().find(|(_, size, limit)| size > limit) {
            return self.reduce(what, size, limit, read);
        }
        let hint_bytes =
            |domain| self.annotation_bytes(read, |key| key.split_once('/').is_some_and(|it| it.0 == domain));
        if let Some(domain) = read.domains.iter().find(|domain| hint_bytes(**domain) > MAX_HINT_BYTES) {
            return self.reduce(&format!("bytes of {domain} annotations"), hint_bytes(domain), MAX_HINT_BYTES, read);
        }
        if !self.has_few_placement_rules() {
            self.spec.forget_placement_rules();
        }
        // Such as kubectl's copy of the manifest. Of the others we read only names, or the key alone.
        let is_unread = |key: &str, value: &Text| value.len() > MAX_NAME_BYTES && !read.covers(key);
        self.metadata.annotations.iter_mut().filter(|(key, value)| is_unread(key, value)).for_each(|(_, value)| {
            *value = value[..value.floor_char_boundary(MAX_NAME_BYTES)].into();
        });
    }

    /// Keeps just enough to account for the pod if it runs, and to refuse it if it asks.
    fn reduce(&mut self, what: &str, size: usize, limit: usize, read: &AgentAnnotations) {
        self.flaw = Some(Flaw::TooLarge(format!("the pod has {size} {what}; the limit is {limit}").into()));
        let mut container = Container::default();
        container.resources.requests = self.totals();
        let spec = &mut self.spec;
        (spec.containers, spec.init_containers, spec.overhead) = (vec![container], Vec::new(), ResourceList::default());
        spec.forget_placement_rules();
        spec.scheduling_gates.sort_by_key(|gate| !gate.name.starts_with(OUR_PREFIX));
        spec.scheduling_gates = spec.scheduling_gates.iter().take(8).cloned().collect();

        let metadata = &mut self.metadata;
        (metadata.labels, metadata.owner_references) = Default::default();
        metadata.annotations.retain(|key, value| match key {
            GROUP_NAME | MIRROR | MANAGED | NOMINATED => value.len() <= MAX_NAME_BYTES,
            _ => read.records.contains(&key),
        });
    }

    fn annotation_bytes(&self, read: &AgentAnnotations, is_counted: impl Fn(&str) -> bool) -> usize {
        let counted =
            self.metadata.annotations.iter().filter(|(key, _)| is_counted(key) && !read.records.contains(key));
        counted.map(|(key, value)| key.len() + value.len()).sum()
    }

    /// What is measured, its size, and its limit.
    fn sizes(&self, read: &AgentAnnotations) -> [(&'static str, usize, usize); 5] {
        let (metadata, spec) = (&self.metadata, &self.spec);
        let amounts = self.resource_names().count();
        let names =
            if amounts > MAX_RESOURCE_NAMES { self.resource_names().collect::<BTreeSet<_>>().len() } else { amounts };
        let entries = metadata.labels.keys().count()
            + metadata.annotations.keys().count()
            + metadata.owner_references.len()
            + spec.scheduling_gates.len();
        [
            ("containers", spec.containers.len() + spec.init_containers.len(), MAX_CONTAINERS),
            ("different resource names", names, MAX_RESOURCE_NAMES),
            ("requests and limits", amounts, MAX_RESOURCE_AMOUNTS),
            ("labels, annotations, owners and scheduling gates", entries, MAX_METADATA_ENTRIES),
            ("bytes of annotations", self.annotation_bytes(read, |_| true), MAX_ANNOTATION_BYTES),
        ]
    }

    /// `Pod::request` for every name, in one pass.
    fn totals(&self) -> ResourceList {
        let mut totals = BTreeMap::<&str, Total>::new();
        for (container, lifetime) in self.containers_in_order() {
            let resources = &container.resources;
            let limited = resources.limits.iter().filter(|(name, _)| resources.requests.get(name).is_none());
            for (name, amount) in resources.requests.iter().chain(limited) {
                // An unreadable amount still counts as a request.
                totals.entry(name).or_default().add(read_amount(name, amount).unwrap_or(1), lifetime);
            }
        }
        let written = |(name, total): (&str, Total)| {
            let overhead = self.spec.overhead.get(name).and_then(|amount| read_amount(name, amount).ok());
            let amount = total.peak.saturating_add(overhead.unwrap_or(0));
            (Text::from(name), if name == "cpu" { format!("{amount}m").as_str().into() } else { amount.into() })
        };
        totals.into_iter().map(written).collect()
    }

    /// Every node is tested against each of them.
    fn has_few_placement_rules(&self) -> bool {
        let spec = &self.spec;
        let affinity = spec.affinity.as_deref();
        let required = spec.required_node_affinity().into_iter().flat_map(|selector| &selector.node_selector_terms);
        let preferred = affinity.into_iter().flat_map(|it| &it.node_affinity.preferred).map(|it| &it.preference);
        let node_terms: Vec<_> = required.chain(preferred).collect();
        let pod_terms: Vec<_> = affinity.into_iter().flat_map(Affinity::pod_terms).collect();
        let spread = &spec.topology_spread_constraints;
        let selectors = || {
            let of_terms = pod_terms.iter().flat_map(|term| [&term.label_selector, &term.namespace_selector]);
            of_terms.chain(spread.iter().map(|constraint| &constraint.label_selector)).flatten()
        };
        let expressions = || {
            let of_nodes = node_terms.iter().flat_map(|term| term.match_expressions.iter().chain(&term.match_fields));
            of_nodes.chain(selectors().flat_map(|selector| &selector.match_expressions))
        };
        let comparisons = expressions().count()
            + selectors().flat_map(|selector| selector.match_labels.keys()).count()
            + pod_terms.iter().flat_map(|term| &term.namespaces).count()
            + spread.iter().flat_map(|constraint| &constraint.match_label_keys).count();
        let rules = comparisons.max(node_terms.len()) + spec.node_selector.keys().count() + spec.tolerations.len();
        let bytes: usize = expressions().flat_map(|rule| &rule.values).map(|it| size_of::<Text>() + it.len()).sum();
        rules.max(self.host_ports().count()).max(self.claim_names().count()) <= MAX_PLACEMENT_RULES
            && pod_terms.len() + spread.len() <= MAX_RULES_ABOUT_PODS
            && bytes <= MAX_PLACEMENT_BYTES
    }
}

impl PodSpec {
    /// The scheduler still applies them. We then take every node as possible, and choose none for it unasked.
    fn forget_placement_rules(&mut self) {
        (self.affinity, self.node_selector, self.tolerations) = Default::default();
        (self.topology_spread_constraints, self.volumes) = Default::default();
        self.containers.iter_mut().chain(&mut self.init_containers).for_each(|it| it.ports = Vec::new());
        self.has_unread_rules = true;
    }
}
