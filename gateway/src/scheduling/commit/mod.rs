//! The one function behind bindTask, `/kube/bind` and the Binding gate.
//!
//! Whatever makes a commit take effect is conditional on a version of the pod that was read while
//! this replica led. To cancel a commit, we or our successor need only change the pod.

mod attempt;
mod entry;
mod route;
mod settle;
#[cfg(test)]
mod tests;

pub use self::{
    entry::commit,
    route::{CommitRoute, Committed},
    settle::settle_due,
};
