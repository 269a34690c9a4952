//! What the tests of each peer share.

use harness::prelude::*;
use harness::process::repository;
use harness::schedulers::Volcano;
use harness::yaml::from_yaml;

#[derive(Clone, Copy)]
pub enum Scheduler {
    Kube,
    Volcano(Volcano),
}

/// The extenders of a sample, with its remote moved to `address`.
pub fn sample(file: &str, address: std::net::SocketAddr) -> Value {
    let yaml = std::fs::read_to_string(repository("config/samples").join(file)).unwrap();
    let mut extenders = from_yaml(&yaml)["extenders"].take();
    for remote in extenders.as_array_mut().unwrap().iter_mut().filter(|entry| entry["protocol"] == "kube") {
        let path = reqwest::Url::parse(text(&remote["urlPrefix"])).unwrap().path().to_owned();
        merge(remote, json!({"urlPrefix": format!("http://{address}{path}"), "tlsConfig": null, "enableHTTPS": null}));
    }
    json!({"extenders": extenders})
}

/// Has `scheduler` place one pod of this shape through a gateway with `settings`, and returns the bound pod.
pub async fn schedule(cluster: &Cluster, settings: Value, scheduler: Scheduler, shape: Shape) -> Value {
    let gateway = cluster.gateway(settings).await;
    cluster.marks(shape(pod("probe"))).await;
    let (_scheduler, objects) = match scheduler {
        Scheduler::Kube => (cluster.kube_scheduler(&gateway).await, vec![shape(pod("job-0")).into()]),
        Scheduler::Volcano(volcano) => (cluster.volcano(volcano, &gateway).await, gang("job", 1, shape)),
    };
    cluster.api.create_all(objects).await;
    cluster.api.bound("job-0").await
}
