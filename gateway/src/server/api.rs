//! What operators read: `/api`, `/metrics` and the status page. Work that grows with the cluster leaves the async
//! threads to schedulers' calls.

use std::borrow::Cow;

use http::{HeaderValue, Uri, header};
use percent_encoding::percent_decode_str;
use tokio::task::block_in_place;

use super::{
    endpoint::Endpoint,
    respond::{self, Refusal, Response},
    state::Server,
};
use crate::{
    cluster::ClusterError,
    status::{StatusSource, explain, render_page, survey},
    support::json::to_json,
};

pub async fn answer_operator(server: &Server, endpoint: Endpoint, uri: &Uri) -> Result<Response, Refusal> {
    match endpoint {
        Endpoint::Metrics => {
            let text = block_in_place(|| server.gauges.scrape(&server.status.scheduling));
            Ok(respond::with_type(prometheus::TEXT_FORMAT, text.map_err(|it| Refusal::Internal(it.to_string()))?))
        }
        Endpoint::Page => Ok(page(render_page(&server.status, uri.query().unwrap_or_default()).await)),
        _ => json(&server.status, uri.path()).await.map(respond::json),
    }
}

fn page(html: String) -> Response {
    let mut response = respond::with_type("text/html; charset=utf-8", html);
    // The page carries the rest of its policy. This part works only as a header.
    let policy = (header::CONTENT_SECURITY_POLICY, "frame-ancestors 'none'");
    let headers = [policy, (header::CACHE_CONTROL, "no-store")];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

async fn json(source: &StatusSource, path: &str) -> Result<Vec<u8>, Refusal> {
    source.is_whole().map_err(|denial| Refusal::Unavailable(denial.reason.clone()))?;
    let ledger = &source.scheduling.ledger;
    let decoded: Vec<Cow<str>> =
        path.trim_matches('/').split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
    match decoded.iter().map(|segment| &**segment).collect::<Vec<_>>()[..] {
        ["api", "nodes"] => Ok(block_in_place(|| to_json(&survey::nodes(ledger).collect::<Vec<_>>()))),
        ["api", "nodes", name] => {
            let report = ledger.read().report(name);
            Ok(to_json(&report.ok_or_else(|| Refusal::NotFound(format!("no node is named {name}")))?))
        }
        ["api", "reservations"] => Ok(block_in_place(|| to_json(&survey::reservations(ledger)))),
        ["api", "explain", namespace, name] => match explain(source, namespace, name).await {
            Ok(explanation) => Ok(to_json(&explanation)),
            Err(ClusterError::NotFound(why)) => Err(Refusal::NotFound(why)),
            Err(error) => Err(Refusal::Unavailable(error.to_string())),
        },
        _ => Err(Refusal::NotFound("there is no such page".into())),
    }
}
