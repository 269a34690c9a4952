//! The status page: rendered here, with no script. The query string holds all of its state.

mod heat_map;
mod overview;
mod query;

use std::sync::Arc;

use http::{HeaderValue, header};
use maud::{Markup, html};

use self::query::Query;
use super::{
    api::{explanation, off_the_runtime},
    respond::{self, Refusal, Response},
};
use crate::{
    gateway::Gateway,
    html, survey,
    views::{self, Listing},
};

pub async fn answer(gateway: &Arc<Gateway>, query: &str) -> Result<Response, Refusal> {
    let query = Query::parse(query);
    let content = match (&query.pod, query.node.clone()) {
        (Some(pod), _) => pod_view(gateway, pod).await,
        (None, Some(node)) => off_the_runtime(gateway, move |gateway| node_view(gateway, &node)).await?,
        (None, None) => off_the_runtime(gateway, move |gateway| overview::render(gateway, &query)).await?,
    };
    let body = html! {
        header {
            h1 { a href="?" { "extender-gateway" } }
            span.faint { (env!("CARGO_PKG_VERSION")) @if gateway.cluster.is_in_memory() { ", in-memory cluster" } }
        }
        @if let Err(denial) = gateway.authority() {
            p.alert { (denial.reason) ". This is one replica's own view, without placements in flight." }
        } @else if let Some(why) = gateway.unreadiness() {
            p.alert { "Not ready: " (why) "." }
        }
        (content)
    };
    let mut response = respond::with_type("text/html; charset=utf-8", html::page("extender-gateway", body));
    // The page carries the rest of its policy. This part works only as a header.
    let policy = (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'");
    let headers = [policy, (header::CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    Ok(response)
}

async fn pod_view(gateway: &Gateway, pod: &str) -> Markup {
    let (namespace, name) = pod.split_once('/').unwrap_or(("default", pod));
    html! {
        h2 { "Pod " (pod) }
        @match explanation(gateway, namespace, name).await {
            Ok(explanation) => {
                @for line in views::verdict(&explanation) { p { (line) } }
                (table(views::obstacles(&explanation)))
            }
            Err(why) => p.alert { (why) },
        }
    }
}

fn node_view(gateway: &Gateway, name: &str) -> Markup {
    let Some(node) = gateway.ledger.read().report(name) else {
        return html! { p.alert { "No node is named " (name) "." } };
    };
    let mut reservations = survey::reservations(gateway);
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
