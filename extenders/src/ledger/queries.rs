//! Questions that change nothing.

use std::sync::Arc;

use jiff::Timestamp;

use super::{
    applicant::Applicant,
    claim::{Claim, Stage},
    devices::on_unknown_node,
    groups::Group,
    rejection::Rejection,
    state::Ledger,
};
use crate::{
    agents::{BindPlan, Requests},
    model::{Grant, Inventory, Reservation},
    objects::{Node, Pod, PodFacts, Quantity, Text},
};

impl Ledger {
    /// A verdict for each node, counting tentative placements but not plans.
    pub fn check<'a>(
        &'a self,
        applicant: &'a Applicant,
        nodes: impl IntoIterator<Item = &'a str> + 'a,
    ) -> impl Iterator<Item = Result<(), Rejection>> + 'a {
        let own = self.nodes_claimed_by(&applicant.facts.uid);
        nodes.into_iter().map(move |name| {
            let Some(request) = &applicant.request else { return Ok(()) };
            match self.book_of.get(name) {
                None => on_unknown_node(request),
                Some(&index) if own.contains(&Some(index)) => {
                    self.books[index as usize].devices(applicant.others_from(Stage::Tentative)).fits(request)
                }
                Some(&index) => self.books[index as usize].expected.fits(request),
            }
        })
    }

    pub fn pending_pod(&self, uid: &str) -> Option<&Arc<Pod>> {
        self.pending.get(uid)
    }

    pub fn pending_pods(&self) -> impl Iterator<Item = &Arc<Pod>> {
        self.pending.values()
    }

    pub fn facts(&self, uid: &str) -> Option<&Arc<PodFacts>> {
        self.pods.get(uid).map(|entry| &entry.facts)
    }

    /// The node, stage and devices of the pod's firmest claim.
    pub fn claim_of(&self, uid: &str) -> Option<(&str, Stage, Option<&Grant>)> {
        let index = self.nodes_claimed_by(uid).into_iter().flatten().next()?;
        let book = &self.books[index as usize];
        book.claim(uid).map(|claim| (book.name.as_str(), claim.stage, claim.grant.as_ref()))
    }

    pub fn node(&self, name: &str) -> Option<&Arc<Node>> {
        self.book(name)?.node.as_ref()
    }

    /// `openings` when the node last gained room.
    pub fn opened_at(&self, node: &str) -> u64 {
        self.book_of.get(node).map_or(0, |index| self.opened_at[*index as usize])
    }

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.books.iter().filter_map(|book| book.node.as_ref())
    }

    /// Every name under which a Node or a Device is known.
    pub fn node_names(&self) -> impl Iterator<Item = &Text> {
        self.books.iter().filter(|book| book.node.is_some() || book.listing().is_some()).map(|book| &book.name)
    }

    pub fn inventory(&self, node: &str) -> Option<&Arc<Inventory>> {
        self.book(node)?.readable_inventory()
    }

    /// The totals that the Node should advertise. They keep what pods have on failed devices, since a
    /// scheduler subtracts those pods too, and would otherwise find no room for a healthy one.
    pub fn allocatable(&self, node: &str) -> Vec<(&'static str, Quantity)> {
        let totals = self
            .book(node)
            .and_then(|book| Some(book.agent()?.node_totals(book.readable_inventory()?, &book.lost_use)));
        totals.unwrap_or_default()
    }

    /// Whether the request needs nothing from us on this node, because the vendor's plugin serves it there.
    pub fn leaves_to_vendor(&self, request: &Requests, node: &str) -> bool {
        self.book(node).map_or(request.is_vendor_only(), |book| matches!(book.expected.serving(request), Ok(None)))
    }

    pub fn reservation(&self, name: &str) -> Option<&Arc<Reservation>> {
        self.reservations.get(name)
    }

    pub fn reservations(&self) -> impl Iterator<Item = &Arc<Reservation>> {
        self.reservations.values()
    }

    /// The pods that the scheduler counts on this node, with their stage and devices.
    pub fn pods_on(&self, node: &str) -> impl Iterator<Item = (&Arc<PodFacts>, Stage, Option<&Grant>)> {
        let claims = self.book(node).into_iter().flat_map(|book| &book.claims);
        claims.filter(|claim| claim.stage > Stage::Planned).map(|claim| (&claim.pod, claim.stage, claim.grant.as_ref()))
    }

    pub fn group(&self, key: &str) -> Option<&Group> {
        self.groups.0.get(key)
    }

    pub fn group_of(&self, pod: &PodFacts) -> Option<&Group> {
        self.group(pod.group.as_ref()?)
    }

    /// How many more placed pods the pod's group has than its minimum.
    pub fn surplus_of_group(&self, pod: &PodFacts) -> usize {
        let Some(group) = self.group_of(pod).filter(|group| group.min_member > 0) else { return 0 };
        let is_placed = |member: &&Arc<PodFacts>| {
            let mut books = self.nodes_claimed_by(&member.uid).into_iter().flatten();
            let claim = books.next().and_then(|index| self.books[index as usize].claim(&member.uid));
            claim.is_some_and(|claim| claim.stage > Stage::Planned && !claim.is_leaving())
        };
        group.members.iter().filter(is_placed).count().saturating_sub(group.floor)
    }

    /// Whether a scheduler has put the pod on a node, if only tentatively.
    pub fn is_placed(&self, uid: &str) -> bool {
        self.claim_of(uid).is_some_and(|(_, stage, _)| stage > Stage::Planned)
    }

    /// Whether some pod on the node is terminating or being evicted.
    pub fn is_being_vacated(&self, node: &str) -> bool {
        self.book(node).is_some_and(|book| book.claims.iter().any(Claim::is_leaving))
    }

    /// What a bind must write for the node's agent. None if no agent lists devices there.
    pub fn bind_plan(&self, pod: &Pod, node: &str, grant: &Grant, now: Timestamp) -> Option<BindPlan> {
        Some(self.book(node)?.agent()?.bind_plan(pod, grant, now))
    }
}
