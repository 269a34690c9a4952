//! The configured extenders, and which of them a pod or job concerns.

use std::{sync::Arc, time::Duration};

use extenders::{
    ledger::Hosting,
    objects::{Pod, PodFacts},
};
use gateway_config::{Backend, Config, Protocol, Verb};
use tokio::time::Instant;

use super::{Call, Denial, Extender, Outlook, hosted::HostedDevices};
use crate::{
    remote::{self, ClientError},
    telemetry::Metrics,
};

/// Under kube-scheduler's default timeout of 5 s, it bounds a fan-out of one call per node.
const KUBE_ANSWER_WITHIN: Duration = Duration::from_millis(4500);

pub struct Roster {
    pub config: Config,
    pub hosting: Arc<Hosting>,
    pub seats: Vec<Arc<Seat>>,
}

pub struct Seat {
    pub config: gateway_config::Extender,
    pub extender: Box<dyn Extender>,
}

impl Roster {
    pub fn new(config: Config, metrics: &Arc<Metrics>) -> Result<Self, ClientError> {
        let seat = |entry: &gateway_config::Extender| {
            let extender = match &entry.backend {
                Backend::Hosted { .. } => Box::new(HostedDevices),
                Backend::Remote(remote) => remote::connect(entry, remote, config.max_body_size, metrics.clone())?,
            };
            Ok(Arc::new(Seat { config: entry.clone(), extender }))
        };
        let seats = config.extenders.iter().map(seat).collect::<Result<_, _>>()?;
        Ok(Self { hosting: Arc::new(config.hosting()), config, seats })
    }

    pub fn deadline_for(&self, caller: Protocol) -> Option<Instant> {
        let slowest = || self.seats.iter().filter_map(|seat| seat.remote()).map(|remote| remote.http_timeout).max();
        let patience = match caller {
            Protocol::Volcano => self.config.volcano.answer_within,
            Protocol::Kube => slowest()?.max(KUBE_ANSWER_WITHIN),
        };
        Some(Instant::now() + patience)
    }

    /// The extended resources that send a pod through the Binding gate.
    pub fn gated_resources(&self) -> Vec<&str> {
        self.config.managed_resources().into_iter().filter(|name| name.contains('/')).collect()
    }

    pub fn is_gated(&self, pod: &Pod) -> bool {
        pod.asks_for(|name| name.contains('/') && self.seats.iter().any(|seat| seat.manages(name)))
    }
}

impl Seat {
    pub fn name(&self) -> &str {
        &self.config.name
    }

    pub fn remote(&self) -> Option<&gateway_config::Remote> {
        match &self.config.backend {
            Backend::Remote(remote) => Some(remote),
            Backend::Hosted { .. } => None,
        }
    }

    pub fn is_hosted(&self) -> bool {
        self.remote().is_none()
    }

    pub fn has(&self, verb: Verb) -> bool {
        self.remote().is_some_and(|remote| remote.verb(verb).is_some())
    }

    /// Its filter picks a node and takes devices there.
    pub fn filter_reserves(&self) -> bool {
        self.has(Verb::Filter) && self.remote().is_some_and(|remote| remote.filter_reserves)
    }

    pub fn is_told_at_commit(&self) -> bool {
        self.has(Verb::BindTask) || self.has(Verb::Bind) || self.filter_reserves()
    }

    /// Hosted devices are never skipped: the pod would run with no allocation.
    pub fn is_ignorable(&self) -> bool {
        self.config.ignorable && !self.is_hosted()
    }

    pub fn takes_every_pod(&self) -> bool {
        self.config.managed_resources.is_empty()
    }

    pub fn manages(&self, resource: &str) -> bool {
        self.config.managed_resources.iter().any(|managed| managed == resource)
    }

    pub fn wants(&self, pod: &Pod) -> bool {
        self.takes_every_pod() || pod.asks_for(|name| self.manages(name))
    }

    pub fn wants_member(&self, member: &PodFacts) -> bool {
        self.takes_every_pod() || self.config.managed_resources.iter().any(|name| member.amount(name) > 0)
    }

    /// Ok(false) skips it for this job.
    pub fn serves_job(&self, min_member: usize, members: &[Arc<PodFacts>]) -> Result<bool, Arc<Denial>> {
        let is_multi_machine =
            || min_member > 1 && members.iter().filter(|member| self.wants_member(member)).nth(1).is_some();
        if self.config.support_multi_machine || !is_multi_machine() {
            return Ok(true);
        }
        let why = "several pods of this gang request its resources, and it does not set supportMultiMachine";
        if self.is_ignorable() {
            Ok(false)
        } else {
            Err(Denial::new(self.name(), "multi_machine", Outlook::Never, why))
        }
    }
}

impl Call<'_> {
    /// The extenders to ask, in config order, or why the pod fits no node at all. The hosted ones
    /// decide together, so the first stands for both.
    pub fn panel(&self) -> Result<Vec<&Arc<Seat>>, Arc<Denial>> {
        if let Some(error) = &self.invalid {
            return Err(Denial::new(error.kind().extender(), "invalid_request", Outlook::Never, error));
        }
        if let Some(flaw) = self.applicant.pod.flaw.as_ref().filter(|_| self.roster.is_gated(&self.applicant.pod)) {
            return Err(Denial::ours("invalid_request", Outlook::Never, flaw));
        }
        let mut panel: Vec<&Arc<Seat>> = Vec::new();
        for seat in self.roster.seats.iter().filter(|seat| seat.wants(&self.applicant.pod)) {
            let is_spoken_for = seat.is_hosted() && panel.iter().any(|seated| seated.is_hosted());
            if self.serves_group(seat)? && !is_spoken_for {
                panel.push(seat);
            }
        }
        let mut binders = panel.iter().filter(|seat| seat.has(Verb::Bind));
        if let (Some(first), Some(second)) = (binders.next(), binders.next()) {
            let why = format_args!(
                "the pod needs both {} and {}, and only one can create its Binding",
                first.name(),
                second.name()
            );
            return Err(Denial::ours("two_binders", Outlook::Never, why));
        }
        Ok(panel)
    }

    fn serves_group(&self, seat: &Seat) -> Result<bool, Arc<Denial>> {
        if seat.config.support_multi_machine {
            return Ok(true);
        }
        let ledger = self.gateway.ledger.read();
        ledger
            .group_of(&self.applicant.facts)
            .map_or(Ok(true), |group| seat.serves_job(group.min_member, &group.members))
    }
}
