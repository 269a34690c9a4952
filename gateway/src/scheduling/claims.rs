//! Every change of a claim. Each takes the ledger's lock for one node, and checks there what was decided elsewhere.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    agents::{BindPlan, Requests},
    ledger::{Applicant, ChosenNode, Nominee, Purpose, Rejection, SessionTask, Snapshot, Stage},
    model::Grant,
    objects::{NOMINATED, Pod, Text},
};
use jiff::Timestamp;

use super::denial::{Cause, Denial, Outlook};
use crate::{
    cluster::ClaimAccess,
    leader::{Leadership, NotReady, Term},
};

/// Ends a tentative claim or a mark of eviction whose callback was lost. Any predicate on the node does so sooner.
const TENTATIVE_LIFETIME: Duration = Duration::from_secs(30);
/// For a pod whose Binding must wait until its volume has been made.
const PROVISIONING_LIFETIME: Duration = Duration::from_secs(300);
/// The plan behind a nomination. It is renewed for as long as the nomination stands.
pub const PLAN_LIFETIME: Duration = Duration::from_secs(30);
/// Long enough for kube-scheduler's bind to follow its prioritize.
const GUESS_LIFETIME: Duration = Duration::from_secs(5);

pub struct Claims {
    ledger: ClaimAccess,
    leadership: Leadership,
}

/// Why a Reservation cannot have devices on a node.
#[derive(Debug, thiserror::Error)]
pub enum ReserveError {
    #[error(transparent)]
    NotReady(#[from] NotReady),
    #[error("there is no node {0}")]
    NoNode(Text),
    #[error("{0} has no Device object")]
    NoDevices(Text),
    #[error("{0} has changed")]
    NodeChanged(Text),
    #[error("{0}: {1}")]
    Rejected(Text, String),
}

/// The node that we nominated, unless the scheduler has since written its own.
pub fn our_nomination(pod: &Pod) -> Option<&str> {
    pod.metadata.annotation(NOMINATED).filter(|node| *node == pod.status.nominated_node_name)
}

impl Claims {
    pub(super) fn new(ledger: ClaimAccess, leadership: Leadership) -> Self {
        Self { ledger, leadership }
    }

    /// Plans the pod on a node that the snapshot chose, if it still fits. Either way the snapshot learns of that node.
    pub fn plan(&self, applicant: &Applicant, node: &ChosenNode, snapshot: &mut Snapshot) -> bool {
        let mut ledger = self.ledger.edit();
        let is_planned = ledger.still_accepts(applicant, &node.name, Purpose::Nomination)
            && ledger.plan_on(applicant, &node.name, Instant::now() + PLAN_LIFETIME).is_ok();
        ledger.refresh_snapshot(snapshot, node);
        is_planned
    }

    /// Renews the plan behind a nomination, or makes it for one that an earlier leader wrote. False if it no longer fits.
    pub fn renew_plan(&self, nominee: &Nominee, node: &str) -> bool {
        let mut ledger = self.ledger.edit();
        ledger.may_nominate(nominee, node)
            && ledger.plan_on(&nominee.applicant, node, Instant::now() + PLAN_LIFETIME).is_ok()
    }

    pub fn drop_plan(&self, uid: &str) {
        self.ledger.edit().drop_soft_at(uid, Stage::Planned);
    }

    /// Expects kube-scheduler to bind the pod there.
    pub(super) fn guess(&self, applicant: &Applicant, node: &str) -> bool {
        self.ledger.edit().plan_on(applicant, node, Instant::now() + GUESS_LIFETIME).is_ok()
    }

    /// Counts a placement that Volcano's session has made.
    pub(super) fn assume(&self, applicant: &Applicant, node: &str, task: SessionTask) -> Result<(), Rejection> {
        let mut ledger = self.ledger.edit();
        let is_slow = task == SessionTask::Placed && ledger.awaits_volume(&applicant.pod);
        ledger.assume(
            applicant,
            node,
            task,
            Instant::now() + if is_slow { PROVISIONING_LIFETIME } else { TENTATIVE_LIFETIME },
        )
    }

    pub(super) fn drop_tentative(&self, uid: &str) {
        self.ledger.edit().drop_soft_at(uid, Stage::Tentative);
    }

    /// Volcano's session has taken the pod off the node: as a victim, or by discarding its placement.
    pub(super) fn take_off(&self, applicant: &Applicant, node: &str, is_evicting: bool) {
        let (uid, mut ledger) = (&applicant.facts.uid, self.ledger.edit());
        ledger.set_evicting(uid, is_evicting.then(|| Instant::now() + TENTATIVE_LIFETIME));
        ledger.drop_soft_at(uid, Stage::Tentative);
        // Volcano will try the nominated node again, so no other plan should take its place meanwhile.
        if ledger.pending_pod(uid).is_some_and(|pod| our_nomination(pod) == Some(node)) {
            ledger.plan_on(applicant, node, Instant::now() + PLAN_LIFETIME).ok();
        }
    }

    pub(super) fn align_with_session(
        &self,
        node: &str,
        tasks: &[(&str, SessionTask)],
        applicant_at: impl Fn(usize) -> Option<Applicant>,
    ) {
        self.ledger.edit().align_with_session(node, tasks, Instant::now() + TENTATIVE_LIFETIME, applicant_at);
    }

    /// Takes over a tentative claim from the last leader.
    pub(super) fn inherit(&self, uid: &str, node: &str, grant: Grant, until: Instant) {
        self.ledger.edit().inherit(uid, node, grant, until);
    }

    /// Grants the devices until the Binding is seen or `release` is called. A dry run claims nothing.
    pub(super) fn commit(
        &self,
        applicant: &Applicant,
        node: &str,
        is_dry_run: bool,
    ) -> Result<(Term, BindPlan), Arc<Denial>> {
        let mut ledger = self.ledger.edit();
        let term = self.leadership.may_write_from(&ledger).map_err(Denial::not_ready)?;
        if ledger.facts(&applicant.facts.uid).is_none() {
            return Err(Denial::ours(Cause::PodUnbindable, Outlook::Never, "the pod has been deleted"));
        }
        let granted = if is_dry_run { ledger.preview(applicant, node) } else { ledger.commit(applicant, node) };
        let grant = match (granted, &applicant.request) {
            (Err(rejection), Some(request)) => return Err(Denial::hosted(&rejection, request, "")),
            (granted, _) => granted.unwrap_or_default(),
        };
        let plan = grant.and_then(|grant| ledger.bind_plan(&applicant.pod, node, &grant, Timestamp::now()));
        Ok((term, plan.unwrap_or_default()))
    }

    /// Grants a Reservation its devices until its own status has them, or `release` is called.
    pub fn reserve(&self, applicant: &Applicant, request: &Requests, node: &str) -> Result<Grant, ReserveError> {
        let mut ledger = self.ledger.edit();
        self.leadership.may_write_from(&ledger)?;
        ledger.node(node).ok_or_else(|| ReserveError::NoNode(node.into()))?;
        if !applicant.pod.is_bound() && !ledger.still_accepts(applicant, node, Purpose::Placement) {
            return Err(ReserveError::NodeChanged(node.into()));
        }
        // Unlike a pod's commit, this can wait, so it gives way to tentative placements.
        let fits = ledger.check(applicant, [node]).collect::<Result<(), _>>();
        let granted = fits.and_then(|()| ledger.commit(applicant, node));
        let granted = granted.map_err(|rejection| ReserveError::Rejected(node.into(), rejection.describe(request)))?;
        granted.ok_or_else(|| ReserveError::NoDevices(node.into()))
    }

    /// Call it only once no write for the claim can land.
    pub fn release(&self, uid: &str) {
        self.ledger.edit().release(uid);
    }

    /// Frees the devices of a Reservation that has ended, when its status cannot be made to say so.
    pub fn end_reservation(&self, name: &str) {
        self.ledger.edit().end_reservation(name);
    }

    pub(super) fn expire(&self) {
        self.ledger.edit().expire_soft(Instant::now());
    }

    pub(super) fn drop_unbound(&self) {
        self.ledger.edit().drop_unbound_claims();
    }
}
