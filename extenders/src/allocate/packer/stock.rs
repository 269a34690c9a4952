//! A node as the packer sees it.

use smallvec::SmallVec;

use crate::{
    allocate::pool::Pool,
    model::{Amounts, Demand, DeviceKind, DeviceSet, MODEL_LABELS, WHOLE},
    objects::{Load, Node, StringMap},
};

pub type ClassId = u8;

/// Nodes that the same pods may use, and on which a share in bytes is the same fraction of a card.
#[derive(PartialEq)]
pub struct NodeClass {
    pub model: StringMap,
    pub card_bytes: i64,
}

/// Percentages of one card: what is free on it, or what a pod takes of it.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Gap {
    core: u8,
    memory: u8,
}

#[derive(Clone)]
pub struct Stock {
    pub(super) class: ClassId,
    pub(super) card_bytes: i64,
    pub(super) cards: u32,
    pub(super) idle: u32,
    /// One for each partly used card.
    pub(super) gaps: SmallVec<[Gap; 8]>,
    /// How many of the first `gaps` the pod keeps off. They still have their worth.
    pub(super) shunned: usize,
    pub(super) spare: Load,
}

impl NodeClass {
    pub fn new(node: Option<&Node>, card_bytes: i64) -> Self {
        let mut model = node.map(|node| node.metadata.labels.clone()).unwrap_or_default();
        model.retain(|key, _| MODEL_LABELS.contains(&key));
        Self { model, card_bytes }
    }
}

impl Gap {
    pub const IDLE: Self = Self { core: WHOLE as u8, memory: WHOLE as u8 };

    pub fn left(total: &Amounts, free: &Amounts) -> Self {
        if free == total {
            return Self::IDLE;
        }
        // A dimension that the card does not report sets no limit.
        let part = |free: i64, total: i64| if total > 0 { percent(free, total) } else { WHOLE as u8 };
        let memory = part(free.ratio, total.ratio)
            .min(part(free.memory, total.memory).saturating_add(u8::from(total.ratio > 0)));
        Self { core: part(free.core, total.core), memory: memory.min(WHOLE as u8 - 1) }
    }

    pub fn needed(each: &Amounts, card_bytes: i64) -> Self {
        let memory = if each.ratio > 0 { percent(each.ratio, WHOLE) } else { percent(each.memory, card_bytes.max(1)) };
        Self { core: percent(each.core, WHOLE), memory: memory.max(1) }
    }

    pub fn covers(self, share: Self) -> bool {
        self.core >= share.core && self.memory >= share.memory
    }

    pub fn minus(self, share: Self) -> Self {
        Self { core: self.core.saturating_sub(share.core), memory: self.memory.saturating_sub(share.memory) }
    }

    /// As a gap: the largest even share that fits.
    pub fn room(self) -> u8 {
        self.core.min(self.memory)
    }

    /// As a share: the smallest even gap that it fits.
    pub fn size(self) -> u8 {
        self.core.max(self.memory)
    }
}

impl Stock {
    pub fn of(pool: &Pool, class: ClassId, spare: Load) -> Self {
        let mut stock = Self { class, card_bytes: 0, cards: 0, idle: 0, gaps: SmallVec::new(), shunned: 0, spare };
        for (total, free) in pool.free_devices(DeviceKind::Gpu) {
            stock.cards += 1;
            stock.card_bytes = stock.card_bytes.max(total.memory);
            match Gap::left(total, &free) {
                Gap::IDLE => stock.idle += 1,
                gap if gap.memory > 0 => stock.gaps.push(gap),
                _ => {}
            }
        }
        stock
    }

    /// The same for a pod that keeps off some cards. None if too few others have room.
    pub fn shunning(&self, pool: &Pool, cards: DeviceSet, demand: &Demand) -> Option<Self> {
        let mut stock = self.clone();
        for gap in pool.free_among(DeviceKind::Gpu, cards).map(|(total, free)| Gap::left(total, &free)) {
            if let Some(at) = stock.gaps[stock.shunned..].iter().position(|listed| *listed == gap) {
                stock.gaps.swap(stock.shunned, stock.shunned + at);
                stock.shunned += 1;
            }
        }
        let share = Gap::needed(&demand.each, stock.card_bytes);
        let with_room = stock.gaps[stock.shunned..].iter().filter(|gap| gap.covers(share)).count();
        (with_room as u32 + stock.idle >= demand.count).then_some(stock)
    }
}

fn percent(part: i64, whole: i64) -> u8 {
    (part.saturating_mul(WHOLE) / whole).clamp(0, WHOLE) as u8
}
