//! Plans: our own guesses at where pods will go.

use std::time::Instant;

use super::{
    applicant::Applicant,
    claim::{Claim, Stage},
    node_rules::Purpose,
    rejection::Rejection,
    rules::{Lessons, NetworkTopology, Nominee, Standings},
    search::Search,
    snapshot::{ChosenNode, Snapshot},
    state::Ledger,
};
use crate::objects::{Pod, Text};

/// The queue of a pod whose PodGroup Volcano's controller has still to create.
const QUEUE_NAME: &str = "scheduling.volcano.sh/queue-name";

impl Ledger {
    pub fn snapshot(&self) -> Snapshot {
        Snapshot {
            books: self.books.clone(),
            openings: self.openings,
            opened_at: self.opened_at.clone(),
            hosting: self.hosting.clone(),
            prices: self.packer.prices.clone(),
            largest: self.largest,
        }
    }

    /// Brings one node of a snapshot up to date, as after a claim on it.
    pub fn refresh_snapshot(&self, snapshot: &mut Snapshot, node: &ChosenNode) {
        snapshot.books[node.position] = self.books[node.position].clone();
    }

    /// `Snapshot::best_place` for a caller that has the ledger to itself.
    pub fn best_node(&self, applicant: &Applicant) -> Option<&Text> {
        let (judge, standings) = (self.judge(applicant), Standings::default());
        let search = Search { judge, books: &self.books, purpose: Purpose::Placement, standings, weight: None };
        search.best().map(|at| &self.books[at].name)
    }

    /// Looks up what the pod's rules refer to.
    pub fn nominee(&self, applicant: Applicant, lessons: Lessons) -> Nominee {
        let (pod, is_spread) = (applicant.pod.clone(), self.is_spread(&applicant.facts));
        let queue = self.group_of(&applicant.facts).and_then(|group| group.queue.as_deref());
        let queue = queue.or(pod.metadata.annotation(QUEUE_NAME)).unwrap_or("default");
        let chosen = lessons.chosen().and_then(|name| self.node(name)).map(|node| &**node);
        let mut nominee = Nominee::new(applicant, &self.advisories, queue, lessons, chosen);
        nominee.is_spread = is_spread;
        nominee
    }

    /// What the group asks of the network, given where its members are or are planned.
    pub fn network_topology(&self, key: &str) -> Option<NetworkTopology> {
        let group = self.group(key)?;
        let wish = group.topology.clone()?;
        let anchors = group.members.iter().filter_map(|member| Some(self.claim_of(&member.uid)?.0.into()));
        Some(NetworkTopology { wish, hyper_nodes: self.advisories.hyper_nodes.clone(), anchors: anchors.collect() })
    }

    /// Whether a scheduler must wait for a volume between placing the pod and binding it.
    pub fn awaits_volume(&self, pod: &Pod) -> bool {
        self.advisories.storage.awaits_volume(pod)
    }

    /// Whether the node still passes the rules, other than devices, by which a snapshot chose it.
    pub fn still_accepts(&self, applicant: &Applicant, node: &str, purpose: Purpose) -> bool {
        self.book(node).is_some_and(|book| book.accepts(applicant, purpose))
    }

    /// Whether the pod's nomination still stands up to the scheduler's own rules.
    pub fn may_nominate(&self, nominee: &Nominee, node: &str) -> bool {
        self.book(node).is_some_and(|book| {
            book.node.as_ref().is_some_and(|node| nominee.may_use(node))
                && book.scheduler_objection(&nominee.applicant).is_none()
                && book.advertises_all_of(&nominee.applicant)
        })
    }

    /// Why the scheduler itself would pass over a node, by the rules that we model.
    pub fn scheduler_objection(&self, applicant: &Applicant, node: &str) -> Option<&'static str> {
        self.book(node)?.scheduler_objection(applicant)
    }

    /// Expects the pod on a node, if its devices are still free there. Nothing changes if the scheduler has
    /// placed it already.
    pub fn plan_on(&mut self, applicant: &Applicant, node: &str, until: Instant) -> Result<(), Rejection> {
        if !self.is_placed(&applicant.facts.uid) {
            let grant = self.choose(applicant, node, Stage::Planned, |_| true)?;
            self.set_soft(node, Claim::new(applicant.facts.clone(), Stage::Planned, grant), until);
        }
        Ok(())
    }
}
