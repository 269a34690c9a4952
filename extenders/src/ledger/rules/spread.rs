//! Topology spread constraints, by the sums of Kubernetes' PodTopologySpread plugin.

use std::sync::Arc;

use foldhash::HashMap;

use super::standings::{Rule, Standings};
use crate::{
    ledger::{applicant::Applicant, book::NodeBook, claim::Claim},
    objects::{Node, PodSelector, SpreadConstraint},
};

/// How many of the selected pods each eligible domain has.
struct Census<'a> {
    constraint: &'a SpreadConstraint,
    counts: HashMap<&'a str, i64>,
    counts_itself: bool,
}

pub(super) fn require(books: &[Arc<NodeBook>], applicant: &Applicant, standings: &mut Standings) {
    for census in Census::all(books, applicant, true) {
        let has_enough_domains = census.counts.len() >= census.constraint.min_domains.unwrap_or(1);
        let fewest = census.counts.values().copied().min().filter(|_| has_enough_domains).unwrap_or(0);
        let most = fewest + i64::from(census.constraint.max_skew) - i64::from(census.counts_itself);
        standings.require(books, Rule::Spread, |_, node| census.around(node).is_some_and(|count| count <= most));
    }
}

pub(super) fn prefer(books: &[Arc<NodeBook>], applicant: &Applicant, standings: &mut Standings) {
    let censuses = Census::all(books, applicant, false);
    if censuses.is_empty() {
        return;
    }
    // A node without the key comes last.
    let worst: Vec<i64> = censuses.iter().map(|it| it.counts.values().max().map_or(0, |most| most + 1)).collect();
    standings.prefer(books, |book| {
        let crowding = |(census, worst): (&Census, &i64)| {
            book.node.as_ref().and_then(|node| census.around(node)).unwrap_or(*worst) as f32
                * (census.counts.len() as f32 + 2.0).ln()
        };
        -censuses.iter().zip(&worst).map(crowding).sum::<f32>()
    });
}

impl<'a> Census<'a> {
    fn all(books: &'a [Arc<NodeBook>], applicant: &'a Applicant, are_required: bool) -> Vec<Self> {
        let (pod, facts) = (&applicant.pod, &applicant.facts);
        let constraints = || pod.spec.topology_spread_constraints.iter().filter(|it| it.is_required() == are_required);
        let take = |constraint: &'a SpreadConstraint| {
            let selector = constraint.label_selector.as_ref().map(|written| {
                let mut selector = PodSelector::of(written);
                let own = constraint.match_label_keys.iter().filter_map(|key| Some((key, pod.metadata.label(key)?)));
                own.for_each(|(key, value)| selector.require(key, value));
                selector
            });
            let is_eligible = |node: &Node| {
                let is_repelled = || node.spec.taints.iter().any(|it| !it.is_soft() && !pod.tolerates(it));
                constraints().all(|it| node.metadata.label(&it.topology_key).is_some())
                    && (constraint.node_affinity_policy.as_deref() == Some("Ignore") || pod.selects(node))
                    && !(constraint.node_taints_policy.as_deref() == Some("Honor") && is_repelled())
            };
            let count_on = |book: &NodeBook, selector: &PodSelector| {
                let is_peer = |claim: &&Claim| {
                    selector.matches(&claim.pod.presence.labels)
                        && (claim.pod.namespace == facts.namespace && claim.pod.uid != facts.uid && !claim.terminating)
                };
                if selector.may_match(&book.neighbours().labels) {
                    book.claims.iter().filter(is_peer).count()
                } else {
                    0
                }
            };
            let mut counts = HashMap::<&str, i64>::default();
            for book in books {
                let node = book.node.as_deref().filter(|node| is_eligible(node));
                if let Some(domain) = node.and_then(|node| node.metadata.label(&constraint.topology_key)) {
                    *counts.entry(domain).or_default() += selector.as_ref().map_or(0, |it| count_on(book, it)) as i64;
                }
            }
            Self { constraint, counts, counts_itself: selector.is_some_and(|it| it.matches(&facts.presence.labels)) }
        };
        constraints().map(take).collect()
    }

    /// None for a node without the key.
    fn around(&self, node: &Node) -> Option<i64> {
        Some(self.counts.get(node.metadata.label(&self.constraint.topology_key)?).copied().unwrap_or(0))
    }
}
