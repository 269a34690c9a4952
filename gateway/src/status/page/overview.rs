//! The front page: totals, cards, waiting pods and extenders.

use std::time::Duration;

use extenders::{
    ledger::NodeReport,
    objects::{PodFacts, Text},
};
use gateway_config::Backend;
use maud::{Markup, html};

use super::{
    heat_map::heat_map,
    query::{Query, link},
};
use crate::{
    cluster::PodRef,
    scheduling::{Scheduling, hosted_obstacle},
    status::{
        survey::{self, CardState, Totals, WaitingPod},
        views,
    },
};

const WAITING_SHOWN: usize = 25;

pub fn overview(scheduling: &Scheduling, query: &Query) -> Markup {
    let nodes: Vec<NodeReport> = survey::nodes(&scheduling.ledger).collect();
    let (totals, waiting) = (Totals::of(&nodes), survey::waiting_pods(scheduling));
    let names = survey::node_names(&scheduling.ledger);
    let closed = nodes.iter().filter(|node| !node.problems.is_empty()).count();
    let percent = |share: f64| format!("{:.0}%", 100.0 * share);
    let figures = [
        ("nodes", nodes.len().to_string()),
        ("cards", totals.cards().to_string()),
        ("allocated", percent(totals.allocated())),
        ("whole cards free", totals.count(CardState::Free).to_string()),
        ("of free room in pieces", percent(totals.fragmentation())),
        ("waiting", waiting.len().to_string()),
    ];
    let troubles = [("closed", "node", closed), ("unhealthy", "card", totals.count(CardState::Unhealthy))];
    html! {
        .figures {
            @for (label, value) in figures { div { b { (value) } (label) } }
            @for (state, noun, count) in troubles.into_iter().filter(|(.., count)| *count > 0) {
                a.bad href=(link(&[("show", state)])) { b { (count) } (state) " " (noun) @if count > 1 { "s" } }
            }
        }
        (heat_map(&scheduling.ledger, &nodes, query))
        h2 { "Waiting pods" }
        @if waiting.is_empty() { p.faint { "No pod is waiting for a managed resource." } } @else {
            table {
                tr { th { "Pod" } th { "Age" } th { "Asks" } th { "Reason" } }
                @for pod in waiting.iter().take(WAITING_SHOWN) { (waiting_row(scheduling, pod, &names)) }
            }
        }
        @if waiting.len() > WAITING_SHOWN {
            form {
                span.faint { "These are the oldest " (WAITING_SHOWN) " of " (waiting.len()) "." }
                input name="pod" placeholder="namespace/pod" aria-label="Pod" required;
                button { "Explain" }
            }
        }
        h2 { "Extenders" }
        table {
            tr {
                th { "Extender" } th { "Health" }
                @for name in ["Calls", "Failed", "Median", "99th percentile"] { th.number { (name) } }
            }
            @for extender in &scheduling.settings.current().config.extenders { (extender_row(scheduling, extender)) }
        }
    }
}

fn waiting_row(scheduling: &Scheduling, WaitingPod { pod, age, is_unasked }: &WaitingPod, nodes: &[Text]) -> Markup {
    let last_refusal =
        || Some(format!("last refused by {}", scheduling.history.last_denial(&pod.metadata.uid)?.reason));
    let name = PodRef::of(pod).to_string();
    html! {
        tr {
            td { a href=(link(&[("pod", &name)])) { (name) } }
            td { (age.map_or("-".into(), brief)) }
            td { (views::asks(PodFacts::of(pod).extended.iter().map(|(name, amount)| (name, amount)))) }
            td {
                @match hosted_obstacle(scheduling, pod, nodes).or_else(last_refusal) {
                    Some(reason) => (reason),
                    None if !pod.spec.scheduling_gates.is_empty() => "a scheduling gate holds it",
                    None => span.faint { "nothing that the gateway has refused" },
                }
                @if *is_unasked { .bad { "no scheduler has asked about it for a minute" } }
            }
        }
    }
}

fn extender_row(scheduling: &Scheduling, extender: &gateway_config::Extender) -> Markup {
    let health = scheduling.metrics.health_of(&extender.name);
    html! {
        tr {
            td {
                (&extender.name)
                @if let Backend::Hosted { strategy, .. } = extender.backend { span.faint { (format!(" {strategy:?}")) } }
            }
            td {
                @match health.last_error {
                    Some(cause) => span.bad { "failing: " (cause) },
                    None if health.calls == 0 && !extender.is_hosted() => span.faint { "not called yet" },
                    None => span.good { "ok" },
                }
            }
            td.number { (health.calls) }
            td.number { (health.errors) }
            @for percent in [50, 99] { td.number { (health.percentile(percent).map_or("-".into(), brief)) } }
        }
    }
}

fn brief(time: Duration) -> String {
    let units = [(86400.0, "d"), (3600.0, "h"), (60.0, "min"), (1.0, "s"), (1e-3, "ms")];
    let seconds = time.as_secs_f64();
    let (size, unit) = units.into_iter().find(|(size, _)| seconds >= 2.0 * size).unwrap_or((1e-6, "µs"));
    format!("{:.0} {unit}", seconds / size)
}
