//! Choosing devices on one node, and the pods to evict from it.

mod cards;
mod joint;
mod nics;
mod node_score;
mod packer;
mod pool;
mod preference;
mod ranking;
mod refusal;
mod victims;

pub use self::{
    packer::{ClassId, Packer, PriceList, Quote, Stock},
    pool::{DeviceReport, Pool, PoolReport, ReservationReport},
    ranking::Ranking,
    refusal::{Closeness, Refusal},
    victims::{Candidate, EXHAUSTIVE_CANDIDATES, choose_victims},
};
