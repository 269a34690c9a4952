//! Who holds which device on which node: a cache of pod annotations, plus what is in flight.
//!
//! Each pod has at most one *firm* claim (committing or bound) and one *soft* claim (planned or
//! tentative). A node's pools are recomputed from its claims on every change and never adjusted
//! in place, so the ledger cannot drift from one rebuilt from the API server.

mod book;
mod claims;
mod devices;
mod facts;
mod groups;
mod observe;
mod plan;
mod report;
mod scoring;
mod unaccounted;
mod victims;

use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use self::book::NodeBook;
pub use self::{
    book::Stage,
    claims::SessionTask,
    devices::Rejection,
    facts::{Applicant, Load, PodFacts},
    groups::Group,
    report::{ClaimReport, NodeReport},
    scoring::{Hosted, Hosting},
    victims::Evictor,
};
use crate::{
    allocation::Grant,
    inventory::Inventory,
    objects::{Node, ObjectKind, Pod, Text},
    quantity::Quantity,
    request::Request,
    reservation::Reservation,
    strategy::least_fragmentation::Packer,
};

/// A position in `Ledger::books`. Positions of removed nodes are reused.
type NodeIndex = u32;

#[derive(Default)]
pub struct Ledger {
    hosting: Arc<Hosting>,
    books: Vec<NodeBook>,
    book_of: HashMap<Text, NodeIndex>,
    spare_books: Vec<NodeIndex>,
    pods: HashMap<Arc<str>, PodEntry>,
    /// Unbound pods that ask for an extended resource, kept whole because commit decides on them.
    pending: HashMap<Arc<str>, Arc<Pod>>,
    /// The pods that have a soft claim, so that expiry need not visit every pod.
    soft: HashMap<Arc<str>, claims::SoftClaim>,
    groups: HashMap<Text, Group>,
    reservations: HashMap<Text, Arc<Reservation>>,
    listed: HashSet<ObjectKind>,
    /// The keys seen so far by each list under way; what it never shows is removed at its end.
    listing: HashMap<ObjectKind, HashSet<Text>>,
    watched_pod_version: u64,
    last_bind_version: u64,
    packer: Packer,
    largest: scoring::Largest,
    openings: u64,
    inventory_changes: u64,
}

struct PodEntry {
    facts: Arc<PodFacts>,
    firm: Option<NodeIndex>,
    bound: bool,
    /// False for a Reservation that is being placed, which the pod watch knows nothing about.
    is_pod: bool,
}

impl Ledger {
    pub fn new(hosting: Arc<Hosting>) -> Self {
        Self { hosting, ..Self::default() }
    }

    pub fn hosting(&self) -> &Arc<Hosting> {
        &self.hosting
    }

    /// Changes how new pods are placed. What is held stays as it is.
    pub fn set_hosting(&mut self, hosting: Arc<Hosting>) {
        self.hosting = hosting;
        let hosted = self.hosting.kinds();
        for book in self.books.iter_mut().filter(|book| book.hosted != hosted) {
            book.hosted = hosted;
            book.refresh();
        }
        self.openings += 1;
        self.reprice();
    }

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
                None => devices::on_unknown_node(request),
                Some(&index) if own.contains(&Some(index)) => {
                    self.books[index as usize].devices(applicant.others_from(Stage::Tentative)).fits(request)
                }
                Some(&index) => self.books[index as usize].expected.fits(request),
            }
        })
    }

    /// Goes up whenever devices may have become available.
    pub fn openings(&self) -> u64 {
        self.openings
    }

    /// Goes up whenever a Node, a Device or what `allocatable` gives has changed.
    pub fn inventory_changes(&self) -> u64 {
        self.inventory_changes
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

    pub fn nodes(&self) -> impl Iterator<Item = &Arc<Node>> {
        self.books.iter().filter_map(|book| book.node.as_ref())
    }

    /// Every name under which a Node or a Device is known.
    pub fn node_names(&self) -> impl Iterator<Item = &Text> {
        self.books.iter().filter(|book| book.node.is_some() || book.inventory.is_some()).map(|book| &book.name)
    }

    pub fn inventory(&self, node: &str) -> Option<&Arc<Inventory>> {
        self.book(node)?.readable_inventory()
    }

    /// The totals that the Node should advertise. They keep what pods have on failed devices, since a
    /// scheduler subtracts those pods too, and would otherwise find no room for a healthy one.
    pub fn allocatable(&self, node: &str) -> Vec<(&'static str, Quantity)> {
        let totals = self.book(node).and_then(|book| Some(book.readable_inventory()?.allocatable(&book.lost_use)));
        totals.unwrap_or_default()
    }

    /// Whether the request needs nothing from us on this node, because the vendor's plugin serves it there.
    pub fn leaves_to_vendor(&self, request: &Request, node: &str) -> bool {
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

    fn nodes_claimed_by(&self, uid: &str) -> [Option<NodeIndex>; 2] {
        [self.pods.get(uid).and_then(|entry| entry.firm), self.soft.get(uid).map(|soft| soft.node)]
    }

    fn book(&self, name: &str) -> Option<&NodeBook> {
        self.book_of.get(name).map(|&index| &self.books[index as usize])
    }

    fn open_book(&mut self, name: &str) -> NodeIndex {
        if let Some(&index) = self.book_of.get(name) {
            return index;
        }
        let index = self.spare_books.pop().unwrap_or_else(|| {
            self.books.push(NodeBook::default());
            (self.books.len() - 1) as NodeIndex
        });
        let book = &mut self.books[index as usize];
        (book.name, book.hosted) = (name.into(), self.hosting.kinds());
        self.book_of.insert(name.into(), index);
        index
    }

    /// The only way a node changes, so that its pools are never stale.
    fn edit(&mut self, index: NodeIndex, change: impl FnOnce(&mut NodeBook)) {
        let book = &mut self.books[index as usize];
        change(book);
        if book.is_blank() {
            self.book_of.remove(&std::mem::take(book).name);
            self.spare_books.push(index);
        } else {
            let lost_use = book.lost_use;
            book.refresh();
            self.inventory_changes += u64::from(book.lost_use != lost_use);
        }
    }
}
