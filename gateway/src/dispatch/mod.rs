//! Fans a scheduler's question out to the extenders that it concerns, and merges their answers.
//! Nothing here reads JSON: bodies pass through as bytes for the remotes.

mod call;
pub mod commit;
mod denial;
mod extender;
mod filter;
mod hosted;
pub mod notes;
mod roster;
mod score;
mod session;
mod victims;
mod votes;

pub use call::{Call, NodeRef};
pub use denial::{Denial, Outlook, Verdict};
pub use extender::{Answer, Eviction, Extender, Failure, Scores, Victim, Vote};
pub use filter::{filter, rehearse};
pub use roster::{Roster, Seat};
pub use score::{choose, score};
pub use session::{reconcile, session_event};
pub use victims::victims;
pub use votes::{Job, poll_all, poll_job};
