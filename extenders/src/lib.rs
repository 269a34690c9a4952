//! The hosted extenders and the ledger behind them. No I/O, no async and no clock:
//! callers pass objects and the time in, and get decisions out.
//!
//! Each module uses only those after it: `ledger`, `agents`, `allocate`, `model`, `objects`.

pub mod agents;
pub mod allocate;
pub mod ledger;
pub mod model;
pub mod objects;
