//! The cards that every node of a fleet has.

pub const CARDS: usize = 8;
pub const CARD_GIB: u64 = 80;

/// The same share of some cards.
pub struct Holding {
    pub minors: Vec<usize>,
    pub percent: u64,
}

/// The memory in this much of a card.
pub fn gib(percent: u64) -> u64 {
    CARD_GIB * percent / 100
}
