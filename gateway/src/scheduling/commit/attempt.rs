//! The steps of a commit: grant the hosted devices, tell the remotes, lock the node, record, bind.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    agents::BindPlan,
    objects::{NOMINATED, Pod},
};
use gateway_config::Verb;

use super::{
    route::{CommitRoute, Committed, Outcome, cluster_denial, guarded_annotations},
    settle::abandon,
};
use crate::{
    cluster::{Annotations, ClusterError, PodRef},
    leader::Term,
    scheduling::{
        call::Call,
        context::Scheduling,
        denial::{Cause, Denial, Outlook},
        extenders::RemoteExtender,
        open_commit::{OpenCommit, Progress},
        pod_locks::PodLock,
        question::{NodeRef, Question},
    },
};

/// How long devices wait for a Binding that we can still make fail.
const FENCED_LIFETIME: Duration = Duration::from_secs(15);
/// For a Binding with no precondition: past the API server's own limit on a request.
const UNFENCED_LIFETIME: Duration = Duration::from_secs(65);
const WRITE_ATTEMPTS: usize = 3;

struct Attempt<'a> {
    scheduling: &'a Scheduling,
    route: &'a CommitRoute,
    term: Term,
    open: &'a mut OpenCommit,
    plan: BindPlan,
    annotations: Annotations,
}

#[derive(Clone, Copy)]
enum PodWrite {
    Labels,
    Annotations,
    Binding,
}

pub(super) async fn attempt(
    scheduling: &Scheduling,
    lock: &mut PodLock,
    mut pod: Arc<Pod>,
    node: &str,
    route: &CommitRoute,
) -> Outcome<Committed> {
    if !route.is_dry_run() && lock.as_ref().is_some_and(|open| open.node != node || open.is_abandoned()) {
        if abandon(scheduling, lock).await.map_err(cluster_denial)? {
            return Err(Denial::ours(Cause::PodUnbindable, Outlook::Never, "the pod is already bound"));
        }
        pod = scheduling.ledger.read().pending_pod(&pod.metadata.uid).cloned().unwrap_or(pod);
    }

    let call = Call::new(scheduling, route.dialect(), pod.clone(), &[], &[]);
    let mut remotes = call.involved()?.remotes;
    remotes.retain(|remote| remote.config.is_told_at_commit());
    let (term, plan) = match scheduling.claims.commit(&call.applicant, node, route.is_dry_run()) {
        Ok(granted) => granted,
        Err(denial) if route.is_dry_run() => return Err(denial),
        Err(denial) => return give_up(scheduling, lock, denial).await,
    };
    let annotations = guarded_annotations(call.extenders.hosting.agents, &plan);
    if route.is_dry_run() {
        return Ok(Committed { uid: pod.metadata.uid.clone(), annotations, ..Committed::default() });
    }
    if let Some(nominated) = pod.metadata.annotation(NOMINATED).filter(|_| lock.is_none()) {
        scheduling.metrics.nomination(if nominated == node { "hit" } else { "miss" });
    }

    let open = lock.get_or_insert_with(|| OpenCommit::new(pod.clone(), node));
    open.pod = pod;
    match (Attempt { scheduling, route, term, open, plan, annotations }).finish(&remotes).await {
        Ok(committed) => Ok(committed),
        Err(denial) => give_up(scheduling, lock, denial).await,
    }
}

/// A call that timed out may have worked, so the pod is read before anything is freed.
async fn give_up(scheduling: &Scheduling, lock: &mut PodLock, denial: Arc<Denial>) -> Outcome<Committed> {
    let uid = lock.as_ref().map(|open| open.pod.metadata.uid.clone());
    match (abandon(scheduling, lock).await, uid) {
        (Ok(true), Some(uid)) => Ok(Committed::as_recorded(&scheduling.ledger.read(), &uid)),
        _ => Err(denial),
    }
}

impl Attempt<'_> {
    async fn finish(mut self, remotes: &[&Arc<RemoteExtender>]) -> Outcome<Committed> {
        self.tell(remotes).await?;
        self.lock_node().await?;
        // Before Kubernetes 1.35 a Binding's labels are dropped.
        if self.plan.labels.iter().any(|(key, value)| self.open.pod.metadata.label(key) != Some(value)) {
            self.write(PodWrite::Labels).await?;
        }
        let binder = remotes.iter().find(|remote| remote.config.has_verb(Verb::Bind));
        let is_unconditional = binder.is_some() || matches!(self.route, CommitRoute::BindTask { .. });
        self.open.expires = Instant::now() + if is_unconditional { UNFENCED_LIFETIME } else { FENCED_LIFETIME };

        match (binder, self.route) {
            (Some(binder), _) => {
                self.record_ahead().await?;
                self.delegate(binder).await?;
            }
            (None, CommitRoute::Gate { .. }) => self.open.mark_sent(),
            (None, CommitRoute::BindTask { .. }) => self.record_ahead().await?,
            (None, CommitRoute::Bind { .. }) => self.bind().await?,
        }
        Ok(Committed::for_pending(&self.open.pod, self.annotations))
    }

    async fn tell(&mut self, remotes: &[&Arc<RemoteExtender>]) -> Outcome<()> {
        let mut untold = remotes.to_vec();
        untold.retain(|remote| self.open.told.iter().all(|told| told.config.url_prefix != remote.config.url_prefix));
        if untold.is_empty() {
            return Ok(());
        }
        self.reread().await?;
        for remote in untold {
            let node = [NodeRef { name: &self.open.node, json: None }];
            let outcome = remote.client.reserve(&self.question(&node)).await;
            let may_have_reserved = outcome.as_ref().err().is_none_or(|failure| failure.outlook == Outlook::Failed);
            self.open.told.extend(may_have_reserved.then(|| remote.clone()));
            if !(may_have_reserved && is_optional(remote)) {
                outcome?;
            }
        }
        // Remotes annotate the pod, which would make a Binding based on our earlier copy fail.
        self.reread().await
    }

    async fn lock_node(&mut self) -> Outcome<()> {
        let Some(wanted) = &self.plan.node_lock else { return Ok(()) };
        // A repeat keeps the first value, which may hold a time.
        let lock = self.open.node_lock.get_or_insert_with(|| wanted.clone());
        match self.scheduling.cluster.lock_node(&self.open.node, lock).await {
            Ok(true) => Ok(()),
            Ok(false) => {
                Err(Denial::ours(Cause::NodeLocked, Outlook::Failed, "the node's agent is still serving another pod"))
            }
            Err(error) => Err(Denial::ours(Cause::ApiServer, Outlook::Failed, error)),
        }
    }

    /// Writes the allocation to the pod, for a Binding that someone else will create.
    async fn record_ahead(&mut self) -> Outcome<()> {
        // Even if we refuse below: abandoning a sent commit is what removes the earlier allocation from the pod.
        self.open.mark_sent();
        if let CommitRoute::BindTask { copy, .. } = self.route {
            let is_stale = |(key, value): &(&str, Option<String>)| {
                copy.metadata.annotation(key).is_some_and(|old| Some(old) != value.as_deref())
            };
            if self.annotations.iter().any(is_stale) {
                let why = "Volcano's Binding would restore an earlier allocation";
                return Err(Denial::ours(Cause::PodChanged, Outlook::Failed, why));
            }
        }
        if self.annotations.iter().all(|(key, value)| self.open.pod.metadata.annotation(key) == value.as_deref()) {
            return Ok(());
        }
        self.write(PodWrite::Annotations).await
    }

    async fn bind(&mut self) -> Outcome<()> {
        self.open.mark_sent();
        let is_forged =
            |(key, value): &(&str, Option<String>)| value.is_none() && self.open.pod.metadata.annotation(key).is_some();
        // A Binding can set annotations, but cannot remove one.
        if self.annotations.iter().any(is_forged) {
            self.write(PodWrite::Annotations).await?;
        }
        self.write(PodWrite::Binding).await
    }

    async fn write(&mut self, what: PodWrite) -> Outcome<()> {
        let cluster = &self.scheduling.cluster;
        let mut attempts_left = WRITE_ATTEMPTS;
        loop {
            attempts_left -= 1;
            let pod = self.open.pod.clone();
            let written = match what {
                PodWrite::Labels => cluster.label(&pod, &self.plan.labels).await.map(Some),
                PodWrite::Annotations => cluster.annotate(&pod, &self.annotations).await.map(Some),
                PodWrite::Binding => cluster.bind(&pod, &self.open.node, &self.annotations).await.map(|()| None),
            };
            match written {
                Ok(Some(pod)) => return self.adopt(pod),
                Ok(None) => return Ok(()),
                Err(ClusterError::Conflict(_)) if attempts_left > 0 => self.reread().await?,
                Err(error) => return Err(cluster_denial(error)),
            }
        }
    }

    async fn delegate(&mut self, binder: &RemoteExtender) -> Outcome<()> {
        if self.open.progress == Progress::BoundByRemote {
            return Ok(());
        }
        let node = [NodeRef { name: &self.open.node, json: None }];
        let question = self.question(&node);
        let bind = async {
            self.check_term()?;
            binder.client.bind(&question).await
        };
        match self.scheduling.locks.delegate(question.uid(), node[0].name, bind).await {
            Ok(()) => {
                self.open.progress = Progress::BoundByRemote;
                Ok(())
            }
            Err(failure) if failure.outlook == Outlook::Failed && is_optional(binder) => {
                self.reread().await?;
                if matches!(self.route, CommitRoute::Bind { .. }) { self.bind().await } else { Ok(()) }
            }
            Err(failure) => Err(failure),
        }
    }

    async fn reread(&mut self) -> Outcome<()> {
        let target = PodRef::of(&self.open.pod);
        let found = self.scheduling.cluster.read_pod(&target).await.map_err(cluster_denial)?;
        if !target.is(&found.pod) || found.pod.is_bound() {
            // Abandoning a sent commit reads the pod, and so finds out whether it was bound to our node.
            self.open.mark_sent();
            return Err(Denial::ours(Cause::PodChanged, Outlook::Failed, "the pod was bound or replaced meanwhile"));
        }
        self.open.pod_json = found.json;
        self.adopt(found.pod)
    }

    /// A version seen after our term ended may postdate our successor's fence, so it is never used.
    fn adopt(&mut self, pod: Arc<Pod>) -> Outcome<()> {
        self.scheduling.ledger.refresh_pod(pod.clone());
        self.open.pod = pod;
        self.check_term()
    }

    fn check_term(&self) -> Outcome<()> {
        if self.scheduling.leadership.term() == Some(self.term) {
            return Ok(());
        }
        Err(Denial::ours(Cause::NotReady, Outlook::Outage, "leadership changed during the commit"))
    }

    fn question<'a>(&'a self, node: &'a [NodeRef<'a>]) -> Question<'a> {
        let original = match self.route {
            CommitRoute::BindTask { original, .. } | CommitRoute::Bind { original } => Some(original),
            CommitRoute::Gate { .. } => None,
        };
        let call = Call::new(self.scheduling, self.route.dialect(), self.open.pod.clone(), &self.open.pod_json, node);
        Question { original, deadline: None, ..call.question }
    }
}

/// At commit, `ignorable` excuses only an extender that manages none of the pod's resources by name.
fn is_optional(remote: &RemoteExtender) -> bool {
    remote.config.is_ignorable() && remote.config.takes_every_pod()
}
