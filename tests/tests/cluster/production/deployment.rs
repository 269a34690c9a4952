//! The chart's two replicas with the chart's own config, and the endpoints that a controller would keep for them.

use harness::api::Api;
use harness::caller::Caller;
use harness::prelude::*;
use harness::yaml::from_yaml;
use tokio::task::JoinSet;

use super::network::{Network, REPLICAS};

pub const TOKEN: &str = "a-token-for-this-test-only";

pub struct Deployment {
    /// The first starts as the leader.
    pub gateways: Vec<Gateway>,
    _endpoints: JoinSet<()>,
    _network: Network,
}

impl Deployment {
    pub async fn start(cluster: &Cluster, overrides: Value, variables: &[(&str, &str)]) -> Self {
        let (api, network) = (&cluster.api, Network::join(cluster).await);
        cluster.install_chart().await;
        let config_map = api.get(&format!("/api/v1/namespaces/{RELEASE}/configmaps/{RELEASE}")).await;
        let mut settings = from_yaml(text(&config_map["data"]["config.yaml"]));
        settings["auth"] = json!({"token": TOKEN});
        merge(&mut settings, overrides);
        let port: u16 = text(&settings["admission"]["listen"]).rsplit(':').next().unwrap().parse().unwrap();
        let reach =
            json!({"server": format!("https://{}", network.api_server.address()), "tls-server-name": "127.0.0.1"});
        let kubeconfig = cluster.plane.kubeconfig_with(User::Gateway, reach);

        let (mut gateways, mut endpoints) = (Vec::new(), JoinSet::new());
        for address in REPLICAS {
            let admission = json!({"listen": format!("{address}:{port}"), "url": null});
            merge(&mut settings, json!({"listen": format!("{address}:8888"), "admission": admission}));
            let mut command = network.gateway_command();
            command.envs(variables.iter().copied());
            let mut gateway = Gateway::spawn_with(command, &cluster.plane, settings.clone(), &kubeconfig);
            endpoints.spawn(keep_endpoints(api.clone(), address, port, gateway.caller.clone()));
            gateway.ready().await;
            gateways.push(gateway);
        }
        cluster.marks(pod("probe").gib(1).in_group("any")).await;
        Self { gateways, _endpoints: endpoints, _network: network }
    }
}

async fn keep_endpoints(api: Api, address: &'static str, port: u16, replica: Caller) {
    let services = api.list(&format!("/api/v1/namespaces/{RELEASE}/services")).await;
    loop {
        let (is_running, is_ready) = (replica.get("/healthz").await.is_ok(), replica.get("/readyz").await.is_ok());
        for service in &services {
            let is_routed = is_ready || is_running && service["spec"]["publishNotReadyAddresses"] == true;
            let slice_name = format!("{}-{}", name(service), address.replace('.', "-"));
            let slice = json!({
                "apiVersion": "discovery.k8s.io/v1", "kind": "EndpointSlice", "addressType": "IPv4",
                "metadata": {"name": slice_name, "namespace": RELEASE, "labels": {"kubernetes.io/service-name": name(service)}},
                "ports": [{"name": "admission", "port": port}],
                "endpoints": [{"addresses": [address], "conditions": {"ready": is_routed}}],
            });
            let path = format!("/apis/discovery.k8s.io/v1/namespaces/{RELEASE}/endpointslices/{slice_name}");
            if api.try_patch(&path, &slice).await.is_err() {
                api.create(slice).await;
            }
        }
        pace::between_rounds(Duration::from_millis(200)).await;
    }
}
