//! Answers a scheduler: hosted devices from the ledger, remote extenders by fan-out, and their verdicts merged.
//! Nothing here reads a scheduler's JSON: bodies pass through as bytes for the remotes.

mod advice;
mod call;
mod callers_seen;
mod claims;
mod commit;
mod context;
mod denial;
mod eligibility;
mod evictable;
mod expiry;
mod extenders;
mod feedback;
mod filter;
mod gate;
mod history;
mod hosted;
mod involved;
mod obstacle;
mod open_commit;
mod pod_locks;
mod question;
mod remote;
mod score;
mod session;
mod succession;
mod verify;
mod victims;
mod votes;

pub use self::{
    advice::ask_for_advice,
    call::Call,
    callers_seen::{RecentBinders, VolcanoCalls, caller_key},
    claims::{Claims, PLAN_LIFETIME, ReserveError, our_nomination},
    commit::{CommitRoute, Committed, commit},
    context::Scheduling,
    denial::{Cause, Denial, Denier, Outlook, Verdict},
    eligibility::{Occasion, advisers, nominable},
    evictable::open_to_eviction,
    expiry::expire,
    extenders::{Extenders, RemoteExtender, Settings},
    feedback::{Refusal, Stuck},
    filter::{dry_filter, filter},
    gate::GateState,
    history::{CallHistory, Unschedulable},
    obstacle::{describe_closest, hosted_obstacle},
    pod_locks::PodLocks,
    question::{NodeRef, Question},
    remote::{Answer, Eviction, Failure, Remote, Scores, Victim, Vote},
    score::{Filtered, filter_or_choose, score},
    session::{align_with_session, session_event},
    succession::is_our_reservation,
    victims::allowed_victims,
    votes::{Job, vote_of_all, vote_on_job},
};
