//! Keeps the price tables up to date, and prices a pod on a node.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{
    forecast::Forecast,
    prices::{self, Prices},
    stock::{ClassId, Gap, NodeClass, Stock},
};
use crate::{
    allocate::ranking::Ranking,
    model::{Amounts, Demand, DeviceKind},
    objects::{Load, Node, Pod},
};

/// Tables are rebuilt after this many new pods, and more often while they rest on very few.
const REPRICE_EVERY: u64 = 64;
const REPRICE_EARLY_EVERY: u64 = 8;
/// Any further kinds of node share the last class.
const MAX_CLASSES: usize = 32;

#[derive(Default)]
pub struct Packer {
    forecast: Forecast,
    classes: Vec<NodeClass>,
    pub prices: PriceList,
    pods_seen: u64,
}

/// One table for each class of node. A copy is cheap, and keeps the prices of its moment.
#[derive(Clone, Default)]
pub struct PriceList(Arc<Vec<Prices>>);

/// The cheapest way to put a pod on one node.
#[derive(Clone, Copy)]
pub struct Quote<'a> {
    /// The value lost beyond what the pod itself uses. Negative when it fills an awkward gap.
    pub waste: f32,
    /// How many idle cards it takes.
    pub idle_cards: u32,
    prices: &'a Prices,
    opens_idle_cards: bool,
}

impl Packer {
    /// Adds a pod to the forecast, and says whether it is time to `reprice`.
    pub fn learn(&mut self, pod: &Pod, load: Load, demand: Option<&Demand>) -> bool {
        if let Some(demand) = demand {
            self.forecast.add(pod, load, demand);
        }
        self.pods_seen += 1;
        self.pods_seen % if self.pods_seen < REPRICE_EVERY { REPRICE_EARLY_EVERY } else { REPRICE_EVERY } == 1
    }

    /// `could_fit` takes a number of cards and a load. One pod that is too large for every node must
    /// not swamp the forecast.
    pub fn reprice(&mut self, stocks: &[&Stock], could_fit: impl Fn(u32, Load) -> bool) {
        let shapes: Vec<_> = self.forecast.shapes().filter(|(shape, _)| could_fit(shape.cards, shape.load)).collect();
        prices::rebuild(Arc::make_mut(&mut self.prices.0).as_mut_slice(), &self.classes, &shapes, stocks);
    }

    pub fn class_of(&mut self, node: Option<&Node>, card_bytes: i64) -> ClassId {
        let class = NodeClass::new(node, card_bytes);
        let known = self.classes.iter().position(|known| *known == class);
        if known.is_none() && self.classes.len() < MAX_CLASSES {
            self.classes.push(class);
            Arc::make_mut(&mut self.prices.0).push(Prices::default());
        }
        known.unwrap_or(self.classes.len() - 1) as ClassId
    }
}

impl PriceList {
    /// `demand` is None for a pod with no card, which can still strand some by taking their CPU.
    pub fn quote(&self, stock: &Stock, load: Load, demand: Option<&Demand>) -> Option<Quote<'_>> {
        let prices = self.0.get(usize::from(stock.class))?;
        let (count, share) =
            demand.map_or((0, Gap::default()), |demand| (demand.count, Gap::needed(&demand.each, stock.card_bytes)));
        let mut drops: SmallVec<[f32; 16]> = SmallVec::new();
        let mut worth = stock.idle as f32 * prices.worth(Gap::IDLE);
        for (at, &gap) in stock.gaps.iter().enumerate() {
            worth += prices.worth(gap);
            if count > 0 && at >= stock.shunned && gap.covers(share) {
                drops.push(prices.drop(gap, share));
            }
        }
        drops.sort_unstable_by(f32::total_cmp);

        let before = prices.value(worth, stock.idle, stock.spare);
        let opening = |idle_cards: u32| {
            let from_gaps: f32 = drops.iter().take((count - idle_cards) as usize).sum();
            let left = worth - from_gaps - idle_cards as f32 * prices.drop(Gap::IDLE, share);
            let loss = before - prices.value(left, stock.idle - idle_cards, stock.spare.minus(load));
            Quote {
                waste: loss - count as f32 * f32::from(share.size()),
                idle_cards,
                prices,
                opens_idle_cards: idle_cards > 0,
            }
        };
        let most = count.min(stock.idle);
        let fewest = count.saturating_sub(drops.len() as u32).min(most);
        let thrifty = Quote { opens_idle_cards: false, ..opening(fewest) };
        Some((most > fewest).then(|| opening(most)).filter(|lavish| lavish.waste < thrifty.waste).unwrap_or(thrifty))
    }
}

impl Quote<'_> {
    /// Of the cards of this class of node, when they were last priced.
    pub fn idle_share(&self) -> f32 {
        self.prices.idle_share
    }
}

/// Picks the cards that the quote counted on, as far as topology allows.
impl Ranking for Quote<'_> {
    fn rank(&self, _: DeviceKind, total: &Amounts, free: &Amounts, taken: &Amounts) -> i64 {
        let gap = Gap::left(total, free);
        let is_planned_kind = (gap == Gap::IDLE) == self.opens_idle_cards;
        (i64::from(is_planned_kind) << 32) - (self.prices.drop(gap, Gap::needed(taken, total.memory)) * 1000.0) as i64
    }
}
