//! Stands in for Volcano: predicates one pod at a time, then creates the session's Bindings together.

use futures::future::join_all;
use harness::api::Api;
use harness::caller::Caller;
use harness::prelude::*;

pub const NODE_COUNT: usize = 8;

/// Volcano's `extender.httpTimeout` in the printed settings.
const TIMEOUT: Duration = Duration::from_secs(5);

pub async fn run(api: Api, gateway: Caller) {
    let pending = format!("{PODS}?fieldSelector=spec.nodeName=,spec.schedulerName=volcano,status.phase=Pending");
    loop {
        if let Ok(list) = api.try_get(&pending).await {
            let placements = session(&gateway, items(&list["items"])).await;
            // A failed Binding is retried by a later session.
            join_all(placements.iter().map(|(pod, node)| api.try_bind(pod, node))).await;
        }
        pace::between_rounds(Duration::from_millis(300)).await;
    }
}

async fn session<'a>(gateway: &Caller, pods: &'a [Value]) -> Vec<(&'a Value, String)> {
    let mut placements: Vec<(&Value, String)> = Vec::new();
    for pod in pods.iter().filter(|pod| items(&pod["spec"]["schedulingGates"]).is_empty()) {
        let nominated = pod["status"]["nominatedNodeName"].as_str().map(str::to_owned);
        for node in nominated.into_iter().chain((0..NODE_COUNT).map(|index| format!("node-{index}"))) {
            let tentative: Vec<_> = placements.iter().filter(|(_, on)| *on == node).map(|(pod, _)| *pod).collect();
            if let Ok(Ok(())) = tokio::time::timeout(TIMEOUT, gateway.predicate(pod, &node, &tentative)).await {
                placements.push((pod, node));
                break;
            }
        }
    }
    placements
}
