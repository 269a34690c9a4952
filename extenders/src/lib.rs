//! The hosted extenders and the ledger behind them. No I/O, no async and no clock:
//! callers pass objects and the time in, and get decisions out.

pub mod allocation;
pub mod amounts;
pub mod field;
mod gpu_share;
pub mod inventory;
mod joint;
pub mod kind;
pub mod ledger;
pub mod objects;
pub mod pool;
pub mod preemption;
pub mod quantity;
mod rdma;
pub mod refusal;
pub mod request;
pub mod reservation;
mod sets;
pub mod strategy;
