//! The frame of the page, and the views of one pod and one node.

use maud::{Markup, html};
use tokio::task::block_in_place;

use super::{overview::overview, query::Query};
use crate::{
    scheduling::Scheduling,
    status::{
        explain::explain,
        source::StatusSource,
        survey,
        views::{self, Listing},
    },
    support::html,
};

pub async fn render_page(source: &StatusSource, query: &str) -> String {
    let (scheduling, query) = (&*source.scheduling, Query::parse(query));
    let content = match (&query.pod, &query.node) {
        (Some(pod), _) => pod_view(source, pod).await,
        (None, Some(node)) => block_in_place(|| node_view(scheduling, node)),
        (None, None) => block_in_place(|| overview(scheduling, &query)),
    };
    let body = html! {
        header {
            h1 { a href="?" { "extender-gateway" } }
            span.faint { (env!("CARGO_PKG_VERSION")) @if source.is_in_memory { ", in-memory cluster" } }
        }
        @if let Err(denial) = source.is_whole() {
            p.alert { (denial.reason) ". This is one replica's own view, without placements in flight." }
        } @else if let Err(why) = source.readiness() {
            p.alert { "Not ready: " (why) "." }
        }
        (content)
    };
    html::page("extender-gateway", body)
}

async fn pod_view(source: &StatusSource, pod: &str) -> Markup {
    let (namespace, name) = pod.split_once('/').unwrap_or(("default", pod));
    html! {
        h2 { "Pod " (pod) }
        @match explain(source, namespace, name).await {
            Ok(explanation) => {
                @for line in views::verdict(&explanation) { p { (line) } }
                (table(views::obstacles(&explanation)))
            }
            Err(why) => p.alert { (why) },
        }
    }
}

fn node_view(scheduling: &Scheduling, name: &str) -> Markup {
    let Some(node) = scheduling.ledger.read().report(name) else {
        return html! { p.alert { "No node is named " (name) "." } };
    };
    let mut reservations = survey::reservations(&scheduling.ledger);
    reservations.retain(|reservation| reservation.node.as_deref() == Some(name));
    let nodes = std::slice::from_ref(&node);
    html! {
        h2 { "Node " (name) }
        @if node.pool.is_none() { p { "It has no readable Device object." } }
        (table(views::problems(nodes)))
        (table(views::devices(nodes)))
        (table(views::reservations(nodes, &reservations)))
    }
}

fn table(Listing { header, rows }: Listing) -> Markup {
    html! {
        @if !rows.is_empty() {
            table {
                tr { @for name in header { th { (name) } } }
                @for row in rows { tr { @for cell in row { td { (cell) } } } }
            }
        }
    }
}
