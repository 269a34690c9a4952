//! The Lease that elects the one writer. Every write to it is conditional on its version, and
//! expiry is judged by the observer's own clock, so replicas need not agree on the time.
//!
//! A Lease that is missing or empty proves nothing: someone may have deleted or edited it under a
//! leader who does not know yet. Whoever takes such a Lease waits for that leader's hold to run out.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use gateway_config::LeaderElection;
use serde_json::{Value, json};

use crate::{
    annotations::{HANDOVER, LEADER_URL, SETTLED_AT},
    cluster::{
        ClusterError,
        kubernetes::{Api, ApiPath},
    },
};

const LEASES_API: &str = "/apis/coordination.k8s.io/v1";
/// The longest that we wait on the word of a Lease, which anyone with the right can edit.
const LONGEST: Duration = Duration::from_secs(3600);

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
    missing_since: Option<Instant>,
    hold: Option<Hold>,
}

/// Our tenure of one Lease object.
struct Hold {
    lease: Value,
    /// Until then an earlier leader may still be deciding.
    from: Instant,
    until: Instant,
}

pub enum Election {
    /// Someone else holds it, and takes calls at this URL.
    Lost(Option<Arc<str>>),
    Vacant,
    Won(Bequest),
}

/// What a leader leaves on the Lease that it releases.
#[derive(Default)]
pub struct Bequest {
    /// Set if it left nothing in flight: the version of the last bind that it saw.
    pub settled_at: Option<u64>,
    pub handover: Option<String>,
}

impl Lease {
    pub fn new(api: Api, settings: &LeaderElection, url: String) -> Result<Self, ClusterError> {
        let namespace = settings.namespace.as_deref().unwrap_or(api.default_namespace());
        Ok(Self {
            collection: ApiPath::new(LEASES_API, &["namespaces", namespace, "leases"])?,
            path: ApiPath::new(LEASES_API, &["namespaces", namespace, "leases", &settings.name])?,
            name: settings.name.clone(),
            identity: format!("{}_{:08x}", url.trim_start_matches("http://"), rand::random::<u32>()),
            duration: settings.lease_duration,
            seen: None,
            missing_since: None,
            hold: None,
            api,
            url,
        })
    }

    /// Without `may_take` it only keeps an eye on the holder.
    pub async fn contend(&mut self, may_take: bool) -> Result<Election, ClusterError> {
        let found = self.read().await?;
        // Ours, and untouched since we last led.
        let is_kept = self.wait_left().is_zero()
            && found.as_ref().zip(self.hold.as_ref()).is_some_and(|(lease, hold)| {
                self.is_ours(lease) && lease["spec"]["acquireTime"] == hold.lease["spec"]["acquireTime"]
            });
        self.hold.take_if(|_| !is_kept);
        let (seen, unchanged_for) =
            self.seen.as_ref().map_or((&Value::Null, Duration::ZERO), |it| (&it.0, it.1.elapsed()));
        let holder = seen["spec"]["holderIdentity"].as_str().unwrap_or_default();
        let lasts = Duration::from_secs(seen["spec"]["leaseDurationSeconds"].as_u64().unwrap_or(0));
        let lasts = lasts.min(LONGEST).max(self.duration);
        let is_others = !holder.is_empty() && holder != self.identity;
        let is_taken = is_others
            && match self.missing_since {
                // Its holder puts it back at the next renewal, and then nobody has to wait.
                Some(since) => since.elapsed() < lasts * 2 / 5,
                None => unchanged_for <= lasts,
            };
        if is_taken {
            return Ok(Election::Lost(self.holder_url(seen)));
        }
        if !may_take {
            return Ok(Election::Vacant);
        }

        let mut lease = found.unwrap_or_else(|| self.blank());
        let [settled_at, handover, _] = [SETTLED_AT, HANDOVER, LEADER_URL].map(|key| take_annotation(&mut lease, key));
        let was_released = holder.is_empty() && settled_at.is_some();
        let is_vacated = was_released || is_kept || is_others && self.missing_since.is_none();
        lease["spec"] = json!({
            "holderIdentity": self.identity, "acquireTime": now(),
            "leaseTransitions": seen["spec"]["leaseTransitions"].as_u64().map_or(0, |transitions| transitions + 1),
            "leaseDurationSeconds": self.duration.as_secs_f64().ceil() as u64,
        });
        match self.write(lease, is_vacated).await {
            Ok((lease, until)) => {
                self.hold =
                    Some(Hold { lease, from: Instant::now() + if is_vacated { Duration::ZERO } else { lasts }, until });
                let settled_at = settled_at.and_then(|version| version.parse().ok());
                Ok(Election::Won(if was_released { Bequest { settled_at, handover } } else { Bequest::default() }))
            }
            Err(ClusterError::Conflict(_)) => Ok(Election::Lost(None)),
            Err(error) => Err(error),
        }
    }

    /// How long we must still hold it before we may lead.
    pub fn wait_left(&self) -> Duration {
        self.hold.as_ref().map_or(Duration::ZERO, |hold| hold.from.saturating_duration_since(Instant::now()))
    }

    /// When our hold ends, unless it is renewed.
    pub fn until(&self) -> Instant {
        self.hold.as_ref().map_or_else(Instant::now, |hold| hold.until)
    }

    /// False if the Lease is no longer ours. A hold that lapsed with no taker simply resumes.
    pub async fn renew(&mut self) -> Result<bool, ClusterError> {
        let found = self.read().await?;
        let Some(Hold { lease: ours, from, until }) = &self.hold else { return Ok(false) };
        let (from, may_lead) = (*from, self.wait_left().is_zero());
        // Anyone who held it while we were not looking is still waiting, for as long as our hold lasts.
        let (lease, deadline) = match found {
            Some(lease) if self.is_ours(&lease) => (lease, None),
            None if may_lead && Instant::now() < *until => {
                tracing::warn!("the Lease has been deleted; creating it again");
                let mut lease = self.blank();
                lease["spec"] = ours["spec"].clone();
                (lease, Some(*until))
            }
            _ => return Ok(false),
        };
        let (lease, until) = self.write(lease, may_lead).await?;
        self.hold = deadline.is_none_or(|deadline| Instant::now() < deadline).then_some(Hold { lease, from, until });
        Ok(self.hold.is_some())
    }

    /// Call it only once this replica has stopped deciding.
    pub async fn release(&mut self, bequest: Bequest) -> Result<(), ClusterError> {
        if self.hold.is_none() {
            return Ok(());
        }
        let Some(mut lease) = self.read().await?.filter(|lease| self.is_ours(lease)) else { return Ok(()) };
        lease["spec"]["holderIdentity"] = json!("");
        if self.wait_left().is_zero() {
            let annotations = &mut lease["metadata"]["annotations"];
            annotations[SETTLED_AT] = json!(bequest.settled_at.map_or("unknown".into(), |version| version.to_string()));
            bequest.handover.into_iter().for_each(|handover| annotations[HANDOVER] = json!(handover));
        }
        self.write(lease, false).await?;
        tracing::info!("released the Lease");
        Ok(())
    }

    /// Who leads now, without contending.
    pub async fn leader_url(&mut self) -> Option<Arc<str>> {
        let lease = self.read().await.ok()??;
        self.holder_url(&lease)
    }

    /// Our own address there is a predecessor's, and no use.
    fn holder_url(&self, lease: &Value) -> Option<Arc<str>> {
        let url = lease["metadata"]["annotations"][LEADER_URL].as_str().filter(|url| *url != self.url)?;
        lease["spec"]["holderIdentity"].as_str().filter(|holder| !holder.is_empty()).map(|_| url.into())
    }

    /// A copy, such as one from a backup, is not the Lease that we won.
    fn is_ours(&self, lease: &Value) -> bool {
        let is_same = self.hold.as_ref().is_some_and(|hold| hold.lease["metadata"]["uid"] == lease["metadata"]["uid"]);
        is_same && lease["spec"]["holderIdentity"] == self.identity
    }

    fn blank(&self) -> Value {
        json!({"apiVersion": "coordination.k8s.io/v1", "kind": "Lease", "metadata": {"name": self.name}})
    }

    async fn read(&mut self) -> Result<Option<Value>, ClusterError> {
        let lease = match self.api.get::<Value>(&self.path).await {
            Err(ClusterError::NotFound(_)) => {
                self.missing_since.get_or_insert_with(Instant::now);
                return Ok(None);
            }
            found => found?,
        };
        let is_same =
            |seen: &Value| seen["spec"] == lease["spec"] && seen["metadata"]["uid"] == lease["metadata"]["uid"];
        let since = self.seen.take().filter(|(seen, _)| is_same(seen)).map_or_else(Instant::now, |(_, since)| since);
        (self.seen, self.missing_since) = (Some((lease.clone(), since)), None);
        Ok(Some(lease))
    }

    /// Our hold is counted from before the write, and ends well before any observer's wait does.
    async fn write(&mut self, mut lease: Value, takes_calls: bool) -> Result<(Value, Instant), ClusterError> {
        let until = Instant::now() + self.duration * 4 / 5;
        lease["spec"]["renewTime"] = json!(now());
        if takes_calls {
            lease["metadata"]["annotations"][LEADER_URL] = json!(self.url);
        }
        let written: Value = match lease["metadata"].get("resourceVersion") {
            None => self.api.create(&self.collection, &lease).await?,
            Some(_) => self.api.replace(&self.path, &lease).await?,
        };
        (self.seen, self.missing_since) = (Some((written.clone(), Instant::now())), None);
        Ok((written, until))
    }
}

fn take_annotation(lease: &mut Value, key: &str) -> Option<String> {
    let value = lease.pointer_mut("/metadata/annotations")?.as_object_mut()?.remove(key)?;
    value.as_str().map(Into::into)
}

fn now() -> String {
    format!("{:.6}", jiff::Timestamp::now())
}
