//! The hosted devices, answered from the ledger with no I/O.

use std::{sync::Arc, time::Instant};

use extenders::{ledger::Rejection, model::DeviceKind};
use gateway_config::{Protocol, Verb};

use super::{
    call::Call,
    denial::{Denial, Verdict},
    remote::Scores,
};
use crate::telemetry::extender_span;

/// The nodes refused for one cause. They share the reason of the one that came closest, because a
/// scheduler counts nodes by reason and would otherwise print a line for each.
struct Refused<'a> {
    cause: (DeviceKind, &'static str, bool),
    closest: (Rejection, &'a str),
    nodes: Vec<usize>,
}

pub(super) fn filter_hosted(call: &Call) -> Vec<Verdict> {
    measured(call, Verb::Filter, || verdicts(call))
}

pub(super) fn score_hosted(call: &Call) -> Option<Scores> {
    let weight = call.extenders.hosting.weight_for(call.applicant.request.as_ref()?);
    let names = call.nodes.iter().map(|node| node.name);
    Some(Scores {
        weight,
        values: measured(call, Verb::Prioritize, || call.ledger.read().scores(&call.applicant, names)),
    })
}

/// The hosted extenders decide together, so the time goes to the first that the pod needs.
fn measured<T>(call: &Call, verb: Verb, work: impl FnOnce() -> T) -> T {
    let kind = call.applicant.request.as_ref().map(|request| request.first_kind());
    let name = kind.unwrap_or(DeviceKind::Gpu).extender();
    let verb = if (call.caller, verb) == (Protocol::Volcano, Verb::Filter) { Verb::Predicate } else { verb };
    let _span = extender_span(name, verb).entered();
    let started = Instant::now();
    let outcome = work();
    call.scheduling.metrics.extender_called(name, verb, started.elapsed(), None);
    outcome
}

fn verdicts(call: &Call) -> Vec<Verdict> {
    let mut verdicts = vec![None; call.nodes.len()];
    let Some(request) = &call.applicant.request else { return verdicts };
    let ledger = call.ledger.read();
    let mut groups: Vec<Refused> = Vec::new();
    for (at, outcome) in ledger.check(&call.applicant, call.nodes.iter().map(|node| node.name)).enumerate() {
        let Err(rejection) = outcome else { continue };
        let node = call.nodes[at].name;
        if call.caller == Protocol::Volcano && ledger.fits_once_vacated(&call.applicant, node) {
            continue;
        }
        let cause = (rejection.kind(request), rejection.cause(), rejection.is_unresolvable());
        match groups.iter_mut().find(|group| group.cause == cause) {
            None => groups.push(Refused { cause, closest: (rejection, node), nodes: vec![at] }),
            Some(group) => {
                group.nodes.push(at);
                if rejection.closeness() > group.closest.0.closeness() {
                    group.closest = (rejection, node);
                }
            }
        }
    }
    drop(ledger);

    for Refused { closest: (rejection, node), nodes, .. } in groups {
        let suffix =
            if call.nodes.len() > 1 && nodes.len() > 1 { format!(" (at best, on {node})") } else { String::new() };
        let denial = Denial::hosted(&rejection, request, suffix);
        nodes.into_iter().for_each(|at| verdicts[at] = Some(Arc::clone(&denial)));
    }
    verdicts
}
