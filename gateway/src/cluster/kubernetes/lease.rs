//! The Lease that elects the one writer. Every write to it is conditional on its version, and
//! expiry is judged by the observer's own clock, so replicas need not agree on the time.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use gateway_config::LeaderElection;
use serde_json::{Value, json};

use super::{Api, ApiPath};
use crate::{
    annotations::{LEADER_URL, SETTLED_AT},
    cluster::ClusterError,
    gateway::Term,
};

const LEASES_API: &str = "/apis/coordination.k8s.io/v1";

pub struct Lease {
    api: Api,
    collection: ApiPath,
    path: ApiPath,
    name: String,
    identity: String,
    url: String,
    pub duration: Duration,
    /// The Lease as last seen, and since when it has looked so.
    seen: Option<(Value, Instant)>,
}

pub enum Election {
    /// Someone else holds it, and takes calls at this URL.
    Lost(Option<Arc<str>>),
    Won(Victory),
}

#[derive(Clone, Copy)]
pub struct Victory {
    pub term: Term,
    pub until: Instant,
    /// Set if the last holder left nothing in flight: the version of the last bind that it saw.
    pub settled_at: Option<u64>,
}

impl Lease {
    pub fn new(api: Api, settings: &LeaderElection, url: String) -> Result<Self, ClusterError> {
        let namespace = settings.namespace.as_deref().unwrap_or(api.client.default_namespace());
        Ok(Self {
            collection: ApiPath::new(LEASES_API, &["namespaces", namespace, "leases"])?,
            path: ApiPath::new(LEASES_API, &["namespaces", namespace, "leases", &settings.name])?,
            name: settings.name.clone(),
            identity: format!("{}_{:08x}", url.trim_start_matches("http://"), rand::random::<u32>()),
            duration: settings.lease_duration,
            seen: None,
            api,
            url,
        })
    }

    pub async fn contend(&mut self) -> Result<Election, ClusterError> {
        let mut lease = self.read().await?;
        let holder = lease["spec"]["holderIdentity"].as_str().unwrap_or_default();
        let lasts = lease["spec"]["leaseDurationSeconds"].as_u64().map_or(self.duration, Duration::from_secs);
        let has_lapsed = self.seen.as_ref().is_some_and(|(_, since)| since.elapsed() > lasts);
        if !(holder.is_empty() || holder == self.identity || has_lapsed) {
            return Ok(Election::Lost(self.holder_url(&lease)));
        }

        let settled_at = lease["metadata"]["annotations"][SETTLED_AT].as_str().and_then(|version| version.parse().ok());
        let settled_at = settled_at.filter(|_| holder.is_empty());
        let term = lease["spec"]["leaseTransitions"].as_u64().map_or(0, |transitions| transitions + 1);
        lease["spec"] = json!({
            "holderIdentity": self.identity, "leaseTransitions": term, "acquireTime": now(),
            "leaseDurationSeconds": self.duration.as_secs_f64().ceil() as u64,
        });
        if let Some(annotations) = lease["metadata"]["annotations"].as_object_mut() {
            annotations.remove(SETTLED_AT);
        }
        match self.write(lease).await {
            Ok(until) => Ok(Election::Won(Victory { term, until, settled_at })),
            Err(ClusterError::Conflict(_)) => Ok(Election::Lost(None)),
            Err(error) => Err(error),
        }
    }

    /// When the renewed hold ends, or None if the Lease is no longer ours.
    pub async fn renew(&mut self) -> Result<Option<Instant>, ClusterError> {
        let Some(lease) = self.read_if_ours().await? else { return Ok(None) };
        self.write(lease).await.map(Some)
    }

    pub async fn release(&mut self, settled_at: Option<u64>) -> Result<(), ClusterError> {
        let Some(mut lease) = self.read_if_ours().await? else { return Ok(()) };
        lease["spec"]["holderIdentity"] = json!("");
        if let Some(version) = settled_at {
            lease["metadata"]["annotations"][SETTLED_AT] = json!(version.to_string());
        }
        self.write(lease).await.map(drop)
    }

    /// Who leads now, without contending.
    pub async fn leader_url(&mut self) -> Option<Arc<str>> {
        let lease = self.read().await.ok()?;
        self.holder_url(&lease)
    }

    /// Our own address there is a predecessor's, and no use.
    fn holder_url(&self, lease: &Value) -> Option<Arc<str>> {
        let url = lease["metadata"]["annotations"][LEADER_URL].as_str().filter(|url| *url != self.url)?;
        lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty()).map(|_| url.into())
    }

    async fn read_if_ours(&mut self) -> Result<Option<Value>, ClusterError> {
        Ok(Some(self.read().await?).filter(|lease| lease["spec"]["holderIdentity"] == self.identity))
    }

    async fn read(&mut self) -> Result<Value, ClusterError> {
        let lease = match self.api.get::<Value>(&self.path).await {
            // A deleted Lease keeps its holder, who may not know yet, until it would have lapsed.
            Err(ClusterError::NotFound(_)) => {
                let spec = self.seen.as_ref().map_or(Value::Null, |(lease, _)| lease["spec"].clone());
                json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": self.name}, "spec": spec})
            }
            found => found?,
        };
        if self.seen.as_ref().is_none_or(|(seen, _)| {
            seen["spec"] != lease["spec"] || seen["metadata"]["uid"] != lease["metadata"]["uid"]
        }) {
            self.seen = Some((lease.clone(), Instant::now()));
        }
        Ok(lease)
    }

    /// Our hold is counted from before the write, and ends well before any observer's wait does.
    async fn write(&mut self, mut lease: Value) -> Result<Instant, ClusterError> {
        let until = Instant::now() + self.duration * 4 / 5;
        lease["spec"]["renewTime"] = json!(now());
        lease["metadata"]["annotations"][LEADER_URL] = json!(self.url);
        let written = match lease["metadata"].get("resourceVersion") {
            None => self.api.create(&self.collection, &lease).await?,
            Some(_) => self.api.replace(&self.path, &lease).await?,
        };
        self.seen = Some((written, Instant::now()));
        Ok(until)
    }
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
