//! A commit for an agent that needs more than annotations.

use std::sync::Arc;

use extenders::{
    agents::{Agents, BindPlan, GuardedKey, IsHosted, NodeAgent, NodeLock, NodeSource},
    ledger::Hosting,
    model::{DeviceKind, Grant, Inventory, Request, RequestError},
    objects::{FieldError, Node, Pod},
};
use gateway_config::Config;
use jiff::Timestamp;

use super::{entry::commit, route::CommitRoute};
use crate::{
    cluster::{ApiPath, ClusterClient, MemoryCluster, PodRef, SharedLedger},
    scheduling::{context::Scheduling, denial::Cause, extenders::Extenders},
    support::{fault::Fault, manifests},
    telemetry::Metrics,
};

const LOCK: &str = "example.com/lock";
const PHASE: &str = "example.com/phase";
const CLUSTER: &str = "
{apiVersion: v1, kind: Node, metadata: {name: node}}
---
apiVersion: scheduling.koordinator.sh/v1alpha1
kind: Device
metadata: {name: node}
spec: {devices: [{type: rdma, minor: 0, id: nic, health: true, resources: {koordinator.sh/rdma: '100'}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: first, namespace: default, uid: first}
spec: {containers: [{name: c, resources: {limits: {koordinator.sh/rdma: '40'}}}]}
---
apiVersion: v1
kind: Pod
metadata: {name: second, namespace: default, uid: second}
spec: {containers: [{name: c, resources: {limits: {koordinator.sh/rdma: '40'}}}]}
";

/// koordlet, with a label and a node lock added to each bind.
struct Locking;

fn koordlet() -> &'static dyn NodeAgent {
    Agents::INSTALLED.0[0]
}

fn lock_for(pod: &str) -> NodeLock {
    NodeLock { key: LOCK, value: pod.into() }
}

impl NodeAgent for Locking {
    fn name(&self) -> &'static str {
        "locking"
    }

    fn resource_names(&self, kind: DeviceKind) -> &[&'static str] {
        koordlet().resource_names(kind)
    }

    fn annotation_domain(&self) -> &'static str {
        koordlet().annotation_domain()
    }

    fn guarded_keys(&self) -> &[GuardedKey] {
        koordlet().guarded_keys()
    }

    fn inventory(&self, source: NodeSource) -> Option<Result<Inventory, FieldError>> {
        koordlet().inventory(source)
    }

    fn request(&self, pod: &Pod, is_hosted: IsHosted) -> Result<Option<Request>, RequestError> {
        koordlet().request(pod, is_hosted)
    }

    fn recorded(&self, pod: &Pod) -> Result<Option<Grant>, FieldError> {
        koordlet().recorded(pod)
    }

    fn bind_plan(&self, pod: &Pod, grant: &Grant, now: Timestamp) -> BindPlan {
        let (labels, node_lock) = (vec![(PHASE, "allocating".into())], Some(lock_for(&pod.metadata.name)));
        BindPlan { labels, node_lock, ..koordlet().bind_plan(pod, grant, now) }
    }
}

fn leading() -> Arc<Scheduling> {
    let config = Config::default();
    let hosting = Arc::new(Hosting { agents: Agents(&[&Locking]), ..config.hosting() });
    let ledger = SharedLedger::new(hosting.clone(), Fault::default());
    let cluster =
        ClusterClient::new(Arc::new(MemoryCluster::new(ledger.0.clone(), manifests::parse(CLUSTER).unwrap())));
    let extenders = Extenders { config, hosting, remotes: Vec::new() };
    let scheduling = Scheduling::new(extenders, ledger, cluster, Arc::new(Metrics::new()));
    scheduling.leadership.lead_without_election();
    scheduling
}

#[tokio::test]
async fn a_pod_is_labelled_and_bound_under_the_node_lock_and_the_next_waits_for_the_agent() {
    let scheduling = leading();
    let target = |name: &str| PodRef { namespace: "default".into(), name: name.into(), uid: name.into() };
    let bind =
        |name| commit(&scheduling, target(name), "node".into(), CommitRoute::Bind { original: Default::default() });
    let pod = async |name| scheduling.cluster.read_pod(&target(name)).await.unwrap().pod;
    let lock = async || {
        let node: Node = scheduling.cluster.get(&ApiPath::core(&["nodes", "node"]).unwrap()).await.unwrap();
        node.metadata.annotation(LOCK).unwrap().to_owned()
    };

    assert!(bind("first").await.is_ok());
    let first = pod("first").await;
    assert_eq!((first.spec.node_name.as_str(), first.metadata.label(PHASE)), ("node", Some("allocating")));
    assert!(koordlet().recorded(&first).unwrap().is_some());

    assert_eq!(bind("second").await.err().map(|denial| denial.cause), Some(Cause::NodeLocked));
    assert!(!pod("second").await.is_bound() && scheduling.ledger.read().claim_of("second").is_none());
    assert_eq!(lock().await, "first");

    scheduling.cluster.unlock_node("node", &lock_for("first")).await.unwrap();
    assert!(bind("second").await.is_ok());
    assert_eq!((pod("second").await.is_bound(), lock().await), (true, "second".into()));
}
