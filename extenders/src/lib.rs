//! The hosted extenders and the ledger behind them. No I/O, no async and no clock:
//! callers pass objects and the time in, and get decisions out.

pub mod kind;
pub mod objects;
pub mod quantity;
pub mod strategy;
