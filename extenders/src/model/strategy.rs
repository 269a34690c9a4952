//! How a node and its devices are chosen among those that fit.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::objects::{FieldError, Meta};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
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

/// A pod annotation that overrides the configured strategy.
const PLACEMENT: &str = "extender-gateway.io/placement";

pub(crate) fn preferred_strategy(pod: &Meta) -> Result<Option<Strategy>, FieldError> {
    let written = pod.annotation(PLACEMENT).unwrap_or_default().trim();
    match written.to_ascii_lowercase().as_str() {
        "" => Ok(None),
        "pack" | "mostallocated" => Ok(Some(Strategy::MostAllocated)),
        "spread" | "leastallocated" => Ok(Some(Strategy::LeastAllocated)),
        _ => Err(FieldError::new(PLACEMENT, format_args!("must be pack or spread, not {written:?}"))),
    }
}
