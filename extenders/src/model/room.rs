//! The largest request that one device can still take, packed so that testing it is one subtraction.

use super::amounts::{Amounts, Dimension, WHOLE, ratio_of};

/// Three fields, each below a spare bit that a subtraction borrows when the field is too small:
/// compute, the percentage of memory or of the device, and bytes.
#[derive(Clone, Copy, Debug, Default, Hash)]
pub(crate) struct Room(u64);

const CORE_SHIFT: u32 = 56;
const PERCENT_SHIFT: u32 = 48;
const PERCENT_FIELD: u64 = 0x7f;
const BYTES_FIELD: u64 = (1 << (PERCENT_SHIFT - 1)) - 1;
const SPARE_BITS: u64 = 1 << 63 | 1 << (CORE_SHIFT - 1) | 1 << (PERCENT_SHIFT - 1);

impl Room {
    pub const MAX_BYTES: i64 = 1 << 46;

    /// Amounts beyond any device stay beyond every room.
    pub fn needed_for(each: &Amounts) -> Self {
        Self::pack(each.core.min(WHOLE + 1), each.ratio.min(WHOLE + 1), each.memory.min(Self::MAX_BYTES + 1))
    }

    /// Each memory form is cut to what the other allows, since a request is charged in both.
    pub fn of(total: &Amounts, free: &Amounts) -> Self {
        let (mut ratio, mut bytes) = (free.ratio.min(WHOLE), free.memory);
        if total.memory > 0 {
            if ratio * total.memory / WHOLE > free.memory {
                ratio = ((free.memory + 1) * WHOLE - 1) / total.memory;
            }
            let is_within_ratio = |bytes| ratio_of(bytes, total.memory) <= free.ratio;
            if !is_within_ratio(bytes) {
                // Floating point can put the edge a byte to either side of the exact one.
                let edge = (free.ratio + 1) * total.memory / WHOLE;
                bytes = (0..=bytes.min(edge + 1)).rev().find(|&bytes| is_within_ratio(bytes)).unwrap_or(0);
            }
        }
        Self::pack(free.core.min(WHOLE), ratio.min(WHOLE), bytes)
    }

    #[inline]
    pub fn covers(self, need: Self) -> bool {
        ((self.0 | SPARE_BITS) - need.0) & SPARE_BITS == SPARE_BITS
    }

    #[inline]
    pub fn get(self, dimension: Dimension) -> i64 {
        (match dimension {
            Dimension::Core => self.0 >> CORE_SHIFT,
            Dimension::Ratio => self.0 >> PERCENT_SHIFT & PERCENT_FIELD,
            Dimension::Memory => self.0 & BYTES_FIELD,
        }) as i64
    }

    /// What both rooms can take.
    pub fn common(self, other: Self) -> Self {
        let least = |dimension| self.get(dimension).min(other.get(dimension));
        Self::pack(least(Dimension::Core), least(Dimension::Ratio), least(Dimension::Memory))
    }

    fn pack(core: i64, percent: i64, bytes: i64) -> Self {
        Self((core as u64) << CORE_SHIFT | (percent as u64) << PERCENT_SHIFT | bytes as u64)
    }
}
