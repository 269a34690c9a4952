//! Choosing cards: a partition if there is one, else the narrowest part of the topology, else the best ranked.

use std::cmp::Reverse;

use super::{
    joint::SameSwitch,
    preference::Preference,
    refusal::{Cause, Refusal},
};
use crate::model::{Branch, Demand, DeviceKind, DeviceSet, Partition, PartitionSpec, PartitionTable, Scope, Topology};

/// What leaving a partition of each size intact is worth.
const INTACT_WEIGHTS: [(u32, i64); 3] = [(8, 10_000), (4, 100), (2, 1)];

const WHOLE_NODE: [Branch; 1] = [Branch { scope: Scope::Unset, cards: DeviceSet::ALL }];

/// A demand for cards on one node. At least `demand.count` are eligible.
#[derive(Clone, Copy)]
pub struct Cards<'a> {
    pub demand: &'a Demand,
    pub topology: &'a Topology,
    pub eligible: DeviceSet,
    pub busy: DeviceSet,
    pub table: Option<&'a PartitionTable>,
    pub spec: Option<PartitionSpec>,
    pub node_honors_partitions: bool,
    pub same_switch: Option<SameSwitch<'a>>,
}

impl<'a> Cards<'a> {
    /// Succeeds exactly when `choose` does.
    pub fn check(&self) -> Result<(), Refusal> {
        if self.has_choice() {
            return Ok(());
        }
        let alone = Self { same_switch: None, ..*self };
        if self.same_switch.is_some() && alone.has_choice() {
            let cause = if self.topology.switches.is_empty() { Cause::NoTopology } else { Cause::SamePcie };
            return Err(Refusal::new(DeviceKind::Rdma, cause));
        }
        let best_scope = self.branches().map(|branch| (branch.cards & self.eligible).len()).max();
        let cause = match (best_scope, self.table) {
            (None, _) => Cause::NoTopology,
            (Some(fitting), _) if fitting < self.demand.count => Cause::Scope { fitting },
            (_, None) => Cause::NoPartitionTable,
            (_, Some(table)) if table.of_size(self.demand.count).is_empty() => Cause::NoPartitionOfSize,
            _ => Cause::NoFreePartition,
        };
        Err(Refusal::new(DeviceKind::Gpu, cause))
    }

    pub fn choose(&self, preference: &Preference) -> Option<DeviceSet> {
        let usable = self.usable();
        let reserved = |cards: DeviceSet| (cards & preference.reserved).len();
        // `min_by_key` keeps the first of equals: the first listed partition, the lowest NUMA and switch id.
        let partition = self.partitions(usable).min_by_key(|Partition { cards, score, .. }| {
            Reverse((reserved(*cards), *score, self.left_intact(*cards), preference.rank(*cards)))
        });
        let partition = partition.map(|partition| partition.cards);
        let holds_more = |cards| reserved(cards) < reserved(usable).min(self.demand.count);
        if self.needs_partition() || partition.is_some_and(|cards| !holds_more(cards)) {
            return partition;
        }
        let picks = self.branches().filter_map(|branch| Some((branch, self.pick(branch.cards & usable, preference)?)));
        let best = picks.min_by_key(|(branch, cards)| {
            Reverse((reserved(*cards), branch.scope, self.busy_levels(branch), preference.rank(*cards)))
        });
        best.map(|(_, cards)| cards)
    }

    fn has_choice(&self) -> bool {
        let usable = self.usable();
        if self.needs_partition() {
            return self.partitions(usable).next().is_some();
        }
        self.branches().any(|branch| self.can_complete(DeviceSet::NONE, branch.cards & usable))
    }

    fn usable(&self) -> DeviceSet {
        self.same_switch.map_or(self.eligible, |rule| self.eligible & rule.served_cards())
    }

    fn needs_partition(&self) -> bool {
        !self.demand.is_share() && (self.node_honors_partitions || self.spec.is_some())
    }

    /// The parts of the node that the cards may be taken from.
    fn branches(&self) -> impl Iterator<Item = &'a Branch> + use<'a> {
        let is_spread_share = self.demand.is_share() && self.demand.count > 1;
        let tree = &*self.topology.tree;
        let required = self.demand.constraints.scope;
        let branches = if tree.is_empty() || is_spread_share { &WHOLE_NODE } else { tree };
        branches.iter().filter(move |branch| branch.scope >= required)
    }

    fn partitions(&self, usable: DeviceSet) -> impl Iterator<Item = &'a Partition> {
        let (count, spec) = (self.demand.count, self.spec.unwrap_or_default());
        let listed = match self.table.filter(|_| !self.demand.is_share()) {
            Some(table) if spec.best_tier_only => table.best_of_size(count),
            Some(table) => table.of_size(count),
            None => &[],
        };
        listed.iter().filter(move |partition| {
            (usable - self.busy).includes(partition.cards)
                && partition.bandwidth >= spec.least_bandwidth
                && self.can_complete(partition.cards, DeviceSet::NONE)
                && self.branches().any(|branch| branch.cards.includes(partition.cards))
        })
    }

    fn can_complete(&self, chosen: DeviceSet, spare: DeviceSet) -> bool {
        let more = self.demand.count - chosen.len();
        spare.len() >= more && self.same_switch.is_none_or(|rule| rule.can_complete(chosen, spare, more))
    }

    /// The most preferred cards of `spare`, passing over any that would leave no way to finish.
    fn pick(&self, mut spare: DeviceSet, preference: &Preference) -> Option<DeviceSet> {
        let mut chosen = DeviceSet::NONE;
        if !self.can_complete(chosen, spare) {
            return None;
        }
        for card in preference.order(spare).into_iter().map(DeviceSet::only) {
            spare = spare - card;
            if chosen.len() < self.demand.count && self.can_complete(chosen | card, spare) {
                chosen |= card;
            }
        }
        Some(chosen)
    }

    /// How many levels around the branch are already in use. Filling those keeps the others whole.
    fn busy_levels(&self, branch: &Branch) -> usize {
        let encloses = |outer: &&Branch| outer.scope <= branch.scope && outer.cards.includes(branch.cards);
        self.topology.tree.iter().filter(encloses).filter(|outer| outer.cards.overlaps(self.busy)).count()
    }

    fn left_intact(&self, taken: DeviceSet) -> i64 {
        let sizes = INTACT_WEIGHTS.into_iter().filter(|(size, _)| *size >= self.demand.count);
        let worth = |(size, weight): (u32, i64)| -> i64 {
            let partitions = self.table.iter().flat_map(|table| table.best_of_size(size));
            partitions.filter(|it| !it.cards.overlaps(self.busy | taken)).map(|it| weight * i64::from(it.score)).sum()
        };
        sizes.map(worth).sum()
    }
}
