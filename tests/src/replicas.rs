//! Two gateways behind a Service, as the chart deploys them.

use serde_json::{Value, json};

use crate::api::{Api, LEASE, annotation, merge};
use crate::caller::Caller;
use crate::cluster::Cluster;
use crate::control_plane::User;
use crate::gateway::Gateway;
use crate::link::Link;
use crate::proxy::Proxy;
use crate::service::Service;
use crate::wait::eventually;

pub struct Replicas {
    /// The first starts as the leader.
    pub gateways: [Gateway; 2],
    /// Between the first gateway and the API server, if asked for.
    pub proxy: Option<Proxy>,
    /// From each gateway to the API server, where there is no proxy.
    pub links: [Link; 2],
    pub service: Service,
    api: Api,
}

impl Replicas {
    pub async fn start(cluster: &Cluster, mut settings: Value, with_proxy: bool) -> Self {
        let mut service = Service::start().await;
        merge(&mut settings, json!({"admission": {"url": format!("https://{}", service.admission.address)}}));
        cluster.install_chart().await;
        let proxy = if with_proxy { Some(Proxy::start(cluster.plane.api_as(User::Gateway)).await) } else { None };
        let links = [Link::to(cluster.plane.address).await, Link::to(cluster.plane.address).await];
        let mut start = async |server: String| {
            let kubeconfig = cluster.plane.kubeconfig_via(User::Gateway, &server);
            let mut gateway = Gateway::spawn(&cluster.plane, settings.clone(), &kubeconfig);
            service.add(gateway.addresses);
            gateway.ready().await;
            gateway
        };
        let [first, second] = links.each_ref().map(|link| format!("https://{}", link.address()));
        let gateways = [start(proxy.as_ref().map_or(first, Proxy::url)).await, start(second).await];
        let replicas = Self { gateways, proxy, links, service, api: cluster.api.clone() };
        replicas.both_serving().await;
        cluster.webhook_in_force().await;
        replicas
    }

    pub async fn both_serving(&self) {
        eventually("both replicas are behind the Service", async || self.service.ready_replicas() == 2).await;
    }

    /// A caller that goes through the Service.
    pub fn caller(&self) -> Caller {
        Caller::new(self.service.http.url(), None)
    }

    /// The index of the gateway that the Lease names.
    pub async fn leader(&self) -> usize {
        eventually("the Lease names a replica", async || {
            let lease = self.api.try_get(LEASE).await.ok()?;
            let url = annotation(&lease, "extender-gateway.io/url")?;
            self.gateways.iter().position(|gateway| gateway.caller.url == url.trim_end_matches('/'))
        })
        .await
    }
}
