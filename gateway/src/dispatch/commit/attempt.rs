//! The steps of a commit: grant the hosted devices, tell the remotes, record, bind.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use bytes::Bytes;
use extenders::{
    agents::koordlet::{DEVICE_ALLOCATED, RESERVATION_ALLOCATED, grant_annotations},
    model::Grant,
    objects::Pod,
};
use gateway_config::{Protocol, Verb};

use super::{
    Committed, Door, Outcome, cluster_denial,
    settle::abandon,
    turns::{Promise, Turn},
};
use crate::{
    annotations::NOMINATED,
    cluster::{Annotations, ClusterError, PodRef},
    dispatch::{Call, Denial, NodeRef, Outlook, Seat},
    gateway::{Gateway, Term},
};

pub const POD_CHANGED: &str = "pod_changed";

/// How long devices wait for a Binding that we can still make fail.
const FENCED_LIFETIME: Duration = Duration::from_secs(15);
/// For a Binding with no precondition: past the API server's own limit on a request.
const UNFENCED_LIFETIME: Duration = Duration::from_secs(65);
const WRITE_ATTEMPTS: usize = 3;

struct Attempt<'a> {
    gateway: &'a Gateway,
    door: &'a Door,
    term: Term,
    promise: &'a mut Promise,
    annotations: Annotations,
}

pub async fn attempt(
    gateway: &Gateway,
    turn: &mut Turn,
    mut pod: Arc<Pod>,
    node: &str,
    door: &Door,
) -> Outcome<Committed> {
    let is_dry_run = matches!(door, Door::Gate { dry_run: true, .. });
    if !is_dry_run && turn.as_ref().is_some_and(|promise| promise.node != node || promise.abandoned.is_some()) {
        if abandon(gateway, turn).await.map_err(cluster_denial)? {
            return Err(Denial::ours("pod_unbindable", Outlook::Never, "the pod is already bound"));
        }
        pod = gateway.ledger.read().pending_pod(&pod.metadata.uid).cloned().unwrap_or(pod);
    }

    let call = Call::new(gateway, door.dialect(), pod.clone(), &[], &[]);
    let remotes: Vec<Arc<Seat>> = call.panel()?.into_iter().filter(|seat| seat.is_told_at_commit()).cloned().collect();
    let (term, grant) = match grant(&call, node, is_dry_run) {
        Ok(granted) => granted,
        Err(denial) if is_dry_run => return Err(denial),
        Err(denial) => return give_up(gateway, turn, denial).await,
    };
    let annotations = allocation_annotations(grant.as_ref());
    if is_dry_run {
        return Ok(Committed { uid: pod.metadata.uid.clone(), annotations, ..Committed::default() });
    }
    if turn.is_none()
        && let Some(nominated) = pod.metadata.annotation(NOMINATED)
    {
        gateway.metrics.nomination(if nominated == node { "hit" } else { "miss" });
    }

    let promise = turn.get_or_insert_with(|| Promise {
        pod: pod.clone(),
        pod_json: Bytes::new(),
        node: node.into(),
        told: Vec::new(),
        exposed: false,
        delegated: false,
        abandoned: None,
        expires: Instant::now(),
    });
    promise.pod = pod;
    match (Attempt { gateway, door, term, promise, annotations }).finish(&remotes).await {
        Ok(committed) => Ok(committed),
        Err(denial) => give_up(gateway, turn, denial).await,
    }
}

/// Both annotations, with None for one that the pod must not carry.
pub fn allocation_annotations(grant: Option<&Grant>) -> Annotations {
    let granted = grant.map(grant_annotations).unwrap_or_default();
    let value_of = |key| granted.iter().find(|(granted, _)| *granted == key).map(|(_, value)| value.clone());
    [DEVICE_ALLOCATED, RESERVATION_ALLOCATED].map(|key| (key, value_of(key))).into()
}

pub fn committed(pod: &Pod, annotations: Annotations) -> Committed {
    let metadata = &pod.metadata;
    let on_pod = annotations.iter().map(|(key, _)| *key).filter(|key| metadata.annotation(key).is_some()).collect();
    Committed { uid: metadata.uid.clone(), version: Some(metadata.resource_version.clone()), annotations, on_pod }
}

fn grant(call: &Call, node: &str, is_dry_run: bool) -> Outcome<(Term, Option<Grant>)> {
    let mut ledger = call.gateway.ledger.write();
    let term = call.gateway.authority_over(&ledger)?;
    if ledger.facts(call.uid()).is_none() {
        return Err(Denial::ours("pod_unbindable", Outlook::Never, "the pod has been deleted"));
    }
    let granted = if is_dry_run { ledger.preview(&call.applicant, node) } else { ledger.commit(&call.applicant, node) };
    match (granted, &call.applicant.request) {
        (Err(rejection), Some(request)) => Err(Denial::hosted(&rejection, request, "")),
        (granted, _) => Ok((term, granted.unwrap_or_default())),
    }
}

/// A call that timed out may have worked, so the pod is read before anything is freed.
async fn give_up(gateway: &Gateway, turn: &mut Turn, denial: Arc<Denial>) -> Outcome<Committed> {
    let target = turn.as_ref().map(|promise| PodRef::of(&promise.pod));
    match (abandon(gateway, turn).await, target) {
        (Ok(true), Some(target)) => Ok(super::as_recorded(gateway, &target)),
        _ => Err(denial),
    }
}

impl Attempt<'_> {
    async fn finish(mut self, remotes: &[Arc<Seat>]) -> Outcome<Committed> {
        self.tell(remotes).await?;
        let binder = remotes.iter().find(|seat| seat.has(Verb::Bind));
        let is_bind_task = matches!(self.door, Door::BindTask { .. });
        let lifetime = if binder.is_some() || is_bind_task { UNFENCED_LIFETIME } else { FENCED_LIFETIME };
        self.promise.expires = Instant::now() + lifetime;

        match (binder, self.door) {
            (Some(binder), _) => {
                self.record_ahead().await?;
                self.delegate(binder).await?;
                if self.gateway.cluster.is_in_memory() {
                    self.bind().await?;
                }
            }
            (None, Door::Gate { .. }) => self.promise.exposed = true,
            (None, Door::BindTask { .. }) if !self.gateway.cluster.is_in_memory() => self.record_ahead().await?,
            (None, _) => self.bind().await?,
        }
        Ok(committed(&self.promise.pod, self.annotations))
    }

    async fn tell(&mut self, remotes: &[Arc<Seat>]) -> Outcome<()> {
        let is_told =
            |seat: &&Arc<Seat>| self.promise.told.iter().any(|told| told.config.url_prefix == seat.config.url_prefix);
        let untold: Vec<&Arc<Seat>> = remotes.iter().filter(|seat| !is_told(seat)).collect();
        if untold.is_empty() {
            return Ok(());
        }
        self.reread().await?;
        for seat in untold {
            let node = [NodeRef { name: &self.promise.node, json: None }];
            let outcome = seat.extender.reserve(&self.call(&node)).await;
            let may_hold = outcome.as_ref().err().is_none_or(|failure| failure.outlook == Outlook::Failed);
            self.promise.told.extend(may_hold.then(|| seat.clone()));
            if !(may_hold && is_optional(seat)) {
                outcome?;
            }
        }
        // Remotes annotate the pod, which would make a Binding based on our earlier copy fail.
        self.reread().await
    }

    /// Writes the allocation to the pod, for a Binding that someone else will create.
    async fn record_ahead(&mut self) -> Outcome<()> {
        if let Door::BindTask { copy, .. } = self.door {
            let is_stale = |(key, value): &(&str, Option<String>)| {
                copy.metadata.annotation(key).is_some_and(|old| Some(old) != value.as_deref())
            };
            if self.annotations.iter().any(is_stale) {
                // Giving up then removes it from the pod.
                self.promise.exposed = true;
                return Err(Denial::ours(
                    POD_CHANGED,
                    Outlook::Failed,
                    "Volcano's Binding would restore an earlier allocation",
                ));
            }
        }
        self.promise.exposed = true;
        if self.annotations.iter().all(|(key, value)| self.promise.pod.metadata.annotation(key) == value.as_deref()) {
            return Ok(());
        }
        self.write(false).await
    }

    async fn bind(&mut self) -> Outcome<()> {
        self.promise.exposed = true;
        let is_forged = |(key, value): &(&str, Option<String>)| {
            value.is_none() && self.promise.pod.metadata.annotation(key).is_some()
        };
        // A Binding can set annotations, but cannot remove one.
        if self.annotations.iter().any(is_forged) {
            self.write(false).await?;
        }
        self.write(true).await
    }

    async fn write(&mut self, as_binding: bool) -> Outcome<()> {
        let cluster = &self.gateway.cluster;
        let mut attempts_left = WRITE_ATTEMPTS;
        loop {
            attempts_left -= 1;
            let pod = self.promise.pod.clone();
            let written = match as_binding {
                true => cluster.bind(&pod, &self.promise.node, &self.annotations).await.map(|()| None),
                false => cluster.annotate(&pod, &self.annotations).await.map(Some),
            };
            match written {
                Ok(Some(pod)) => return self.adopt(pod),
                Ok(None) => return Ok(()),
                Err(ClusterError::Conflict(_)) if attempts_left > 0 => self.reread().await?,
                Err(error) => return Err(cluster_denial(error)),
            }
        }
    }

    async fn delegate(&mut self, binder: &Seat) -> Outcome<()> {
        if self.promise.delegated {
            return Ok(());
        }
        let node = [NodeRef { name: &self.promise.node, json: None }];
        let call = self.call(&node);
        let bind = async {
            self.check_term()?;
            binder.extender.bind(&call).await
        };
        match self.gateway.turns.delegate(call.uid(), node[0].name, bind).await {
            Ok(()) => {
                self.promise.delegated = true;
                Ok(())
            }
            Err(failure) if failure.outlook == Outlook::Failed && is_optional(binder) => {
                self.reread().await?;
                if matches!(self.door, Door::Bind { .. }) { self.bind().await } else { Ok(()) }
            }
            Err(failure) => Err(failure),
        }
    }

    async fn reread(&mut self) -> Outcome<()> {
        let target = PodRef::of(&self.promise.pod);
        let found = self.gateway.cluster.read_pod(&target).await.map_err(cluster_denial)?;
        if !target.is(&found.pod) || found.pod.is_bound() {
            // Giving up then finds out which, and where.
            self.promise.exposed = true;
            return Err(Denial::ours(POD_CHANGED, Outlook::Failed, "the pod was bound or replaced meanwhile"));
        }
        self.promise.pod_json = found.json;
        self.adopt(found.pod)
    }

    /// A version seen after our term ended may postdate our successor's fence, so it is never used.
    fn adopt(&mut self, pod: Arc<Pod>) -> Outcome<()> {
        self.gateway.ledger.write().refresh_pod(pod.clone());
        self.promise.pod = pod;
        self.check_term()
    }

    fn check_term(&self) -> Outcome<()> {
        let is_ours = self.gateway.term() == Some(self.term);
        if is_ours {
            Ok(())
        } else {
            Err(Denial::ours("not_ready", Outlook::Outage, "leadership changed during the commit"))
        }
    }

    fn call<'a>(&'a self, node: &'a [NodeRef<'a>]) -> Call<'a> {
        let original = match self.door {
            Door::BindTask { original, .. } | Door::Bind { original } => Some(original),
            Door::Gate { .. } => None,
        };
        let call = Call::new(self.gateway, self.door.dialect(), self.promise.pod.clone(), &self.promise.pod_json, node);
        Call { original, deadline: None, ..call }
    }
}

/// At commit, `ignorable` excuses only an extender that manages none of the pod's resources by name.
fn is_optional(seat: &Seat) -> bool {
    seat.is_ignorable() && seat.takes_every_pod()
}

impl Door {
    fn dialect(&self) -> Protocol {
        if matches!(self, Self::Bind { .. }) { Protocol::Kube } else { Protocol::Volcano }
    }
}
