//! Standing by, leading and handing over.

mod handover;
mod lease;
mod takeover;

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use tokio::{
    runtime::{Builder, Handle},
    time::{sleep, timeout},
};
use tokio_util::sync::CancellationToken;

use self::lease::{Bequest, Election, Lease};
use super::{Api, watch::Watches};
use crate::{
    dispatch::commit::settle_due,
    gateway::{Gateway, Role, Sight, Term},
};

const POLL: Duration = Duration::from_millis(250);
const STEP: Duration = Duration::from_millis(10);
/// How long a handover waits for admitted Bindings to land. Fencing one would split its gang.
const LANDING_TIME: Duration = Duration::from_secs(3);
const SETTLE_LIMIT: Duration = Duration::from_secs(5);
/// How long a former leader still forwards calls that were routed to it.
const LINGER: Duration = Duration::from_secs(1);

pub struct Candidate {
    pub gateway: Arc<Gateway>,
    pub api: Api,
    pub watches: Watches,
}

enum Ending {
    Lost,
    /// We could still renew, but another replica may see the cluster better.
    Blind,
    Stopped(Bequest),
}

impl Candidate {
    /// Takes part in the election until `stop`, then hands over if it leads. It blocks: the Lease has
    /// a thread and connections of its own, so that no load on `workers` can cost us it.
    pub fn contend(self, url: String, stop: CancellationToken, workers: Handle) -> anyhow::Result<()> {
        Builder::new_current_thread().enable_all().build()?.block_on(async {
            let settings = self.gateway.roster().config.leader_election.clone();
            let api = self.api.connect_again(settings.lease_duration * 2 / 5).await?;
            let (mut lease, candidate) = (Lease::new(api, &settings, url)?, Arc::new(self));
            for term in 0.. {
                let Some(bequest) = stop.run_until_cancelled(candidate.stand_by(&mut lease)).await else {
                    release(&mut lease, Bequest::default()).await;
                    break;
                };
                match candidate.lead(&mut lease, term, bequest, &stop, &workers).await? {
                    Ending::Lost => tracing::warn!("the Lease is no longer ours"),
                    Ending::Blind => {
                        tracing::warn!("out of touch with the API server; giving up the Lease");
                        release(&mut lease, Bequest::default()).await;
                    }
                    Ending::Stopped(bequest) => {
                        if release(&mut lease, bequest).await {
                            timeout(LINGER, candidate.follow_successor(&mut lease)).await.ok();
                        }
                        break;
                    }
                }
            }
            Ok(())
        })
    }

    async fn stand_by(&self, lease: &mut Lease) -> Bequest {
        let (mut last_error, mut was_vacant) = (None, false);
        loop {
            // One that is still listing lets the others go first. If none does, it spares itself a second list.
            let can_see = self.gateway.sight.age(Instant::now()) < Sight::LIMIT;
            let may_take = can_see && (std::mem::take(&mut was_vacant) || self.gateway.ledger.read().is_synced());
            match lease.contend(may_take).await {
                Ok(Election::Vacant) => {
                    self.follow(None);
                    was_vacant = true;
                    sleep(POLL).await;
                }
                Ok(Election::Won(bequest)) if lease.wait_left().is_zero() => return bequest,
                Ok(Election::Won(bequest)) => {
                    self.follow(None);
                    let wait = lease.wait_left();
                    tracing::info!(
                        ?wait,
                        "took a Lease that no leader had released; waiting for any hold on it to end"
                    );
                    // The last renewal tells the others where we are.
                    if timeout(wait, self.keep_renewing(lease)).await.is_err() && lease.renew().await.unwrap_or(false) {
                        return bequest;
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
        lease: &mut Lease,
        term: Term,
        bequest: Bequest,
        stop: &CancellationToken,
        workers: &Handle,
    ) -> Result<Ending, tokio::task::JoinError> {
        tracing::info!(term, "leading");
        self.gateway.role.send_replace(Role::Leader { term, until: Some(lease.until()), is_open: false });
        let mut serving = workers.spawn(self.clone().serve(bequest, stop.clone()));
        let ending = tokio::select! {
            bequest = &mut serving => bequest.map(Ending::Stopped),
            ending = self.keep_renewing(lease) => Ok(ending),
        };
        self.follow(None);
        if !serving.is_finished() {
            // It must not open a later term.
            serving.abort();
            serving.await.ok();
        }
        if self.gateway.fault.get().is_none() {
            self.gateway.ledger.write().drop_unbound_claims();
        }
        ending
    }

    async fn serve(self: Arc<Self>, bequest: Bequest, stop: CancellationToken) -> Bequest {
        let took_over = stop.run_until_cancelled(self.take_over(bequest)).await.is_some();
        self.set_open(took_over);
        stop.cancelled().await;
        // Until a list has ended, we may not have seen our predecessor's last bind.
        let was_in_step = self.gateway.authority().is_ok();
        self.set_open(false);
        if !was_in_step {
            return Bequest::default();
        }
        Bequest { settled_at: self.settle().await, handover: handover::write(&self.gateway) }
    }

    fn follow(&self, leader: Option<Arc<str>>) {
        let standby = Role::Standby(leader);
        self.gateway.role.send_if_modified(|role| std::mem::replace(role, standby.clone()) != standby);
    }

    async fn keep_renewing(&self, lease: &mut Lease) -> Ending {
        let mut pause = lease.duration / 5;
        loop {
            sleep(pause).await;
            if self.gateway.sight.age(Instant::now()) > Sight::LIMIT + lease.duration / 2 {
                return Ending::Blind;
            }
            pause = match lease.renew().await {
                Ok(false) => return Ending::Lost,
                Ok(true) => {
                    self.gateway.role.send_modify(|role| {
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
        self.gateway.role.send_modify(|role| {
            if let Role::Leader { is_open, .. } = role {
                *is_open = open;
            }
        });
    }

    /// The version of the last bind, once every promise has been kept or fenced.
    async fn settle(&self) -> Option<u64> {
        let started = Instant::now();
        while started.elapsed() < SETTLE_LIMIT {
            settle_due(&self.gateway, started.elapsed() > LANDING_TIME);
            if self.gateway.turns.is_empty() {
                return Some(self.gateway.ledger.read().last_bind_version());
            }
            sleep(STEP).await;
        }
        None
    }

    async fn follow_successor(&self, lease: &mut Lease) {
        loop {
            self.follow(lease.leader_url().await);
            sleep(POLL / 5).await;
        }
    }
}

async fn release(lease: &mut Lease, bequest: Bequest) -> bool {
    let released = lease.release(bequest).await;
    released.inspect_err(|error| tracing::warn!(%error, "could not release the Lease; it will lapse")).is_ok()
}
