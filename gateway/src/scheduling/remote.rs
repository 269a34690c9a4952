//! What scheduling needs of a remote extender, whichever dialect it speaks.

use std::sync::Arc;

use bytes::Bytes;
use futures::{FutureExt, future::BoxFuture};
use gateway_config::Verb;
use tokio::time::Instant;

use super::{
    denial::{Denial, Verdict},
    question::Question,
};

/// A denial whose outlook is `Failed` when the call broke, and another when the extender said no.
pub type Failure = Arc<Denial>;

pub type Answer<'a, T> = BoxFuture<'a, Result<T, Failure>>;

/// One score from 0 to 100 for each node of the question.
pub struct Scores {
    pub weight: u32,
    pub values: Vec<f32>,
}

impl Scores {
    pub(super) fn add_to(self, totals: &mut [f32]) {
        totals.iter_mut().zip(self.values).for_each(|(total, value)| *total += self.weight as f32 * value);
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Vote {
    Permit,
    Abstain,
    Reject(String),
}

#[derive(Clone)]
pub struct Eviction<'a> {
    pub node: &'a str,
    pub victims: Vec<Victim<'a>>,
}

#[derive(Clone)]
pub struct Victim<'a> {
    pub uid: Arc<str>,
    pub pod_json: Option<&'a [u8]>,
}

/// The defaults are those of an extender that lacks the verb.
pub trait Remote: Send + Sync {
    /// One verdict for each node of the question.
    fn filter<'a>(&'a self, question: &'a Question<'a>) -> BoxFuture<'a, Vec<Verdict>>;

    fn score<'a>(&'a self, question: &'a Question<'a>) -> Answer<'a, Option<Scores>>;

    /// The UIDs that it allows to be evicted, or None to abstain.
    fn victims<'a>(
        &'a self,
        _question: &'a Question<'a>,
        _verb: Verb,
        _proposed: &'a [Eviction<'a>],
    ) -> Answer<'a, Option<Vec<Arc<str>>>> {
        ready(None)
    }

    /// Passes on a Volcano verb whose answer is at most a vote.
    fn vote(&self, _verb: Verb, _body: Bytes, _deadline: Option<Instant>) -> Answer<'_, Vote> {
        ready(Vote::Abstain)
    }

    /// Tells it that the pod goes to the question's one node.
    fn reserve<'a>(&'a self, _question: &'a Question<'a>) -> Answer<'a, ()> {
        ready(())
    }

    /// Undoes `reserve`, as far as it has a verb for that.
    fn unreserve<'a>(&'a self, _question: &'a Question<'a>) -> Answer<'a, ()> {
        ready(())
    }

    /// Has it create the Binding to the question's one node.
    fn bind<'a>(&'a self, _question: &'a Question<'a>) -> Answer<'a, ()> {
        ready(())
    }
}

fn ready<'a, T: Send + 'a>(value: T) -> Answer<'a, T> {
    std::future::ready(Ok(value)).boxed()
}
