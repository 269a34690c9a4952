//! Volcano's job, queue and session verbs: any rejection rejects, and otherwise any permit permits.

use std::sync::Arc;

use bytes::Bytes;
use extenders::objects::{PodFacts, ResourceList};
use futures::future::join_all;
use gateway_config::{Protocol, Verb};
use tokio::time::Instant;

use super::{Seat, Vote};
use crate::gateway::Gateway;

pub struct Job {
    pub min_member: usize,
    pub members: Vec<Arc<PodFacts>>,
    /// All that is known of a job whose pods are created only once it is enqueued.
    pub min_resources: ResourceList,
}

pub async fn poll_job(gateway: &Gateway, verb: Verb, job: &Job, body: &Bytes) -> Vote {
    let roster = gateway.roster();
    let concerns = |seat: &&Arc<Seat>| {
        seat.takes_every_pod()
            || job.members.iter().any(|member| seat.wants_member(member))
            || job.min_resources.keys().any(|name| seat.manages(name.strip_prefix("requests.").unwrap_or(name)))
    };
    let mut panel = Vec::new();
    for seat in roster.seats.iter().filter(concerns) {
        match seat.serves_job(job.min_member, &job.members) {
            Ok(serves) => panel.extend(serves.then_some(seat)),
            Err(denial) => return Vote::Reject(denial.reason.clone()),
        }
    }
    poll(&panel, verb, body, roster.deadline_for(Protocol::Volcano)).await
}

/// For verbs that name no pod, and so concern every extender.
pub async fn poll_all(gateway: &Gateway, verb: Verb, body: &Bytes) -> Vote {
    let roster = gateway.roster();
    poll(&roster.seats.iter().collect::<Vec<_>>(), verb, body, roster.deadline_for(Protocol::Volcano)).await
}

pub(super) async fn poll(panel: &[&Arc<Seat>], verb: Verb, body: &Bytes, deadline: Option<Instant>) -> Vote {
    let answers = join_all(panel.iter().map(|seat| seat.extender.poll(verb, body.clone(), deadline))).await;
    let mut merged = Vote::Abstain;
    for (seat, answer) in panel.iter().zip(answers) {
        match answer {
            Ok(Vote::Permit) => merged = Vote::Permit,
            Ok(Vote::Abstain) => {}
            Ok(Vote::Reject(why)) => return Vote::Reject(format!("{}: {why}", seat.name())),
            Err(_) if seat.is_ignorable() => {}
            Err(failure) => return Vote::Reject(failure.reason.clone()),
        }
    }
    merged
}
