//! The size and the presence of a pod, kept for as long as it is unfinished.

use std::sync::Arc;

use compact_str::format_compact;

use super::{keys::GROUP_NAME, meta::Text, pod::Pod, presence::Presence, quantity::ResourceList};

#[derive(Debug, PartialEq)]
pub struct PodFacts {
    pub uid: Arc<str>,
    pub namespace: Text,
    pub name: Text,
    pub priority: i32,
    pub load: Load,
    /// Non-zero requests for extended resources, in order of name.
    pub extended: Box<[(Text, i64)]>,
    /// Its PodGroup, as `namespace/name`.
    pub group: Option<Text>,
    pub presence: Presence,
}

/// The ordinary resources of a pod or node.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Load {
    pub milli_cpu: i64,
    pub memory: i64,
    pub pods: i64,
}

impl PodFacts {
    pub fn of(pod: &Pod) -> Self {
        let mut names: Vec<&str> = pod.resource_names().filter(|name| name.contains('/')).collect();
        names.sort_unstable();
        names.dedup();
        // An unreadable amount still counts as a request, so that its extender gets to refuse it.
        let extended = names.into_iter().map(|name| (name.into(), pod.request(name).unwrap_or(1)));
        let metadata = &pod.metadata;
        Self {
            uid: metadata.uid.as_str().into(),
            namespace: metadata.namespace.clone(),
            name: metadata.name.clone(),
            priority: pod.spec.priority,
            load: Load {
                milli_cpu: pod.request("cpu").unwrap_or(0),
                memory: pod.request("memory").unwrap_or(0),
                pods: 1,
            },
            extended: extended.filter(|(_, amount)| *amount > 0).collect(),
            group: metadata.annotation(GROUP_NAME).map(|group| format_compact!("{}/{group}", metadata.namespace)),
            presence: Presence::of(pod),
        }
    }

    /// In the units of `Pod::request`; zero for a resource that we do not track.
    pub fn amount(&self, resource: &str) -> i64 {
        match resource {
            "cpu" => self.load.milli_cpu,
            "memory" => self.load.memory,
            _ => self
                .extended
                .binary_search_by(|(name, _)| name.as_str().cmp(resource))
                .map_or(0, |at| self.extended[at].1),
        }
    }
}

impl Load {
    /// A resource that the node does not list sets no limit.
    pub fn allocatable(resources: &ResourceList) -> Self {
        let whole = |name| resources.get(name).and_then(|amount| amount.value().ok()).unwrap_or(i64::MAX);
        let milli_cpu = resources.get("cpu").and_then(|amount| amount.milli_value().ok()).unwrap_or(i64::MAX);
        Self { milli_cpu, memory: whole("memory"), pods: whole("pods") }
    }

    pub fn minus(self, other: Self) -> Self {
        Self {
            milli_cpu: self.milli_cpu.saturating_sub(other.milli_cpu),
            memory: self.memory.saturating_sub(other.memory),
            pods: self.pods.saturating_sub(other.pods),
        }
    }

    /// How many times it covers `need`.
    pub fn copies_of(self, need: Self) -> i64 {
        let copies = |have: i64, need: i64| have.max(0).checked_div(need).unwrap_or(i64::MAX);
        copies(self.milli_cpu, need.milli_cpu).min(copies(self.memory, need.memory)).min(copies(self.pods, need.pods))
    }

    pub fn covers(self, need: Self) -> bool {
        need.milli_cpu <= self.milli_cpu.max(0) && need.memory <= self.memory.max(0) && need.pods <= self.pods
    }
}
