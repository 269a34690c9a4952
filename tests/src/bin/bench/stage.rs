//! A real control plane that holds a fleet, and on which one side after another is measured.

use std::collections::HashMap;

use futures::{StreamExt, stream};
use harness::api::{Api, CONCURRENCY};
use harness::control_plane::ControlPlane;
use harness::prelude::*;

use crate::fleet::{Fill, Fleet, Host};

const POLICY_KINDS: [&str; 2] = ["validatingadmissionpolicies", "validatingadmissionpolicybindings"];
const WEBHOOK_KINDS: [&str; 2] = ["mutatingwebhookconfigurations", "validatingwebhookconfigurations"];

pub struct Stage {
    pub plane: ControlPlane,
    pub fleet: Fleet,
    /// The chart's policies. They exist only while a gateway with the gate runs.
    admission: Vec<Value>,
}

impl Stage {
    pub async fn start(fleet: Fleet) -> Self {
        let cluster = Cluster::start([]).await;
        cluster.install_chart().await;
        // This drops the checker, which would otherwise run inside every measurement.
        let plane = into_plane(cluster);
        let mut admission = Vec::new();
        for kind in POLICY_KINDS {
            for listed in plane.api.list(&format!("{ADMISSION}/{kind}")).await {
                admission.push(as_new(plane.api.get(&format!("{ADMISSION}/{kind}/{}", name(&listed))).await));
            }
        }
        let stage = Self { plane, fleet, admission };
        stage.remove_admission().await;
        create(&stage.plane.api, fleet.hosts().flat_map(|host| host.machine().objects())).await;
        create(&stage.plane.api, fleet.hosts().flat_map(|host| host.residents())).await;
        stage
    }

    pub async fn refill(&mut self, fill: Fill) {
        let before = self.fleet;
        self.fleet.fill = fill;
        replace_residents(&self.plane.api, before, self.fleet, Host::residents).await;
    }

    /// A ready gateway with the rights that the chart grants. The gate is on unless `settings` turn it off.
    pub async fn gateway(&self, settings: Value) -> Gateway {
        let has_gate = settings.get("admission") != Some(&Value::Null);
        if has_gate {
            self.plane.api.create_all(self.admission.clone()).await;
        }
        let mut gateway = Gateway::spawn(&self.plane, settings, &self.plane.kubeconfig(User::Gateway));
        gateway.ready().await;
        if has_gate {
            eventually("the webhooks are in force", async || self.is_marked(pod("probe").gib(1)).await == Ok(true))
                .await;
            eventually("the policy is in force", async || self.is_marked(forgery()).await.is_err()).await;
        }
        gateway
    }

    /// Stops the gateway, and leaves nothing of it for the next side to pay for.
    pub async fn dismiss(&self, mut gateway: Gateway) {
        gateway.stop().await;
        self.remove_admission().await;
    }

    async fn remove_admission(&self) {
        for kind in POLICY_KINDS.into_iter().chain(WEBHOOK_KINDS) {
            self.plane.api.delete(&format!("{ADMISSION}/{kind}")).await;
        }
        eventually("admission is gone", async || self.is_marked(forgery()).await == Ok(false)).await;
    }

    /// Whether the webhook would mark this pod, or why it would be refused.
    async fn is_marked(&self, probe: Pod) -> Result<bool, String> {
        let admitted = self.plane.api.try_post(&format!("{PODS}?dryRun=All"), &probe.into()).await;
        Ok(annotation(&admitted.map_err(|error| error.to_string())?, MARKER).is_some())
    }
}

fn into_plane(cluster: Cluster) -> ControlPlane {
    cluster.plane
}

/// A pod that the admission policy refuses.
fn forgery() -> Pod {
    pod("probe").holding(0, 1).on("nowhere")
}

/// Without the fields that only the API server may set.
fn as_new(mut object: Value) -> Value {
    merge(&mut object["metadata"], json!({"uid": null, "resourceVersion": null, "managedFields": null}));
    object
}

/// Creates the objects, and reports as a kubelet would on the pods among them that have a status.
pub async fn create(api: &Api, objects: impl Iterator<Item = Value>) {
    let create = async |object: Value| {
        let object = as_new(object);
        api.create(object.clone()).await;
        if object["status"]["phase"] == "Running" {
            api.patch(&format!("{}/status", pod_path(name(&object))), &json!({"status": object["status"]})).await;
        }
    };
    stream::iter(objects).for_each_concurrent(CONCURRENCY, create).await;
}

/// Touches only the pods that differ between the two fleets.
pub async fn replace_residents(api: &Api, old: Fleet, new: Fleet, residents: fn(&Host) -> Vec<Value>) {
    let only_in = |one: Fleet, other: Fleet| {
        one.hosts().zip(other.hosts()).filter(|(one, other)| one.used != other.used).flat_map(move |(one, other)| {
            let others: HashMap<_, _> = residents(&other).into_iter().map(|pod| (name(&pod).to_owned(), pod)).collect();
            residents(&one).into_iter().filter(move |pod| others.get(name(pod)) != Some(pod))
        })
    };
    let delete = async |pod: Value| api.delete(&pod_path(name(&pod))).await;
    stream::iter(only_in(old, new)).for_each_concurrent(CONCURRENCY, delete).await;
    create(api, only_in(new, old)).await;
}
