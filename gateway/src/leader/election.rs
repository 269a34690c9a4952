//! Standing by, leading and handing over.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use gateway_config::LeaderElection;
use tokio::{
    runtime::{Builder, Handle},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use super::{
    leadership::{Leadership, Role, Term},
    lease::{Election, LeaseLock},
    successor::{Handover, InFlight},
    takeover::Takeover,
};
use crate::{
    cluster::{Api, ClusterClient, Freshness, SharedLedger, Watches},
    support::fault::Fault,
};

const POLL: Duration = Duration::from_millis(250);
const STEP: Duration = Duration::from_millis(10);
/// How long a handover waits for admitted Bindings to land. Fencing one would split its gang.
const LANDING_TIME: Duration = Duration::from_secs(3);
const SETTLE_LIMIT: Duration = Duration::from_secs(5);
/// How long a former leader still forwards calls that were routed to it.
const LINGER: Duration = Duration::from_secs(1);

pub struct Contender {
    pub settings: LeaderElection,
    pub leadership: Leadership,
    pub ledger: SharedLedger,
    pub api: Api,
    pub watches: Watches,
    pub in_flight: Arc<dyn InFlight>,
    pub fault: Fault,
}

enum Ending {
    Lost,
    /// We could still renew, but another replica may see the cluster better.
    OutOfTouch,
    Stopped(Handover),
}

impl Contender {
    /// Takes part in the election until `stop`, then hands over if it leads. It blocks: the Lease has
    /// a thread and connections of its own, so that no load on `workers` can cost us it.
    pub fn contend(self, url: String, stop: CancellationToken, workers: Handle) -> anyhow::Result<()> {
        Builder::new_current_thread().enable_all().build()?.block_on(async {
            let settings = &self.settings;
            let api = self.api.connect_again(settings.lease_duration * 2 / 5).await?;
            let namespace = settings.namespace.as_deref().unwrap_or(self.api.default_namespace());
            let mut lease = LeaseLock::new(ClusterClient::new(Arc::new(api)), namespace, settings, url)?;
            let contender = Arc::new(self);
            for term in 0.. {
                let Some(handover) = stop.run_until_cancelled(contender.stand_by(&mut lease)).await else {
                    release(&mut lease, Handover::default()).await;
                    break;
                };
                match contender.lead(&mut lease, term, handover, &stop, &workers).await? {
                    Ending::Lost => tracing::warn!("the Lease is no longer ours"),
                    Ending::OutOfTouch => {
                        tracing::warn!("out of touch with the API server; giving up the Lease");
                        release(&mut lease, Handover::default()).await;
                    }
                    Ending::Stopped(handover) => {
                        if release(&mut lease, handover).await {
                            timeout(LINGER, contender.follow_successor(&mut lease)).await.ok();
                        }
                        break;
                    }
                }
            }
            Ok(())
        })
    }

    async fn stand_by(&self, lease: &mut LeaseLock) -> Handover {
        let (mut last_error, mut was_vacant) = (None, false);
        loop {
            // A replica that is still listing lets the others take the Lease first. If none has after one look, it takes
            // the Lease now, since a takeover lists the pods again anyway.
            let is_in_touch = self.ledger.freshness().age() < Freshness::LIMIT;
            let may_take = is_in_touch && (std::mem::take(&mut was_vacant) || self.ledger.read().is_synced());
            match lease.contend(may_take).await {
                Ok(Election::Vacant) => {
                    self.follow(None);
                    was_vacant = true;
                    sleep(POLL).await;
                }
                Ok(Election::Won(handover)) if lease.wait_left().is_zero() => return handover,
                Ok(Election::Won(handover)) => {
                    self.follow(None);
                    let wait = lease.wait_left();
                    tracing::info!(
                        ?wait,
                        "took a Lease that no leader had released; waiting for any hold on it to end"
                    );
                    // The last renewal tells the others where we are.
                    if timeout(wait, self.keep_renewing(lease)).await.is_err() && lease.renew().await.unwrap_or(false) {
                        return handover;
                    }
                }
                Ok(Election::Lost(leader)) => {
                    last_error = None;
                    self.follow(leader);
                }
                Err(error) => {
                    if last_error.replace(error.to_string()) != last_error {
                        tracing::warn!(%error, "cannot read or take the Lease; retrying");
                    }
                }
            }
            sleep(POLL).await;
        }
    }

    async fn lead(
        self: &Arc<Self>,
        lease: &mut LeaseLock,
        term: Term,
        handover: Handover,
        stop: &CancellationToken,
        workers: &Handle,
    ) -> Result<Ending, tokio::task::JoinError> {
        tracing::info!(term, "leading");
        self.leadership.role.send_replace(Role::Leader { term, until: Some(lease.until()), is_open: false });
        let mut serving = workers.spawn(self.clone().serve(handover, stop.clone()));
        let ending = tokio::select! {
            handover = &mut serving => handover.map(Ending::Stopped),
            ending = self.keep_renewing(lease) => Ok(ending),
        };
        self.follow(None);
        if !serving.is_finished() {
            // It must not open a later term.
            serving.abort();
            serving.await.ok();
        }
        if self.fault.get().is_none() {
            self.in_flight.stand_down();
        }
        ending
    }

    async fn serve(self: Arc<Self>, handover: Handover, stop: CancellationToken) -> Handover {
        let Self { leadership, ledger, api, watches, in_flight, .. } = &*self;
        let takeover = Takeover { leadership, ledger, api, watches, in_flight: &**in_flight };
        let took_over = stop.run_until_cancelled(takeover.run(handover)).await.is_some();
        self.set_open(took_over);
        stop.cancelled().await;
        // Until a list has ended, we may not have seen our predecessor's last bind.
        let was_in_step = self.leadership.may_write().is_ok();
        self.set_open(false);
        if !was_in_step {
            return Handover::default();
        }
        Handover { settled_at: self.settle().await, placements: self.in_flight.placements() }
    }

    fn follow(&self, leader: Option<Arc<str>>) {
        let standby = Role::Standby(leader);
        self.leadership.role.send_if_modified(|role| std::mem::replace(role, standby.clone()) != standby);
    }

    async fn keep_renewing(&self, lease: &mut LeaseLock) -> Ending {
        let mut pause = lease.duration / 5;
        loop {
            sleep(pause).await;
            if self.ledger.freshness().age() > Freshness::LIMIT + lease.duration / 2 {
                return Ending::OutOfTouch;
            }
            pause = match lease.renew().await {
                Ok(false) => return Ending::Lost,
                Ok(true) => {
                    self.leadership.role.send_modify(|role| {
                        if let Role::Leader { until, .. } = role {
                            *until = Some(lease.until());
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
        self.leadership.role.send_modify(|role| {
            if let Role::Leader { is_open, .. } = role {
                *is_open = open;
            }
        });
    }

    /// The version of the last bind, once every open commit has landed or been fenced.
    async fn settle(&self) -> Option<u64> {
        let started = Instant::now();
        while started.elapsed() < SETTLE_LIMIT {
            if self.in_flight.clone().settle(started.elapsed() > LANDING_TIME) {
                return Some(self.ledger.read().last_bind_version());
            }
            sleep(STEP).await;
        }
        None
    }

    async fn follow_successor(&self, lease: &mut LeaseLock) {
        loop {
            self.follow(lease.leader_url().await);
            sleep(POLL / 5).await;
        }
    }
}

async fn release(lease: &mut LeaseLock, handover: Handover) -> bool {
    let released = lease.release(handover).await;
    released.inspect_err(|error| tracing::warn!(%error, "could not release the Lease; it will lapse")).is_ok()
}
