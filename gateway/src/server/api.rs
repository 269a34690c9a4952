//! What operators read: `/api`, `/metrics` and the status page.

use std::sync::Arc;

use http::Uri;

use super::{
    endpoint::Endpoint,
    respond::{self, Refusal, Response},
};
use crate::{
    cluster::{ClusterError, PodRef},
    explain,
    gateway::Gateway,
    wire::to_json,
};

pub async fn answer(gateway: &Arc<Gateway>, endpoint: Endpoint, uri: &Uri) -> Result<Response, Refusal> {
    if endpoint == Endpoint::Metrics {
        let text = gateway.metrics.render().map_err(|error| Refusal::Internal(error.to_string()))?;
        return Ok(respond::with_type(prometheus::TEXT_FORMAT, text));
    }
    gateway.authority().map_err(|denial| Refusal::Unavailable(denial.reason.clone()))?;
    let segments: Vec<&str> = uri.path().trim_matches('/').split('/').collect();
    match segments[..] {
        ["api", "nodes"] => {
            let mut names: Vec<_> = gateway.ledger.read().node_names().cloned().collect();
            names.sort();
            Ok(respond::json(to_json(
                &names.iter().filter_map(|name| gateway.ledger.read().report(name)).collect::<Vec<_>>(),
            )))
        }
        ["api", "nodes", name] => {
            let report = gateway
                .ledger
                .read()
                .report(name)
                .ok_or_else(|| Refusal::NotFound(format!("no node is named {name}")))?;
            Ok(respond::json(to_json(&report)))
        }
        ["api", "explain", namespace, name] => {
            let pod = PodRef { namespace: namespace.into(), name: name.into(), uid: Default::default() };
            match explain::explain(gateway, &pod).await {
                Ok(explanation) => Ok(respond::json(to_json(&explanation))),
                Err(ClusterError::NotFound(why)) => Err(Refusal::NotFound(why)),
                Err(error) => Err(Refusal::Unavailable(error.to_string())),
            }
        }
        _ => Err(Refusal::NotFound("there is no such page".into())),
    }
}
