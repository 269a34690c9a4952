//! Keeps the replicas of one workload off the same card and node, so that one failure does not take them all.
//! Each kind of sharing has a price in the packer's own unit, so it is avoided only where that strands less.

use std::ops::Range;

use super::book::NodeBook;
use crate::{
    allocate::Quote,
    model::{DeviceKind, DeviceSet},
    objects::PodFacts,
};

/// In percent of a card. With more replicas on the node it rises towards twice this.
const PRICE_OF_SHARED_NODE: f32 = 12.0;
const PRICE_OF_SHARED_CARD: f32 = 12.0;
/// As the share of idle cards falls through this range, breaking one gets a price too, up to that of any sharing.
const SCARCE: Range<f32> = 0.1..0.25;
const PRICE_OF_LAST_CARDS: f32 = 2.0 * PRICE_OF_SHARED_NODE + PRICE_OF_SHARED_CARD;

/// The quote for a share of a card, so that replicas do not keep apart by breaking the last whole ones.
pub(super) fn sparing_idle_cards(mut quote: Quote) -> Quote {
    let scarcity = ((SCARCE.end - quote.idle_share()) / (SCARCE.end - SCARCE.start)).clamp(0.0, 1.0);
    quote.waste += scarcity * PRICE_OF_LAST_CARDS * quote.idle_cards as f32;
    quote
}

/// The other replicas on one node.
pub(super) struct Replicas {
    count: usize,
    pub cards: DeviceSet,
}

impl Replicas {
    pub fn on(book: &NodeBook, pod: &PodFacts) -> Option<Self> {
        let workload = pod.presence.workload.filter(|workload| book.neighbours().labels.may_have(*workload))?;
        let (inventory, mut replicas) = (book.readable_inventory()?, Self { count: 0, cards: DeviceSet::NONE });
        for claim in book.claims.iter().filter(|claim| claim.pod.presence.workload == Some(workload)) {
            if claim.pod.uid != pod.uid && !claim.terminating {
                let granted = claim.grant.iter().flat_map(|grant| grant.of_kind(DeviceKind::Gpu));
                replicas.cards |= granted.filter_map(|card| inventory.position(card)).collect();
                replicas.count += 1;
            }
        }
        (replicas.count > 0).then_some(replicas)
    }

    /// The quote with the prices of sharing added, and the cards that it keeps off. `apart` uses none of theirs.
    pub fn cheaper_of<'a>(&self, anywhere: Quote<'a>, apart: Option<Quote<'a>>) -> (Quote<'a>, DeviceSet) {
        let for_node = PRICE_OF_SHARED_NODE * 2.0 * self.count as f32 / (self.count + 1) as f32;
        let (mut quote, for_card, shunned) = match apart {
            Some(apart) if apart.waste <= anywhere.waste + PRICE_OF_SHARED_CARD => (apart, 0.0, self.cards),
            _ => (anywhere, PRICE_OF_SHARED_CARD, DeviceSet::NONE),
        };
        quote.waste += for_node + for_card;
        (quote, shunned)
    }
}
