//! Answers a scheduler: hosted devices from the ledger, remote extenders by fan-out, and their verdicts merged.
//! Nothing here reads a scheduler's JSON: bodies pass through as bytes for the remotes.

mod call;
mod callers_seen;
mod claims;
mod commit;
mod context;
mod denial;
mod evictable;
mod expiry;
mod extenders;
mod filter;
mod gate;
mod history;
mod hosted;
mod involved;
mod open_commit;
mod pod_locks;
mod question;
mod remote;
mod score;
mod session;
mod succession;
mod victims;
mod votes;

pub use self::{
    call::Call,
    callers_seen::{RecentBinders, VolcanoCalls, caller_key},
    claims::{Claims, PLAN_LIFETIME, ReserveError, our_nomination},
    commit::{CommitRoute, Committed, commit},
    context::Scheduling,
    denial::{Cause, Denial, Denier, Outlook, Verdict},
    evictable::open_to_eviction,
    expiry::expire,
    extenders::{Extenders, RemoteExtender, Settings},
    filter::{dry_filter, filter},
    gate::GateState,
    history::{CallHistory, Unschedulable},
    pod_locks::PodLocks,
    question::{NodeRef, Question},
    remote::{Answer, Eviction, Failure, Remote, Scores, Victim, Vote},
    score::{Filtered, filter_or_choose, score},
    session::{align_with_session, session_event},
    succession::is_our_reservation,
    victims::allowed_victims,
    votes::{Job, vote_of_all, vote_on_job},
};
