//! Puts the parts together, and runs them.

mod background;
mod reload;
mod running;

pub use self::running::{Running, for_memory_cluster};
