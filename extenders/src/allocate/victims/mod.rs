//! Which pods must leave a node so that a request fits on its devices.

mod candidate;
mod search;
mod shortlist;

pub use self::{
    candidate::Candidate,
    search::{EXHAUSTIVE_CANDIDATES, choose_victims},
};
