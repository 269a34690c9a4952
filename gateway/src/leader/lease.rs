//! The Lease that elects the one writer. Every write to it is conditional on its version, and
//! expiry is judged by the observer's own clock, so replicas need not agree on the time.
//!
//! A Lease that is missing or empty proves nothing: someone may have deleted or edited it under a
//! leader who does not know yet. Whoever takes such a Lease waits for that leader's tenure to run out.

use std::{
    collections::BTreeMap,
    sync::Arc,
    time::{Duration, Instant},
};

use gateway_config::LeaderElection;
use jiff::Timestamp;
use k8s_openapi::{
    api::coordination::v1::{Lease, LeaseSpec},
    apimachinery::pkg::apis::meta::v1::{MicroTime, ObjectMeta},
};

use super::successor::Handover;
use crate::{
    cluster::{ApiPath, ClusterClient, ClusterError, WriteKind},
    support::keys::{HANDOVER, LEADER_URL, SETTLED_AT},
};

const LEASES_API: &str = "/apis/coordination.k8s.io/v1";
/// A cap on the duration that a Lease may claim, since someone could edit it.
const LONGEST: Duration = Duration::from_secs(3600);

pub struct LeaseLock {
    cluster: ClusterClient,
    collection: ApiPath,
    path: ApiPath,
    name: String,
    identity: String,
    url: String,
    pub duration: Duration,
    /// The Lease as last seen, and since when it has looked so.
    seen: Option<(Lease, Instant)>,
    missing_since: Option<Instant>,
    tenure: Option<Tenure>,
}

/// Our time as the holder of one Lease object.
struct Tenure {
    lease: Lease,
    /// Until then an earlier leader may still be deciding.
    from: Instant,
    until: Instant,
}

pub enum Election {
    /// Someone else has it, and takes calls at this URL.
    Lost(Option<Arc<str>>),
    Vacant,
    Won(Handover),
}

impl LeaseLock {
    pub fn new(
        cluster: ClusterClient,
        namespace: &str,
        settings: &LeaderElection,
        url: String,
    ) -> Result<Self, ClusterError> {
        Ok(Self {
            collection: ApiPath::new(LEASES_API, &["namespaces", namespace, "leases"])?,
            path: ApiPath::new(LEASES_API, &["namespaces", namespace, "leases", &settings.name])?,
            name: settings.name.clone(),
            identity: format!("{}_{:08x}", url.trim_start_matches("http://"), rand::random::<u32>()),
            duration: settings.lease_duration,
            seen: None,
            missing_since: None,
            tenure: None,
            cluster,
            url,
        })
    }

    /// Without `may_take` it only keeps an eye on the holder.
    pub async fn contend(&mut self, may_take: bool) -> Result<Election, ClusterError> {
        let found = self.read().await?;
        let acquired = |lease: &Lease| lease.spec.as_ref()?.acquire_time.clone();
        let is_untouched_since_we_led = self.wait_left().is_zero()
            && (found.as_ref().zip(self.tenure.as_ref()))
                .is_some_and(|(lease, tenure)| self.is_ours(lease) && acquired(lease) == acquired(&tenure.lease));
        self.tenure.take_if(|_| !is_untouched_since_we_led);
        let (seen, unchanged_for) =
            self.seen.clone().map(|(lease, since)| (lease, since.elapsed())).unwrap_or_default();
        let terms = seen.spec.clone().unwrap_or_default();
        let lasts = Duration::from_secs(terms.lease_duration_seconds.unwrap_or(0).max(0) as u64);
        let lasts = lasts.min(LONGEST).max(self.duration);
        let is_others = holder(&seen).is_some_and(|holder| holder != self.identity);
        let is_taken = is_others
            && match self.missing_since {
                // Its holder puts it back at the next renewal, and then nobody has to wait.
                Some(since) => since.elapsed() < lasts * 2 / 5,
                None => unchanged_for <= lasts,
            };
        if is_taken {
            return Ok(Election::Lost(self.holder_url(&seen)));
        }
        if !may_take {
            return Ok(Election::Vacant);
        }

        let mut lease = found.unwrap_or_else(|| self.blank());
        let [settled_at, placements, _] =
            [SETTLED_AT, HANDOVER, LEADER_URL].map(|key| annotations(&mut lease).remove(key));
        let was_released = holder(&seen).is_none() && settled_at.is_some();
        let is_vacated = was_released || is_untouched_since_we_led || is_others && self.missing_since.is_none();
        lease.spec = Some(LeaseSpec {
            holder_identity: Some(self.identity.clone()),
            acquire_time: Some(MicroTime(Timestamp::now())),
            lease_transitions: Some(terms.lease_transitions.map_or(0, |transitions| transitions.saturating_add(1))),
            lease_duration_seconds: Some(self.duration.as_secs_f64().ceil() as i32),
            ..LeaseSpec::default()
        });
        match self.write(lease, is_vacated).await {
            Ok((lease, until)) => {
                let from = Instant::now() + if is_vacated { Duration::ZERO } else { lasts };
                self.tenure = Some(Tenure { lease, from, until });
                let settled_at = settled_at.and_then(|version| version.parse().ok());
                Ok(Election::Won(if was_released { Handover { settled_at, placements } } else { Handover::default() }))
            }
            Err(ClusterError::Conflict(_)) => Ok(Election::Lost(None)),
            Err(error) => Err(error),
        }
    }

    /// How long we must still have it before we may lead.
    pub fn wait_left(&self) -> Duration {
        self.tenure.as_ref().map_or(Duration::ZERO, |tenure| tenure.from.saturating_duration_since(Instant::now()))
    }

    /// When our tenure ends, unless it is renewed.
    pub fn until(&self) -> Instant {
        self.tenure.as_ref().map_or_else(Instant::now, |tenure| tenure.until)
    }

    /// False if the Lease is no longer ours. A tenure that lapsed with no taker simply resumes.
    pub async fn renew(&mut self) -> Result<bool, ClusterError> {
        let found = self.read().await?;
        let Some(Tenure { lease: ours, from, until }) = &self.tenure else { return Ok(false) };
        let (from, may_lead) = (*from, self.wait_left().is_zero());
        let (lease, deadline) = match found {
            Some(lease) if self.is_ours(&lease) => (lease, None),
            // Another replica may have made and lost one meanwhile, but it cannot lead before our tenure ends.
            None if may_lead && Instant::now() < *until => {
                tracing::warn!("the Lease has been deleted; creating it again");
                (Lease { spec: ours.spec.clone(), ..self.blank() }, Some(*until))
            }
            _ => return Ok(false),
        };
        let (lease, until) = self.write(lease, may_lead).await?;
        self.tenure =
            deadline.is_none_or(|deadline| Instant::now() < deadline).then_some(Tenure { lease, from, until });
        Ok(self.tenure.is_some())
    }

    /// Call it only once this replica has stopped deciding.
    pub async fn release(&mut self, handover: Handover) -> Result<(), ClusterError> {
        if self.tenure.is_none() {
            return Ok(());
        }
        let Some(mut lease) = self.read().await?.filter(|lease| self.is_ours(lease)) else { return Ok(()) };
        lease.spec.get_or_insert_default().holder_identity = Some(String::new());
        if self.wait_left().is_zero() {
            let settled_at = handover.settled_at.map_or("unknown".into(), |version| version.to_string());
            annotations(&mut lease).insert(SETTLED_AT.into(), settled_at);
            annotations(&mut lease).extend(handover.placements.map(|placements| (HANDOVER.into(), placements)));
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

    /// If the Lease names our own address, a predecessor on it wrote that, and forwarding there would loop.
    fn holder_url(&self, lease: &Lease) -> Option<Arc<str>> {
        let url = lease.metadata.annotations.as_ref()?.get(LEADER_URL).filter(|url| **url != self.url)?;
        holder(lease).map(|_| url.as_str().into())
    }

    /// A copy, such as one from a backup, is not the Lease that we won.
    fn is_ours(&self, lease: &Lease) -> bool {
        let is_same = self.tenure.as_ref().is_some_and(|tenure| tenure.lease.metadata.uid == lease.metadata.uid);
        is_same && holder(lease) == Some(&self.identity)
    }

    fn blank(&self) -> Lease {
        Lease { metadata: ObjectMeta { name: Some(self.name.clone()), ..ObjectMeta::default() }, spec: None }
    }

    async fn read(&mut self) -> Result<Option<Lease>, ClusterError> {
        let lease: Lease = match self.cluster.get(&self.path).await {
            Err(ClusterError::NotFound(_)) => {
                self.missing_since.get_or_insert_with(Instant::now);
                return Ok(None);
            }
            found => found?,
        };
        let is_same = |seen: &Lease| seen.spec == lease.spec && seen.metadata.uid == lease.metadata.uid;
        let since = self.seen.take().filter(|(seen, _)| is_same(seen)).map_or_else(Instant::now, |(_, since)| since);
        (self.seen, self.missing_since) = (Some((lease.clone(), since)), None);
        Ok(Some(lease))
    }

    /// Our tenure is counted from before the write, and ends well before any observer's wait does.
    async fn write(&mut self, mut lease: Lease, takes_calls: bool) -> Result<(Lease, Instant), ClusterError> {
        let until = Instant::now() + self.duration * 4 / 5;
        lease.spec.get_or_insert_default().renew_time = Some(MicroTime(Timestamp::now()));
        if takes_calls {
            annotations(&mut lease).insert(LEADER_URL.into(), self.url.clone());
        }
        let written: Lease = match lease.metadata.resource_version {
            None => self.cluster.write(WriteKind::Create, &self.collection, &lease).await?,
            Some(_) => self.cluster.write(WriteKind::Replace, &self.path, &lease).await?,
        };
        (self.seen, self.missing_since) = (Some((written.clone(), Instant::now())), None);
        Ok((written, until))
    }
}

fn holder(lease: &Lease) -> Option<&str> {
    lease.spec.as_ref()?.holder_identity.as_deref().filter(|holder| !holder.is_empty())
}

fn annotations(lease: &mut Lease) -> &mut BTreeMap<String, String> {
    lease.metadata.annotations.get_or_insert_default()
}
