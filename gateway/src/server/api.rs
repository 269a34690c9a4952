//! What operators read: `/api`, `/metrics` and the status page.

use std::{borrow::Cow, sync::Arc};

use http::Uri;
use percent_encoding::percent_decode_str;

use super::{
    endpoint::Endpoint,
    page,
    respond::{self, Refusal, Response},
};
use crate::{
    cluster::{ClusterError, PodRef},
    explain::{self, Explanation},
    gateway::Gateway,
    survey,
    wire::to_json,
};

pub async fn answer(gateway: &Arc<Gateway>, endpoint: Endpoint, uri: &Uri) -> Result<Response, Refusal> {
    match endpoint {
        Endpoint::Metrics => {
            let text = off_the_runtime(gateway, |gateway| gateway.metrics.render()).await?;
            Ok(respond::with_type(prometheus::TEXT_FORMAT, text.map_err(|it| Refusal::Internal(it.to_string()))?))
        }
        Endpoint::Page => page::answer(gateway, uri.query().unwrap_or_default()).await,
        _ => json(gateway, uri.path()).await.map(respond::json),
    }
}

async fn json(gateway: &Arc<Gateway>, path: &str) -> Result<Vec<u8>, Refusal> {
    gateway.authority().map_err(|denial| Refusal::Unavailable(denial.reason.clone()))?;
    let decoded: Vec<Cow<str>> =
        path.trim_matches('/').split('/').map(|segment| percent_decode_str(segment).decode_utf8_lossy()).collect();
    match decoded.iter().map(|segment| &**segment).collect::<Vec<_>>()[..] {
        ["api", "nodes"] => off_the_runtime(gateway, |it| to_json(&survey::nodes(it).collect::<Vec<_>>())).await,
        ["api", "nodes", name] => {
            let report = gateway.ledger.read().report(name);
            Ok(to_json(&report.ok_or_else(|| Refusal::NotFound(format!("no node is named {name}")))?))
        }
        ["api", "reservations"] => off_the_runtime(gateway, |it| to_json(&survey::reservations(it))).await,
        ["api", "explain", namespace, name] => Ok(to_json(&explanation(gateway, namespace, name).await?)),
        _ => Err(Refusal::NotFound("there is no such page".into())),
    }
}

pub async fn explanation(gateway: &Gateway, namespace: &str, name: &str) -> Result<Explanation, Refusal> {
    let pod = PodRef { namespace: namespace.into(), name: name.into(), uid: Default::default() };
    explain::explain(gateway, &pod).await.map_err(|error| match error {
        ClusterError::NotFound(why) => Refusal::NotFound(why),
        error => Refusal::Unavailable(error.to_string()),
    })
}

/// For work that grows with the cluster, which must not keep a thread from schedulers' calls.
pub async fn off_the_runtime<T: Send + 'static>(
    gateway: &Arc<Gateway>,
    work: impl FnOnce(&Gateway) -> T + Send + 'static,
) -> Result<T, Refusal> {
    let gateway = gateway.clone();
    tokio::task::spawn_blocking(move || work(&gateway)).await.map_err(|error| Refusal::Internal(error.to_string()))
}
