//! Two gateways behind a Service, as the chart deploys them.

use serde_json::{Value, json};

use crate::api::{Api, annotation, merge};
use crate::caller::Caller;
use crate::cluster::Cluster;
use crate::control_plane::RELEASE;
use crate::gateway::Gateway;
use crate::proxy::Proxy;
use crate::service::Service;
use crate::wait::eventually;

pub struct Replicas {
    /// The first starts as the leader.
    pub gateways: [Gateway; 2],
    /// Between the first gateway and the API server, if asked for.
    pub proxy: Option<Proxy>,
    pub service: Service,
    api: Api,
}

impl Replicas {
    pub async fn start(cluster: &Cluster, mut settings: Value, with_proxy: bool) -> Self {
        let mut service = Service::start().await;
        merge(&mut settings, json!({"admission": {"url": format!("https://{}", service.admission.address)}}));
        let (first, proxy) = if with_proxy {
            let (gateway, proxy) = cluster.proxied_gateway(settings.clone()).await;
            (gateway, Some(proxy))
        } else {
            (cluster.gateway(settings.clone()).await, None)
        };
        let gateways = [first, cluster.gateway(settings).await];
        gateways.iter().for_each(|gateway| service.add(gateway.addresses));
        let replicas = Self { gateways, proxy, service, api: cluster.api.clone() };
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
        let path = format!("/apis/coordination.k8s.io/v1/namespaces/{RELEASE}/leases/{RELEASE}");
        eventually("the Lease names a replica", async || {
            let lease = self.api.try_get(&path).await.ok()?;
            let url = annotation(&lease, "extender-gateway.io/url")?;
            self.gateways.iter().position(|gateway| gateway.caller.url == url.trim_end_matches('/'))
        })
        .await
    }
}
