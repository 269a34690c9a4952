//! How a node and its devices are chosen among those that fit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub enum Strategy {
    /// Spread: prefer the emptiest node and device.
    #[default]
    LeastAllocated,
    /// Pack: prefer the fullest node and device.
    MostAllocated,
}
