//! Preemption on one node with two full cards, for any scheduler.

use harness::prelude::*;
use harness::process::Process;

/// Running 8Gi pods, as (name, card, priority class).
type Layout = [(&'static str, u64, &'static str); 4];

/// By totals and priority alone, the lowest pod would be the first victim, though evicting it frees no card.
const ONE_CARD_CAN_BE_FREED: Layout =
    [("pair-a", 0, "low"), ("pair-b", 0, "low"), ("decoy", 1, "lowest"), ("kept", 1, "high")];
const NO_CARD_CAN_BE_FREED: Layout =
    [("low-a", 0, "low"), ("kept-a", 0, "high"), ("low-b", 1, "low"), ("kept-b", 1, "high")];

pub struct Scheduler<F> {
    /// Hands a pod, given with the name of its PodGroup, to this scheduler.
    pub claim: fn(Pod, &str) -> Pod,
    pub start: F,
}

impl<F: AsyncFn(&Cluster, &Gateway) -> Process> Scheduler<F> {
    pub async fn evicts_exactly_the_pair_on_one_card(&self) {
        let (_running, cluster) = self.contend(ONE_CARD_CAN_BE_FREED).await;
        eventually("two pods are evicted", async || evicted(&cluster).await.len() >= 2).await;
        throughout(A_WHILE, "the pair alone is evicted", async || evicted(&cluster).await == ["pair-a", "pair-b"])
            .await;
        assert!(cluster.api.is_pending("urgent").await, "the victims still hold their card");

        for victim in evicted(&cluster).await {
            cluster.api.delete(&pod_path(&victim)).await;
        }
        assert_eq!(minors(&cluster.api.bound("urgent").await, "gpu"), [0]);
        assert_eq!(evicted(&cluster).await, [""; 0]);
        cluster.checker.assert_clean().await;
    }

    pub async fn evicts_nobody_when_no_set_helps(&self) {
        let (_running, cluster) = self.contend(NO_CARD_CAN_BE_FREED).await;
        cluster.api.event_with("urgent", "FailedScheduling").await;
        throughout(A_WHILE, "nobody is evicted", async || evicted(&cluster).await.is_empty()).await;
        assert!(cluster.api.is_pending("urgent").await);
    }

    /// Fills the node, then asks for a whole card at high priority.
    async fn contend(&self, layout: Layout) -> ((Process, Gateway), Cluster) {
        let cluster = Cluster::start(machines(1, 2)).await;
        let api = &cluster.api;
        api.create_all([priority_class("lowest", 1), priority_class("low", 10), priority_class("high", 1000)]).await;
        let create = async |pod: Pod, name: &str, class: &str| {
            let mut group = pod_group(name, 1);
            group["spec"]["priorityClassName"] = class.into();
            api.create_all([group, (self.claim)(pod.priority(class), name).into()]).await;
        };
        for (name, card, class) in layout {
            create(pod(name).holding(card, 8).on("node-0"), name, class).await;
            api.set_phase(name, "Running").await;
        }
        let gateway = cluster.gateway(json!({})).await;
        let scheduler = (self.start)(&cluster, &gateway).await;
        create(pod("urgent").gib(16), "urgent", "high").await;
        ((scheduler, gateway), cluster)
    }
}

/// With no kubelet, an evicted pod stays, terminating.
async fn evicted(cluster: &Cluster) -> Vec<String> {
    let pods = cluster.api.list(PODS).await;
    pods.iter().filter(|pod| pod["metadata"]["deletionTimestamp"].is_string()).map(|pod| name(pod).to_owned()).collect()
}
