//! Values what is left on each node by what future pods could do with it, and places a pod where
//! the least value is lost. Values are in percent of one card.
//!
//! The pods seen so far are the `forecast`. From it, `prices` builds lookup tables for each class
//! of node, using the `gaps` and `scarcity` models. Scoring a node is then a few lookups.

mod forecast;
mod gaps;
mod prices;
mod quote;
mod scarcity;
mod stock;

pub use self::{
    quote::{Packer, PriceList, Quote},
    stock::{ClassId, Stock},
};
