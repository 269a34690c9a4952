//! Volcano's network topology: a tree of HyperNodes, of which a gang may ask to stay within one.

use std::sync::Arc;

use foldhash::{HashMap, HashSet};
use regex_lite::Regex;
use serde_json::Value;

use crate::{
    ledger::book::NodeBook,
    objects::{Advisory, LabelSelector, Member, Node, Text},
};

/// A copy is cheap.
#[derive(Clone, Default)]
pub struct HyperNodes(pub Arc<HashMap<Text, HyperNode>>);

#[derive(Clone, Default)]
pub struct HyperNode {
    tier: i64,
    tier_name: Text,
    children: Vec<Text>,
    names: HashSet<Text>,
    patterns: Vec<Regex>,
    selectors: Vec<LabelSelector>,
}

/// What a PodGroup asks of the topology.
#[derive(Clone, Debug, PartialEq)]
pub enum TopologyWish {
    /// As low a tier as there is room in.
    Closeness,
    HighestTier(i64),
    HighestTierName(Text),
}

/// A gang's wish, and what it takes to meet it.
pub struct NetworkTopology {
    pub(in crate::ledger) wish: TopologyWish,
    pub(in crate::ledger) hyper_nodes: HyperNodes,
    /// Where its other members are.
    pub(in crate::ledger) anchors: HashSet<Text>,
}

impl TopologyWish {
    pub(in crate::ledger) fn of(pod_group_spec: &Value) -> Option<Self> {
        let topology = &pod_group_spec["networkTopology"];
        let by_name = || topology["highestTierName"].as_str().map(|name| Self::HighestTierName(name.into()));
        let limit = topology["highestTierAllowed"].as_i64().map(Self::HighestTier).or_else(by_name);
        let is_asked = !topology.is_null() || !pod_group_spec["subGroupPolicy"].is_null();
        limit.filter(|_| topology["mode"] != "soft").or(is_asked.then_some(Self::Closeness))
    }
}

impl NetworkTopology {
    pub(in crate::ledger) fn is_required(&self) -> bool {
        self.wish != TopologyWish::Closeness
    }

    /// The positions of the nodes of each HyperNode that the gang may use, lowest tier first.
    pub(in crate::ledger) fn domains<'a>(&'a self, books: &'a [Arc<NodeBook>]) -> impl Iterator<Item = Vec<usize>> {
        let all = &self.hyper_nodes.0;
        let highest = match &self.wish {
            TopologyWish::Closeness => Some(i64::MAX),
            TopologyWish::HighestTier(tier) => Some(*tier),
            TopologyWish::HighestTierName(name) => all.values().find(|it| it.tier_name == *name).map(|it| it.tier),
        };
        let mut allowed: Vec<_> = all.iter().filter(|(_, it)| Some(it.tier) <= highest).collect();
        allowed.sort_unstable_by_key(|(name, it)| (it.tier, *name));
        allowed.into_iter().filter_map(move |(name, _)| {
            let tree = self.hyper_nodes.tree_of(name);
            let is_inside =
                |at: &usize| books[*at].node.as_ref().is_some_and(|node| tree.iter().any(|it| it.has(node)));
            let inside: Vec<usize> = (0..books.len()).filter(is_inside).collect();
            let anchored = inside.iter().filter(|at| self.anchors.contains(&books[**at].name)).count();
            (anchored == self.anchors.len()).then_some(inside)
        })
    }
}

impl HyperNodes {
    /// Each one once, even if the members form a circle.
    fn tree_of<'a>(&'a self, root: &'a Text) -> Vec<&'a HyperNode> {
        let (mut seen, mut unvisited, mut tree) = (HashSet::default(), vec![root], Vec::new());
        while let Some(name) = unvisited.pop() {
            if let Some(hyper_node) = self.0.get(name).filter(|_| seen.insert(name)) {
                unvisited.extend(&hyper_node.children);
                tree.push(hyper_node);
            }
        }
        tree
    }
}

impl HyperNode {
    fn has(&self, Node { metadata, .. }: &Node) -> bool {
        self.names.contains(&metadata.name)
            || self.patterns.iter().any(|pattern| pattern.is_match(&metadata.name))
            || self.selectors.iter().any(|selector| selector.matches(&metadata.labels))
    }
}

impl From<&Advisory> for HyperNode {
    fn from(Advisory { spec, .. }: &Advisory) -> Self {
        let mut read = Self { tier: spec.tier, tier_name: spec.tier_name.clone(), ..Self::default() };
        for Member { r#type, selector } in &spec.members {
            let name = selector.exact_match.as_ref().map(|exact| exact.name.clone());
            if r#type == "HyperNode" {
                read.children.extend(name);
                continue;
            }
            read.names.extend(name);
            read.patterns.extend(selector.regex_match.as_ref().and_then(|it| Regex::new(&it.pattern).ok()));
            read.selectors.extend(selector.label_match.clone());
        }
        read
    }
}
