//! What the ledger is made of, and the one way in which a node changes.

use std::{sync::Arc, time::Instant};

use foldhash::{HashMap, HashSet};

use super::{
    applicant::Applicant,
    book::{NodeBook, NodeIndex},
    change::Change,
    groups::{Group, Groups},
    hosting::Hosting,
    judge::{Judge, Largest},
    rules::Advisories,
};
use crate::{
    allocate::Packer,
    model::Reservation,
    objects::{ObjectKind, Pod, PodFacts, Text},
};

#[derive(Default)]
pub struct Ledger {
    pub(super) hosting: Arc<Hosting>,
    /// Shared with snapshots, and copied on the first edit while one lives.
    pub(super) books: Vec<Arc<NodeBook>>,
    pub(super) book_of: HashMap<Text, NodeIndex>,
    spare_books: Vec<NodeIndex>,
    /// Goes up whenever some node may have gained room.
    pub(super) openings: u64,
    /// For each book, `openings` just after it last did.
    pub(super) opened_at: Vec<u64>,
    pub(super) pods: HashMap<Arc<str>, PodEntry>,
    /// Unbound pods that ask for an extended resource, kept whole because commit decides on them.
    pub(super) pending: HashMap<Arc<str>, Arc<Pod>>,
    /// The pods that have a soft claim, so that expiry need not visit every pod.
    pub(super) soft: HashMap<Arc<str>, SoftClaim>,
    /// When each mark of `Claim::evicting` lapses. Volcano does not say if an eviction fails.
    pub(super) evictions: HashMap<Arc<str>, Instant>,
    pub(super) groups: Groups,
    pub(super) advisories: Advisories,
    pub(super) reservations: HashMap<Text, Arc<Reservation>>,
    pub(super) listed: HashSet<ObjectKind>,
    /// The keys seen so far by each list under way; what it never shows is removed at its end.
    pub(super) listing: HashMap<ObjectKind, HashSet<Text>>,
    pub(super) watched_pod_version: u64,
    pub(super) last_bind_version: u64,
    pub(super) packer: Packer,
    pub(super) largest: Largest,
    /// None until someone asks for them.
    changes: Option<Vec<Change>>,
}

pub(super) struct SoftClaim {
    pub node: NodeIndex,
    pub until: Instant,
}

pub(super) struct PodEntry {
    pub facts: Arc<PodFacts>,
    pub firm: Option<NodeIndex>,
    pub bound: bool,
    /// False for a Reservation that is being placed, which the pod watch knows nothing about.
    pub is_pod: bool,
}

impl Ledger {
    pub fn new(hosting: Arc<Hosting>) -> Self {
        Self { hosting, ..Self::default() }
    }

    pub fn hosting(&self) -> &Arc<Hosting> {
        &self.hosting
    }

    /// Whether every essential kind has been listed to the end, with no new list under way.
    pub fn is_synced(&self) -> bool {
        self.listed.len() == ObjectKind::ESSENTIAL.len()
    }

    /// Goes up whenever some node may have gained room.
    pub fn openings(&self) -> u64 {
        self.openings
    }

    /// What has changed since the last call. The first call starts the recording.
    pub fn take_changes(&mut self) -> impl Iterator<Item = Change> {
        self.changes.get_or_insert_default().drain(..)
    }

    pub(super) fn note(&mut self, change: impl FnOnce() -> Change) {
        if self.is_synced()
            && let Some(changes) = &mut self.changes
        {
            changes.push(change());
        }
    }

    pub(super) fn note_opening(&mut self, index: NodeIndex) {
        self.openings += 1;
        self.opened_at[index as usize] = self.openings;
        self.note(|| Change::Opening);
    }

    pub(super) fn judge<'a>(&'a self, applicant: &'a Applicant) -> Judge<'a> {
        Judge::new(applicant, &self.hosting, &self.packer.prices, self.largest, self.is_spread(&applicant.facts))
    }

    /// A gang's members work together, so they are packed.
    pub(super) fn is_spread(&self, pod: &PodFacts) -> bool {
        let is_in_gang = || pod.group.as_ref().and_then(|key| self.groups.0.get(key)).is_some_and(Group::is_gang);
        self.hosting.spreads_replicas && pod.presence.workload.is_some() && !is_in_gang()
    }

    pub(super) fn nodes_claimed_by(&self, uid: &str) -> [Option<NodeIndex>; 2] {
        [self.pods.get(uid).and_then(|entry| entry.firm), self.soft.get(uid).map(|soft| soft.node)]
    }

    pub(super) fn book(&self, name: &str) -> Option<&NodeBook> {
        self.book_of.get(name).map(|&index| &*self.books[index as usize])
    }

    pub(super) fn open_book(&mut self, name: &str) -> NodeIndex {
        if let Some(&index) = self.book_of.get(name) {
            return index;
        }
        let index = self.spare_books.pop().unwrap_or_else(|| {
            self.books.push(Arc::default());
            self.opened_at.push(0);
            (self.books.len() - 1) as NodeIndex
        });
        let book = Arc::make_mut(&mut self.books[index as usize]);
        (book.name, book.hosted, book.agents) = (name.into(), self.hosting.kinds(), self.hosting.agents);
        self.book_of.insert(name.into(), index);
        index
    }

    /// The only way a node changes, so that its pools are never stale.
    pub(super) fn edit(&mut self, index: NodeIndex, change: impl FnOnce(&mut NodeBook)) {
        let book = Arc::make_mut(&mut self.books[index as usize]);
        change(book);
        if book.is_blank() {
            self.book_of.remove(&std::mem::take(book).name);
            self.spare_books.push(index);
        } else {
            let lost_use = book.lost_use;
            book.refresh();
            if book.lost_use != lost_use {
                let name = book.name.clone();
                self.note(|| Change::Node(name));
            }
        }
    }
}
