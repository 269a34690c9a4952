//! A cluster with Volcano's own CRDs and controllers.

use harness::cluster::volcano_settings;
use harness::control_plane::ControlPlane;
use harness::prelude::*;
use harness::process::Process;
use harness::schedulers::{Volcano, after_sessions, install_real_volcano};
use harness::yaml::from_yaml;

pub const NODE_GROUP: &str = "volcano.sh/nodegroup-name";

pub struct Installation {
    pub cluster: Cluster,
    pub controllers: Process,
}

impl Installation {
    pub async fn start(machines: impl IntoIterator<Item = Machine>) -> Self {
        let plane = ControlPlane::start().await;
        let controllers = install_real_volcano(&plane).await;
        Self { cluster: Cluster::on(plane, machines).await, controllers }
    }

    /// Starts the scheduler with the printed settings, as `edit` leaves them, and waits until it runs sessions.
    pub async fn scheduler(&self, volcano: Volcano, gateway: &Gateway, edit: fn(&mut Value)) -> Process {
        let mut settings = from_yaml(&volcano_settings(volcano, &gateway.caller.url, gateway).await);
        assert!(!settings.to_string().contains("predicateVerb"));
        edit(&mut settings);
        let scheduler = volcano.start(&self.cluster.plane, &settings.to_string());
        let is_running = after_sessions(&scheduler, 1);
        eventually("Volcano runs", async move || is_running()).await;
        scheduler
    }
}

/// Nodes in no group stay open to queues that name none.
pub fn with_node_groups(settings: &mut Value) {
    let plugins = settings["tiers"][1]["plugins"].as_array_mut().unwrap();
    plugins.push(json!({"name": "nodegroup", "arguments": {"strict": false}}));
}

pub async fn open_queue(cluster: &Cluster, name: &str, spec: Value) {
    let mut object = queue(name);
    merge(&mut object["spec"], spec);
    cluster.api.create(object).await;
    let path = format!("/apis/scheduling.volcano.sh/v1beta1/queues/{name}");
    eventually("the queue is open", async || cluster.api.get(&path).await["status"]["state"] == "Open").await;
}

/// A gang whose PodGroup has `spec` merged in.
pub fn gang_with(name: &str, size: usize, spec: Value, shape: impl Fn(Pod) -> Pod) -> Vec<Value> {
    let mut objects = gang(name, size, shape);
    merge(&mut objects[0]["spec"], spec);
    objects
}

/// Pods that take half of each of the node's two cards.
pub fn halves(node: &str) -> [Pod; 2] {
    [0, 1].map(|card| pod(format!("{node}-{card}")).holding(card, 8).on(node))
}
