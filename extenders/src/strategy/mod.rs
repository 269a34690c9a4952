//! How a node and its devices are chosen among those that fit.

pub(crate) mod least_fragmentation;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{
    amounts::{Amounts, Dimension, WHOLE},
    kind::DeviceKind,
    pool::Pool,
    request::Request,
};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    /// Learn from the pods seen so far, and leave what is free most useful to those to come.
    #[default]
    LeastFragmentation,
    /// Spread: prefer the emptiest node and device.
    LeastAllocated,
    /// Pack: prefer the fullest node and device.
    MostAllocated,
    /// Pack by size: prefer the node and device with least left over.
    BestFit,
}

/// Orders the devices that could each serve a request. Topology and reservations narrow the choice first.
pub trait Ranking {
    /// For taking `taken`, which has both memory forms, of a device with `free` of `total`. Higher wins.
    fn rank(&self, kind: DeviceKind, total: &Amounts, free: &Amounts, taken: &Amounts) -> i64;
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Strategies {
    pub gpu: Strategy,
    pub rdma: Strategy,
}

/// What Koordinator scores by default, with equal weights. Compute is not among them.
const SCORED: [Dimension; 3] = [Dimension::Memory, Dimension::Ratio, Dimension::Rdma];

impl Strategy {
    /// From 0 to 100, on the node's totals for one kind of device once the request is placed.
    /// For cards, the ledger has better ways to score `BestFit` and `LeastFragmentation`.
    pub fn node_score(self, pool: &Pool, request: &Request, kind: DeviceKind) -> f32 {
        let Some(demand) = request.demand(kind) else { return 0.0 };
        let (total, free) = (pool.capacity(kind), pool.unreserved(kind));
        let (size, percent) = (demand.size_dimension(), total.ratio.max(total.rdma));
        if total[size] == 0 {
            return 0.0;
        }
        let taken = demand.each[size] as f32 * demand.count as f32;
        let left = (free[size] as f32 - taken).max(0.0) / total[size] as f32;
        match self {
            Self::LeastAllocated => 100.0 * left,
            Self::MostAllocated => 100.0 * (1.0 - left),
            Self::BestFit | Self::LeastFragmentation => 100.0 / (1.0 + left * percent as f32 / WHOLE as f32),
        }
    }
}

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
                -left.memory.max(left.ratio).max(left.rdma).saturating_mul(128).saturating_add(left.core)
            }
        }
    }
}

impl Ranking for Strategies {
    fn rank(&self, kind: DeviceKind, total: &Amounts, free: &Amounts, taken: &Amounts) -> i64 {
        match kind {
            DeviceKind::Gpu => self.gpu.rank(kind, total, free, taken),
            DeviceKind::Rdma => self.rdma.rank(kind, total, free, taken),
        }
    }
}
