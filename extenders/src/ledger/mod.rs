//! Who has which device on which node: a cache of pod annotations, plus what is in flight.
//!
//! Each pod has at most one *firm* claim (committing or bound) and one *soft* claim (planned or
//! tentative). A node's pools are recomputed from its claims on every change and never adjusted
//! in place, so the ledger cannot drift from one rebuilt from the API server.

mod applicant;
mod book;
mod change;
mod claim;
mod claims;
mod devices;
mod gang;
mod groups;
mod hosting;
mod judge;
mod neighbours;
mod node_rules;
mod observe;
mod plan;
mod queries;
mod rejection;
mod replicas;
mod report;
mod rules;
mod scoring;
mod search;
mod snapshot;
mod state;
mod unaccounted;
mod victims;
mod waitlist;

pub use self::{
    applicant::Applicant,
    change::Change,
    claim::Stage,
    claims::SessionTask,
    gang::{Gang, GangNeeds, GangPlan},
    hosting::{Hosted, Hosting},
    node_rules::Purpose,
    rejection::Rejection,
    report::{ClaimReport, NodeReport},
    rules::{Advice, Lessons, Nominee, Rule},
    search::Obstacle,
    snapshot::{ChosenNode, Snapshot},
    state::Ledger,
    victims::Evictor,
    waitlist::Waitlist,
};
