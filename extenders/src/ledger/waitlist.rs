//! What fits nowhere, kept so that new room costs one test for each shape of pod, and only on the nodes that gained it.

use std::{
    cmp::Reverse,
    collections::{BTreeMap, BTreeSet, hash_map::Entry},
    hash::Hash,
    sync::Arc,
};

use foldhash::HashMap;
use smallvec::SmallVec;

use super::{
    applicant::Applicant,
    book::{NodeBook, NodeIndex},
    node_rules::Purpose,
    snapshot::Snapshot,
};
use crate::{model::ReservationUse, objects::Pod};

/// A sweep tests a shape on this many nodes at once, and so passes over most shapes without queueing them.
const FIRST_LOOK: usize = 8;

/// Higher priority first, then in order of arrival.
type Rank = (Reverse<i32>, u64);

/// `K` names a pod, a gang or a Reservation.
pub struct Waitlist<K> {
    purpose: Purpose,
    entries: HashMap<K, (Rank, SmallVec<[u64; 1]>)>,
    queues: HashMap<u64, Queue<K>>,
    arrivals: u64,
    /// The least `checked_at` of any queue.
    checked_at: u64,
    /// The shapes that the sweep under way has still to serve, each by the rank of its next member.
    sweep: BTreeSet<(Rank, u64)>,
}

/// The members of one shape.
struct Queue<K> {
    /// A pod of the shape that owns no Reservation.
    sample: Applicant,
    members: BTreeMap<Rank, (K, Arc<Pod>)>,
    /// The ledger's count of openings up to which no member fits, once `opened` has been gone through.
    checked_at: u64,
    opened: Arc<[NodeIndex]>,
    /// How many of `opened` have no room for the sample.
    passed: usize,
    /// Those of them where the owner of a Reservation may still fit.
    for_owners: Vec<NodeIndex>,
}

impl<K: Clone + Eq + Hash> Waitlist<K> {
    pub fn new(purpose: Purpose) -> Self {
        let (entries, queues, sweep) = Default::default();
        Self { purpose, entries, queues, arrivals: 0, checked_at: u64::MAX, sweep }
    }

    /// Adds one pod, or the members of a gang, that did not fit when the ledger had counted this many `openings`.
    pub fn insert(&mut self, key: K, applicants: &[Applicant], openings: u64) {
        self.arrivals += 1;
        let priority = applicants.iter().map(|applicant| applicant.facts.priority).max().unwrap_or(0);
        let rank = self.remove(&key).unwrap_or((Reverse(priority), self.arrivals));
        let mut shapes = SmallVec::new();
        for applicant in applicants {
            let shape = applicant.shape();
            let queue = self.queues.entry(shape).or_insert_with(|| Queue::of(applicant));
            queue.checked_at = queue.checked_at.min(openings);
            if queue.members.insert(rank, (key.clone(), applicant.pod.clone())).is_none() {
                shapes.push(shape);
            }
        }
        self.checked_at = self.checked_at.min(openings);
        self.entries.insert(key, (rank, shapes));
    }

    /// Returns the place that it had.
    pub fn remove(&mut self, key: &K) -> Option<Rank> {
        let (rank, shapes) = self.entries.remove(key)?;
        for shape in shapes {
            if let Entry::Occupied(mut queue) = self.queues.entry(shape) {
                queue.get_mut().members.remove(&rank);
                if queue.get().members.is_empty() {
                    queue.remove();
                }
            }
        }
        Some(rank)
    }

    /// Whether it waits already, and nothing that decides where it fits has changed.
    pub fn has_unchanged(&self, key: &K, applicant: &Applicant) -> bool {
        let shape = applicant.shape();
        let member = self.entries.get(key).and_then(|(rank, _)| self.queues.get(&shape)?.members.get(rank));
        let (now, owners) = (&applicant.pod.metadata, &applicant.pod.metadata.owner_references);
        member.is_some_and(|(_, pod)| (&pod.metadata.labels, &pod.metadata.owner_references) == (&now.labels, owners))
    }

    /// Whether it waits already, with a member of this shape.
    pub fn has_shape(&self, key: &K, applicant: &Applicant) -> bool {
        self.entries.get(key).is_some_and(|(_, shapes)| shapes.contains(&applicant.shape()))
    }

    pub fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    /// Whether room has opened that some member has not been tried on.
    pub fn is_behind(&self, openings: u64) -> bool {
        !self.is_empty() && self.checked_at < openings
    }

    pub fn is_sweeping(&self) -> bool {
        !self.sweep.is_empty()
    }

    /// Starts to offer the room that has opened. Call it only while no sweep is under way.
    pub fn begin_sweep(&mut self, snapshot: &Snapshot) {
        let mut opened_since = HashMap::<u64, Arc<[NodeIndex]>>::default();
        for (shape, queue) in self.queues.iter_mut().filter(|(_, queue)| queue.checked_at < snapshot.openings) {
            let opened =
                opened_since.entry(queue.checked_at).or_insert_with_key(|at| snapshot.opened_since(*at).collect());
            (queue.opened, queue.passed, queue.checked_at) = (opened.clone(), 0, snapshot.openings);
            queue.for_owners.clear();
            queue.find_room(snapshot, self.purpose, FIRST_LOOK);
            if queue.passed < queue.opened.len() || !queue.for_owners.is_empty() {
                self.sweep.extend(queue.members.keys().next().map(|rank| (*rank, *shape)));
            }
        }
        self.checked_at = snapshot.openings;
    }

    /// One step of the sweep: a member that is worth trying again, if this step found one. It stays on the list.
    /// Room that the caller then takes must show in the snapshot of the next step.
    pub fn step(&mut self, snapshot: &Snapshot) -> Option<K> {
        let (from, shape) = self.sweep.pop_first()?;
        let queue = self.queues.get_mut(&shape)?;
        let fits_anyone = queue.find_room(snapshot, self.purpose, usize::MAX);
        let book = |index: &NodeIndex| &snapshot.books[*index as usize];
        queue.for_owners.retain(|index| has_reserved_room(book(index), &queue.sample, self.purpose));
        if !fits_anyone && queue.for_owners.is_empty() {
            return None;
        }
        let reservations = || queue.for_owners.iter().flat_map(|index| &book(index).reservations);
        let mut members = queue.members.range(from..);
        let (_, (key, _)) =
            members.find(|(_, (_, pod))| fits_anyone || reservations().any(|it| it.serves(&pod.metadata)))?;
        self.sweep.extend(members.next().map(|(rank, _)| (*rank, shape)));
        Some(key.clone())
    }
}

impl<K> Queue<K> {
    fn of(applicant: &Applicant) -> Self {
        let (members, opened, passed, for_owners) = Default::default();
        Self { sample: applicant.as_stranger(), members, checked_at: u64::MAX, opened, passed, for_owners }
    }

    /// Passes up to `most` nodes, and stops at one with room for the sample.
    fn find_room(&mut self, snapshot: &Snapshot, purpose: Purpose, most: usize) -> bool {
        for &index in self.opened[self.passed..].iter().take(most) {
            let book = &snapshot.books[index as usize];
            let devices = book.devices_for(&self.sample, purpose);
            if self.sample.request.iter().all(|it| devices.fits(it).is_ok()) && book.accepts(&self.sample, purpose) {
                return true;
            }
            self.for_owners.extend(has_reserved_room(book, &self.sample, purpose).then_some(index));
            self.passed += 1;
        }
        false
    }
}

/// Whether the pod might fit if the node's Reservations were its own.
fn has_reserved_room(book: &NodeBook, applicant: &Applicant, purpose: Purpose) -> bool {
    let Some(requests) = applicant.request.as_ref().filter(|_| !book.reservations.is_empty()) else { return false };
    let Ok(Some((pool, request))) = book.devices_for(applicant, purpose).serving(requests) else { return false };
    matches!(request.reservation_use(), ReservationUse::Owner(_))
        && request.demands().all(|demand| !pool.usable_devices(demand).is_empty())
        && book.accepts(applicant, purpose)
}
