//! Puts into words why no node has room for a pod.

use std::{cmp::Reverse, sync::Arc};

use extenders::{
    agents::Requests,
    ledger::{Applicant, Rejection},
    objects::{Pod, Text},
};

use super::context::Scheduling;

/// Why the hosted extenders have no room for the pod on any of the nodes, if so. It calls no remote.
pub fn hosted_obstacle(scheduling: &Scheduling, pod: &Arc<Pod>, nodes: &[Text]) -> Option<String> {
    let applicant = match Applicant::new(pod.clone(), &scheduling.settings.current().hosting) {
        Ok(applicant) => applicant,
        Err(invalid) => return Some(invalid.to_string()),
    };
    let (request, mut rejections) = (applicant.request.as_ref()?, Vec::new());
    for node in nodes.iter().map(Text::as_str) {
        let ledger = scheduling.ledger.read();
        if ledger.scheduler_objection(&applicant, node).is_none() {
            rejections.push((ledger.check(&applicant, [node]).next()?.err()?, node));
        }
    }
    describe_closest(rejections, request)
}

pub fn describe_closest(rejections: Vec<(Rejection, &str)>, request: &Requests) -> Option<String> {
    let (closest, node) = rejections.iter().min_by_key(|(rejection, _)| Reverse(rejection.closeness()))?;
    Some(closest.describe_on(request, node).unwrap_or_else(|| match closest.describe(request) {
        reason if rejections.len() > 1 => format!("{reason} (at best, on {node})"),
        reason => reason,
    }))
}
