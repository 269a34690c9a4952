//! Device-aware preemption under kube-scheduler.

#[path = "../common/preemption.rs"]
mod scenario;

use harness::prelude::*;
use harness::process::Process;
use scenario::Scheduler;

fn kube_scheduler() -> Scheduler<impl AsyncFn(&Cluster, &Gateway) -> Process> {
    Scheduler { claim: |pod, _| pod, start: Cluster::kube_scheduler }
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn evicts_exactly_the_pair_on_one_card() {
    kube_scheduler().evicts_exactly_the_pair_on_one_card().await;
}

#[tokio::test]
#[ignore = "needs KUBEBUILDER_ASSETS"]
async fn evicts_nobody_when_no_set_helps() {
    kube_scheduler().evicts_nobody_when_no_set_helps().await;
}
