//! Which of the devices with room each strategy takes.

use crate::model::{Amounts, DeviceKind, DeviceSet, Dimension, PerKind, Strategy, WHOLE};

/// Orders the devices that could each serve a request. Topology and reservations narrow the choice first.
pub trait Ranking {
    /// For taking `taken`, which has both memory forms, of a device with `free` of `total`. Higher wins.
    fn rank(&self, kind: DeviceKind, total: &Amounts, free: &Amounts, taken: &Amounts) -> i64;

    /// The devices that come last, whatever their rank.
    fn shunned(&self, _: DeviceKind) -> DeviceSet {
        DeviceSet::NONE
    }
}

/// They have equal weights. Compute is not among them.
const SCORED: [Dimension; 2] = [Dimension::Memory, Dimension::Ratio];

impl Ranking for Strategy {
    fn rank(&self, _: DeviceKind, total: &Amounts, free: &Amounts, taken: &Amounts) -> i64 {
        let left = free.minus(taken);
        let mean_percent = |part: Amounts| {
            let scored = SCORED.into_iter().filter(|&dimension| total[dimension] > 0);
            let sum: i64 = scored.clone().map(|it| part[it].saturating_mul(WHOLE) / total[it]).sum();
            sum / scored.count().max(1) as i64
        };
        match self {
            Self::LeastAllocated => mean_percent(left),
            Self::MostAllocated => mean_percent(total.minus(&left)),
            // Bytes decide; compute only breaks ties.
            Self::BestFit | Self::LeastFragmentation => {
                -left.memory.max(left.ratio).saturating_mul(128).saturating_add(left.core)
            }
        }
    }
}

impl Ranking for PerKind<Strategy> {
    fn rank(&self, kind: DeviceKind, total: &Amounts, free: &Amounts, taken: &Amounts) -> i64 {
        self[kind].rank(kind, total, free, taken)
    }
}
