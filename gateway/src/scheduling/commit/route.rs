//! The ways into a commit, and what comes out.

use std::sync::Arc;

use bytes::Bytes;
use extenders::{
    agents::{Agents, BindPlan},
    ledger::Ledger,
    objects::{Pod, Text},
};
use gateway_config::Protocol;
use jiff::Timestamp;

use crate::{
    cluster::{Annotations, ClusterError},
    scheduling::denial::{Cause, Denial, Outlook},
};

pub enum CommitRoute {
    /// Volcano creates the Binding afterwards, from its own copy of the pod.
    BindTask { original: Bytes, copy: Arc<Pod> },
    /// We create the Binding.
    Bind { original: Bytes },
    /// The API server is admitting a Binding. If we cannot tell that the call came from it, only a node that
    /// we offered to a scheduler with the credential is committed.
    Gate { dry_run: bool, is_trusted: bool },
}

/// What the pod's Binding must carry.
#[derive(Default)]
pub struct Committed {
    pub uid: Text,
    /// The pod version that the Binding must be conditional on; None when the pod is bound already.
    pub version: Option<Text>,
    /// None for a guarded key that the pod must not carry.
    pub annotations: Annotations,
    /// Which of those annotations the pod has now.
    pub on_pod: Vec<&'static str>,
}

pub(super) type Outcome<T> = Result<T, Arc<Denial>>;

impl CommitRoute {
    /// In metrics.
    pub(super) fn name(&self) -> &'static str {
        match self {
            Self::BindTask { .. } => "bindTask",
            Self::Bind { .. } => "bind",
            Self::Gate { .. } => "gate",
        }
    }

    pub(super) fn dialect(&self) -> Protocol {
        if matches!(self, Self::Bind { .. }) { Protocol::Kube } else { Protocol::Volcano }
    }

    pub(super) fn is_dry_run(&self) -> bool {
        matches!(self, Self::Gate { dry_run: true, .. })
    }
}

impl Committed {
    pub(super) fn for_pending(pod: &Pod, annotations: Annotations) -> Self {
        let metadata = &pod.metadata;
        let on_pod = annotations.iter().map(|(key, _)| *key).filter(|key| metadata.annotation(key).is_some()).collect();
        Self { uid: metadata.uid.clone(), version: Some(metadata.resource_version.clone()), annotations, on_pod }
    }

    /// For a pod that is bound already, or that a remote is binding right now.
    pub(super) fn as_recorded(ledger: &Ledger, uid: &Text) -> Self {
        let unknown = Pod::default();
        let pod = ledger.pending_pod(uid).map_or(&unknown, |pod| pod);
        let plan =
            ledger.claim_of(uid).and_then(|(node, _, grant)| ledger.bind_plan(pod, node, grant?, Timestamp::now()));
        let annotations = guarded_annotations(ledger.hosting().agents, &plan.unwrap_or_default());
        Self { uid: uid.clone(), annotations, ..Self::default() }
    }
}

/// The plan's annotations, and None for every other key that an agent would obey.
pub(super) fn guarded_annotations(agents: Agents, plan: &BindPlan) -> Annotations {
    let unset = agents.guarded_keys().filter(|key| plan.annotations.iter().all(|(set, _)| *set != key.name));
    let set = plan.annotations.iter().map(|(key, value)| (*key, Some(value.clone())));
    set.chain(unset.map(|key| (key.name, None))).collect()
}

pub(super) fn cluster_denial(error: ClusterError) -> Arc<Denial> {
    match error {
        ClusterError::NotFound(_) => Denial::ours(Cause::PodUnbindable, Outlook::Never, error),
        ClusterError::Conflict(_) => Denial::ours(Cause::PodChanged, Outlook::Failed, error),
        _ => Denial::ours(Cause::ApiServer, Outlook::Failed, error),
    }
}
