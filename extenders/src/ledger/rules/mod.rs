//! The scheduler's rules that depend on more than the pod and one node. A nominated pod skips Volcano's search and its
//! scoring, so a plan must apply them. The scheduler still checks the hard ones.

mod advisories;
mod affinity;
mod hyper_nodes;
mod lessons;
mod node_groups;
mod nominee;
mod spread;
mod standings;
mod volumes;

pub(super) use self::{advisories::Advisories, standings::Standings};
pub use self::{
    hyper_nodes::{NetworkTopology, TopologyWish},
    lessons::Lessons,
    nominee::{Advice, Nominee},
    standings::Rule,
};
