use std::{collections::BTreeSet, path::Path};

use serde_json::json;

use crate::{
    common::{assert_has, node, share},
    support::{Gateway, Recorder, crowded_cluster, needs_both_extenders, with_remote},
};

const PREFIX: &str = "extender_gateway_";

fn names_in(text: &str) -> BTreeSet<&str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| word.starts_with(PREFIX)).collect()
}

#[tokio::test]
async fn gauges_and_counters_follow_the_cluster() {
    let gateway = Gateway::start(crowded_cluster());
    let before = [
        "_leader 1\n",
        "_card_memory_used_ratio{card=\"1\",node=\"gpu-2\"} 0.7\n",
        "_cards{state=\"partial\"} 2\n",
        "_gpu_allocated_ratio 0.625\n",
        "_gpu_fragmentation_ratio 0.333",
        "_closed_nodes 1\n",
        "_pending_pods 2\n",
        "_unasked_pods 2\n",
    ];
    assert_has(&gateway.get("/metrics").await, &before);

    gateway.filter(&share("large", 70)).await;
    gateway.bind("small", "gpu-2").await;
    let after = [
        "_card_compute_used_ratio{card=\"1\",node=\"gpu-2\"} 1\n",
        "_pending_pods 1\n",
        "_unasked_pods 0\n",
        "_refusals_total{cause=\"full\",extender=\"hosted://gpu-share\"} 2\n",
        "_commits_total{door=\"bind\",outcome=\"ok\"} 1\n",
        "_request_duration_seconds_count{endpoint=\"kube/filter\"} 1\n",
    ];
    assert_has(&gateway.get("/metrics").await, &after);
}

#[tokio::test]
async fn every_card_has_a_series_past_the_default_limit_even_in_scrapes_at_once() {
    let gateway = Gateway::start((0..300).flat_map(|n| node(&format!("n{n}"), 8)).collect());
    for text in futures::future::join_all([(); 3].map(|()| gateway.get("/metrics"))).await {
        assert_eq!(text.matches("_card_memory_used_ratio{card=").count(), 2400);
    }
}

#[tokio::test]
async fn the_dashboard_alerts_and_manual_name_only_metrics_that_exist() {
    let broken = Recorder::start(Some("not JSON".into())).await;
    let gateway = Gateway::configured(crowded_cluster(), &with_remote(&broken.url), &[]);
    gateway.filter(&needs_both_extenders()).await;
    gateway.bind("small", "gpu-2").await;
    gateway.post("/kube/filter", &json!("malformed")).await;
    let scraped = gateway.get("/metrics").await;
    let exported = names_in(&scraped);

    for file in ["config/monitoring/alerts.yaml", "config/monitoring/dashboard.json", "docs/observability.md"] {
        let text = std::fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join("..").join(file)).unwrap();
        let named = names_in(&text);
        assert!(named.len() > 5 && named.is_subset(&exported), "{file}: {:?}", named.difference(&exported));
    }
}
