//! Volcano's job, queue and session verbs: any rejection rejects, and otherwise any permit permits.

use std::sync::Arc;

use bytes::Bytes;
use extenders::objects::{PodFacts, ResourceList};
use futures::future::join_all;
use gateway_config::{Extender, Protocol, Verb};
use tokio::time::Instant;

use super::{
    denial::{Cause, Denial, Denier, Outlook},
    extenders::{Extenders, RemoteExtender},
    involved::{Involved, concerns_member, serves_job},
    remote::Vote,
};

pub struct Job {
    pub min_member: usize,
    pub members: Vec<Arc<PodFacts>>,
    /// All that is known of a job whose pods are created only once it is enqueued.
    pub min_resources: ResourceList,
}

pub async fn vote_on_job(extenders: &Extenders, verb: Verb, job: &Job, body: &Bytes) -> Vote {
    let is_involved = |extender: &Extender| {
        let manages = |name: &str| extender.managed_resources.manages(name.strip_prefix("requests.").unwrap_or(name));
        let is_concerned = extender.takes_every_pod()
            || job.members.iter().any(|member| concerns_member(extender, member))
            || job.min_resources.keys().any(manages);
        Ok(is_concerned && serves_job(extender, job.min_member, &job.members)?)
    };
    match Involved::select(extenders, is_involved) {
        Ok(involved) => gather_votes(&involved.remotes, verb, body, extenders.deadline_for(Protocol::Volcano)).await,
        Err(denial) => Vote::Reject(denial.reason.clone()),
    }
}

/// For verbs that name no pod, and so concern every remote.
pub async fn vote_of_all(extenders: &Extenders, verb: Verb, body: &Bytes) -> Vote {
    gather_votes(&Vec::from_iter(&extenders.remotes), verb, body, extenders.deadline_for(Protocol::Volcano)).await
}

pub(super) async fn gather_votes(
    remotes: &[&Arc<RemoteExtender>],
    verb: Verb,
    body: &Bytes,
    deadline: Option<Instant>,
) -> Vote {
    let heard = hear_remotes(remotes, verb, body, deadline).await;
    heard.unwrap_or_else(|denial| Vote::Reject(denial.reason.clone()))
}

/// The first rejection or failure is the error.
pub(super) async fn hear_remotes(
    remotes: &[&Arc<RemoteExtender>],
    verb: Verb,
    body: &Bytes,
    deadline: Option<Instant>,
) -> Result<Vote, Arc<Denial>> {
    let answers = join_all(remotes.iter().map(|remote| remote.client.vote(verb, body.clone(), deadline))).await;
    let mut merged = Vote::Abstain;
    for (remote, answer) in remotes.iter().zip(answers) {
        match answer {
            Ok(Vote::Permit) => merged = Vote::Permit,
            Ok(Vote::Abstain) => {}
            Ok(Vote::Reject(why)) => {
                return Err(Denial::new(Denier::of(&remote.config), Cause::Refused, Outlook::Full, why));
            }
            Err(_) if remote.config.is_ignorable() => {}
            Err(failure) => return Err(failure),
        }
    }
    Ok(merged)
}
