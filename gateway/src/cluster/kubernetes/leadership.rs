//! Standing by, taking over, leading and handing over.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::objects::{Custom, ObjectKind, Pod, Text};
use futures::{StreamExt, TryStreamExt, stream};
use serde::{Deserialize, de::IgnoredAny};
use serde_json::json;
use tokio::time::{sleep, timeout};
use tokio_util::sync::CancellationToken;

use super::{
    Api, ApiPath, conditional_annotations,
    lease::{Election, Lease, Victory},
    watch::Watches,
};
use crate::{
    annotations::{TOUCHED, touch_value},
    cluster::ClusterError,
    controllers::reservations,
    dispatch::commit::{fence, settle_due},
    gateway::{Gateway, Role},
};

const POLL: Duration = Duration::from_millis(250);
const STEP: Duration = Duration::from_millis(10);
/// How long a handover waits for a watch to catch up, or for admitted Bindings to land.
const PATIENCE: Duration = Duration::from_millis(500);
const SETTLE_LIMIT: Duration = Duration::from_secs(5);
/// How long a former leader still forwards calls that were routed to it.
const LINGER: Duration = Duration::from_secs(1);
const PARALLEL_FENCES: usize = 32;

struct Candidate {
    gateway: Arc<Gateway>,
    api: Api,
    watches: Watches,
}

#[derive(Deserialize)]
struct Page<T> {
    metadata: serde_json::Value,
    items: Vec<T>,
}

/// Takes part in the election until `stop`, then hands over if it leads.
pub fn contend(
    gateway: Arc<Gateway>,
    api: Api,
    watches: Watches,
    url: String,
    stop: CancellationToken,
) -> Result<impl Future<Output = ()>, ClusterError> {
    let mut lease = Lease::new(api.clone(), &gateway.roster().config.leader_election, url)?;
    let candidate = Candidate { gateway, api, watches };
    Ok(async move {
        while let Some(victory) = stop.run_until_cancelled(candidate.stand_by(&mut lease)).await {
            tracing::info!(term = victory.term, "leading");
            candidate.gateway.role.send_replace(Role::Leader {
                term: victory.term,
                until: Some(victory.until),
                is_open: false,
            });
            let serve = async {
                let took_over = stop.run_until_cancelled(candidate.take_over(victory)).await.is_some();
                candidate.set_open(took_over);
                stop.cancelled().await;
                // Until a list has ended, we may not have seen our predecessor's last bind.
                let was_in_step = candidate.gateway.authority().is_ok();
                candidate.set_open(false);
                candidate.settle().await.filter(|_| was_in_step)
            };
            let handover = tokio::select! {
                settled_at = serve => Some(settled_at),
                () = candidate.keep_renewing(&mut lease) => None,
            };
            candidate.gateway.role.send_replace(Role::Standby(None));
            candidate.gateway.ledger.write().drop_unbound_claims();
            match handover {
                Some(settled_at) => return candidate.hand_over(&mut lease, settled_at).await,
                None => tracing::warn!("another replica has taken the Lease"),
            }
        }
    })
}

impl Candidate {
    async fn stand_by(&self, lease: &mut Lease) -> Victory {
        let mut is_failing = false;
        loop {
            match lease.contend().await {
                Ok(Election::Won(victory)) => return victory,
                Ok(Election::Lost(leader)) => {
                    is_failing = false;
                    self.follow(leader);
                }
                Err(error) if !std::mem::replace(&mut is_failing, true) => {
                    tracing::warn!(%error, "cannot read or take the Lease; retrying")
                }
                Err(_) => {}
            }
            sleep(POLL).await;
        }
    }

    fn follow(&self, leader: Option<Arc<str>>) {
        let standby = Role::Standby(leader);
        self.gateway.role.send_if_modified(|role| std::mem::replace(role, standby.clone()) != standby);
    }

    /// Returns once someone else holds the Lease. A hold that lapsed with no taker simply resumes.
    async fn keep_renewing(&self, lease: &mut Lease) {
        let mut pause = lease.duration / 5;
        loop {
            sleep(pause).await;
            pause = match lease.renew().await {
                Ok(None) => return,
                Ok(renewed) => {
                    self.gateway.role.send_modify(|role| {
                        if let Role::Leader { until, .. } = role {
                            *until = renewed;
                        }
                    });
                    lease.duration / 5
                }
                Err(error) if pause != POLL => {
                    tracing::warn!(%error, "cannot renew the Lease; retrying");
                    POLL
                }
                Err(_) => POLL,
            };
        }
    }

    fn set_open(&self, open: bool) {
        self.gateway.role.send_modify(|role| {
            if let Role::Leader { is_open, .. } = role {
                *is_open = open;
            }
        });
    }

    /// Makes sure that nothing our predecessor promised can still happen, then that we know all that did.
    async fn take_over(&self, victory: Victory) {
        let has_caught_up = |version| {
            let ledger = self.gateway.ledger.read();
            ledger.is_listed(ObjectKind::Pod) && ledger.watched_pod_version() >= version
        };
        let catch_up = |version| async move {
            while !has_caught_up(version) {
                sleep(STEP).await;
            }
        };
        match victory.settled_at {
            Some(version) if timeout(PATIENCE, catch_up(version)).await.is_ok() => {}
            Some(_) => self.watches.relist(ObjectKind::Pod).await,
            None => {
                persist("fence pending pods", || self.fence_pods()).await;
                self.watches.relist(ObjectKind::Pod).await;
            }
        }
        persist("fence pending Reservations", || self.fence_reservations()).await;
        self.watches.relist(ObjectKind::Reservation).await;
    }

    async fn fence_pods(&self) -> Result<(), ClusterError> {
        let roster = self.gateway.roster();
        let mut next = Text::default();
        loop {
            let query = [("fieldSelector", "spec.nodeName="), ("limit", "500"), ("continue", &next)];
            let page: Page<Pod> = self.api.get(&ApiPath::core(&["pods"])?.with_query(&query)).await?;
            // A fence removes recorded allocations, so none may be based on a list read after our term.
            self.gateway.term().ok_or_else(|| ClusterError::Refused("the Lease has lapsed".into()))?;
            let exposed = page
                .items
                .into_iter()
                .filter(|pod| roster.is_gated(pod) && pod.spec.scheduling_gates.is_empty() && !pod.is_finished());
            let fence_one = |pod: Pod| async move { fenced(fence(&self.api, &pod).await) };
            stream::iter(exposed).map(Ok).try_for_each_concurrent(PARALLEL_FENCES, fence_one).await?;
            next = page.metadata["continue"].as_str().unwrap_or_default().into();
            if next.is_empty() {
                return Ok(());
            }
        }
    }

    async fn fence_reservations(&self) -> Result<(), ClusterError> {
        let page: Page<Custom> = match self.api.get(&ApiPath::reservations(&[])?).await {
            Err(ClusterError::NotFound(_)) => return Ok(()),
            page => page?,
        };
        let config = &self.gateway.roster().config;
        for reservation in page.items.iter().filter(|reservation| reservations::awaits_us(reservation, config)) {
            let patch = json!({"metadata": conditional_annotations(&reservation.metadata, &vec![(TOUCHED, Some(touch_value()))])});
            fenced(self.api.merge::<IgnoredAny>(&ApiPath::reservations(&[&reservation.metadata.name])?, &patch).await)?;
        }
        Ok(())
    }

    /// The version of the last bind, once every promise has been kept or fenced.
    async fn settle(&self) -> Option<u64> {
        let started = Instant::now();
        while started.elapsed() < SETTLE_LIMIT {
            let is_impatient = started.elapsed() > PATIENCE;
            settle_due(&self.gateway, is_impatient);
            if self.gateway.turns.is_empty() {
                return Some(self.gateway.ledger.read().last_bind_version());
            }
            sleep(STEP).await;
        }
        None
    }

    async fn hand_over(&self, lease: &mut Lease, settled_at: Option<u64>) {
        match lease.release(settled_at).await {
            Ok(()) => tracing::info!("released the Lease"),
            Err(error) => return tracing::warn!(%error, "could not release the Lease; it will lapse"),
        }
        let forward = async {
            loop {
                self.follow(lease.leader_url().await);
                sleep(POLL / 5).await;
            }
        };
        timeout(LINGER, forward).await.ok();
    }
}

/// Any change since we listed the object is as good a fence as ours.
fn fenced<T>(write: Result<T, ClusterError>) -> Result<(), ClusterError> {
    match write {
        Ok(_) | Err(ClusterError::Conflict(_) | ClusterError::NotFound(_)) => Ok(()),
        Err(error) => Err(error),
    }
}

async fn persist<F: Future<Output = Result<(), ClusterError>>>(what: &str, attempt: impl Fn() -> F) {
    while let Err(error) = attempt().await {
        tracing::warn!(%error, "could not {what}; retrying");
        sleep(POLL * 4).await;
    }
}
