//! Stands in for Volcano: tries one node for each pod, then creates the session's Bindings together.

use futures::future::join_all;
use harness::api::Api;
use harness::caller::{ALLOCATED, Caller, PENDING};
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
        let any = || format!("node-{}", rand::random_range(0..NODE_COUNT));
        let node = nominated_node(pod).map_or_else(any, str::to_owned);
        let notify = async |verb, status| tokio::time::timeout(TIMEOUT, gateway.notify(verb, pod, &node, status)).await;
        match notify("allocateFunc", ALLOCATED).await {
            Ok(Ok(())) => placements.push((pod, node)),
            _ => drop(notify("deallocateFunc", PENDING).await),
        }
    }
    placements
}
