//! Who may write, and how one replica takes over from another.

mod election;
mod leadership;
mod lease;
mod successor;
mod takeover;

pub use self::{
    election::Contender,
    leadership::{Leadership, NotReady, Role, Term},
    successor::InFlight,
};
