//! How much of one device is present, free or taken.

use std::{
    iter::Sum,
    ops::{Add, AddAssign, Index, IndexMut},
};

use crate::objects::Quantity;

/// A whole device, in percent.
pub const WHOLE: i64 = 100;

/// Amounts are never negative, and sums saturate. Zero means "not named".
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub struct Amounts {
    /// Percent of a card's compute.
    pub core: i64,
    /// Bytes of a card's memory.
    pub memory: i64,
    /// Percent of a card's memory, or of any other device.
    pub ratio: i64,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Dimension {
    Core,
    Memory,
    Ratio,
}

impl Dimension {
    pub fn quantity(self, amount: i64) -> Quantity {
        if self == Self::Memory { Quantity::from_bytes(amount) } else { amount.into() }
    }

    /// An amount for people to read: "70%", "8Gi", or "5.27Gi" when it is not round.
    pub fn show(self, amount: i64) -> String {
        if self != Self::Memory {
            return format!("{amount}%");
        }
        let units = [(40, "Ti"), (30, "Gi"), (20, "Mi"), (10, "Ki")];
        let Some((shift, unit)) = units.into_iter().find(|(shift, _)| amount >> shift > 0) else {
            return amount.to_string();
        };
        let hundredths = (i128::from(amount) * 100) >> shift;
        format!("{}{unit}", hundredths as f64 / 100.0)
    }
}

impl Amounts {
    pub fn is_zero(&self) -> bool {
        *self == Self::default()
    }

    pub fn covers(&self, other: &Self) -> bool {
        other.minus(self).is_zero()
    }

    /// What is left, and zero where `other` is larger.
    pub fn minus(&self, other: &Self) -> Self {
        self.zip(other, |have, taken| (have - taken).max(0))
    }

    /// How many times it covers `each`.
    pub fn copies_of(&self, each: &Self) -> i64 {
        let copies = self.zip(each, |have, need| have.checked_div(need).unwrap_or(i64::MAX));
        copies.core.min(copies.memory).min(copies.ratio)
    }

    pub fn times(&self, count: u32) -> Self {
        self.zip(self, |amount, _| amount.saturating_mul(count.into()))
    }

    pub fn zip(&self, other: &Self, combine: impl Fn(i64, i64) -> i64) -> Self {
        Self {
            core: combine(self.core, other.core),
            memory: combine(self.memory, other.memory),
            ratio: combine(self.ratio, other.ratio),
        }
    }

    /// These amounts with the missing memory form worked out for a card of `total`.
    pub fn filled(&self, total: &Self) -> Self {
        match (self.memory, self.ratio) {
            (0, ratio) => Self { memory: ratio.saturating_mul(total.memory) / WHOLE, ..*self },
            (bytes, 0) if total.memory > 0 => Self { ratio: ratio_of(bytes, total.memory), ..*self },
            _ => *self,
        }
    }
}

/// Truncated in floating point, to agree with the allocations that other schedulers have recorded.
pub(crate) fn ratio_of(bytes: i64, card_bytes: i64) -> i64 {
    (bytes as f64 / card_bytes as f64 * 100.0) as i64
}

impl Add for Amounts {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        self.zip(&other, i64::saturating_add)
    }
}

impl AddAssign for Amounts {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Amounts {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::default(), Add::add)
    }
}

impl Index<Dimension> for Amounts {
    type Output = i64;

    fn index(&self, dimension: Dimension) -> &i64 {
        match dimension {
            Dimension::Core => &self.core,
            Dimension::Memory => &self.memory,
            Dimension::Ratio => &self.ratio,
        }
    }
}

impl IndexMut<Dimension> for Amounts {
    fn index_mut(&mut self, dimension: Dimension) -> &mut i64 {
        match dimension {
            Dimension::Core => &mut self.core,
            Dimension::Memory => &mut self.memory,
            Dimension::Ratio => &mut self.ratio,
        }
    }
}
