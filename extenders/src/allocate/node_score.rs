//! Scoring a node by its totals.

use super::pool::Pool;
use crate::model::{DeviceKind, Request, Strategy, WHOLE};

impl Strategy {
    /// From 0 to 100, on the node's totals for one kind of device once the request is placed.
    /// For cards, the ledger has better ways to score `BestFit` and `LeastFragmentation`.
    pub fn node_score(self, pool: &Pool, request: &Request, kind: DeviceKind) -> f32 {
        let Some(demand) = request.demand(kind) else { return 0.0 };
        let (total, free) = (pool.capacity(kind), pool.unreserved(kind));
        let (size, percent) = (demand.size_dimension(), total.ratio);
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
