//! Keeps the ledger in step with the cluster's objects.

use std::sync::Arc;

use compact_str::format_compact;

use super::{
    book::{Listing, NodeBook},
    change::Change,
    claim::{Claim, Stage},
    groups::Groups,
    state::{Ledger, PodEntry},
    unaccounted::Unaccounted,
};
use crate::{
    agents::{NodeSource, koordlet::read_reservation},
    model::{Phase, Reservation},
    objects::{AdvisoryKind, Custom, LabelSet, Load, Node, Object, ObjectKind, Pod, PodFacts, Text},
};

impl Ledger {
    pub fn is_listed(&self, kind: ObjectKind) -> bool {
        self.listed.contains(&kind)
    }

    /// The newest pod change that the watch has delivered.
    pub fn watched_pod_version(&self) -> u64 {
        self.watched_pod_version
    }

    /// The newest version at which a pod was first seen bound, by the watch or in an answer.
    pub fn last_bind_version(&self) -> u64 {
        self.last_bind_version
    }

    pub fn begin_list(&mut self, kind: ObjectKind) {
        self.listed.remove(&kind);
        self.listing.insert(kind, Default::default());
    }

    /// Removes whatever the list did not show.
    pub fn end_list(&mut self, kind: ObjectKind) {
        if let Some(seen) = self.listing.remove(&kind) {
            let unseen = |key: &&str| !seen.contains(*key);
            let known: Box<dyn Iterator<Item = &str>> = match kind {
                ObjectKind::Node | ObjectKind::Device => Box::new(self.book_of.keys().map(Text::as_str)),
                ObjectKind::Pod => Box::new(self.pods.iter().filter(|(_, pod)| pod.is_pod).map(|(uid, _)| &**uid)),
                ObjectKind::Reservation => Box::new(self.reservations.keys().map(Text::as_str)),
                ObjectKind::PodGroup => Box::new(self.groups.0.keys().map(Text::as_str)),
                ObjectKind::Advisory(kind) => Box::new(self.advisories.keys(kind).into_iter().map(Text::as_str)),
            };
            for key in known.filter(unseen).map(Text::from).collect::<Vec<_>>() {
                self.remove_key(kind, &key);
            }
        }
        if !kind.is_advisory() {
            self.listed.insert(kind);
            self.reprice();
            self.note(|| Change::Everything);
        }
    }

    pub fn apply(&mut self, object: Object) {
        let key = self.note_event(&object);
        if let Some(seen) = self.listing.get_mut(&object.kind()) {
            seen.insert(key.clone());
        }
        match object {
            Object::Node(node) => self.apply_node(node),
            Object::Pod(pod) => self.learn_pod(Arc::new(pod)),
            Object::Device(device) => self.apply_device(&device),
            Object::Reservation(reservation) => self.apply_reservation(&reservation),
            Object::PodGroup(pod_group) => self.edit_group(&key, |groups| groups.apply(key.clone(), &pod_group)),
            Object::Advisory(kind, object) => self.advisories.set(kind, key, Some(&object)),
        }
    }

    pub fn remove(&mut self, object: &Object) {
        let key = self.note_event(object);
        self.remove_key(object.kind(), &key);
    }

    /// Takes in the answer to one of our own calls, unless the watch has already seen the pod go.
    pub fn refresh_pod(&mut self, pod: Arc<Pod>) {
        let is_ahead_of_watch = pod.metadata.version() > self.watched_pod_version;
        if is_ahead_of_watch || self.pods.contains_key(pod.metadata.uid.as_str()) {
            self.learn_pod(pod);
        }
    }

    /// Takes in a pod read from the API server. An older state never replaces a newer one.
    pub fn learn_pod(&mut self, pod: Arc<Pod>) {
        let uid = pod.metadata.uid.as_str();
        if pod.is_finished() {
            return self.forget_pod(uid);
        }
        let is_older = |known: &Arc<Pod>| known.metadata.version() > pod.metadata.version();
        let was_bound = self.pods.get(uid).is_some_and(|entry| entry.bound);
        if !pod.is_bound() && (was_bound || self.pending.get(uid).is_some_and(is_older)) {
            return;
        }
        let is_new = !self.pods.contains_key(uid);
        let facts = self.keep_facts(PodFacts::of(&pod));
        if is_new {
            self.learn_shape(&pod, &facts);
        }
        if pod.is_bound() {
            if !was_bound {
                self.last_bind_version = self.last_bind_version.max(pod.metadata.version());
            }
            self.record_bound(&pod, facts);
        } else if pod.resource_names().any(|name| name.contains('/')) {
            self.pending.insert(facts.uid.clone(), pod);
            self.note(|| Change::PendingPod(facts.uid.clone()));
        }
    }

    pub fn forget_pod(&mut self, uid: &str) {
        self.drop_soft(uid);
        self.end_pending(uid);
        let Some(entry) = self.pods.remove(uid) else { return };
        self.leave_group(&entry.facts);
        if let Some(index) = entry.firm {
            self.drop_claim(index, uid);
        }
    }

    fn note_event(&mut self, object: &Object) -> Text {
        let metadata = object.metadata();
        match object.kind() {
            ObjectKind::Pod => {
                self.watched_pod_version = self.watched_pod_version.max(metadata.version());
                metadata.uid.clone()
            }
            ObjectKind::PodGroup | ObjectKind::Advisory(AdvisoryKind::PersistentVolumeClaim) => {
                format_compact!("{}/{}", metadata.namespace, metadata.name)
            }
            _ => metadata.name.clone(),
        }
    }

    fn remove_key(&mut self, kind: ObjectKind, key: &str) {
        match (kind, self.book_of.get(key).copied()) {
            (ObjectKind::Pod, _) => self.forget_pod(key),
            (ObjectKind::PodGroup, _) => self.edit_group(key, |groups| groups.remove(key)),
            (ObjectKind::Advisory(kind), _) => self.advisories.set(kind, key.into(), None),
            (ObjectKind::Reservation, _) => {
                if let Some(reservation) = self.drop_reservation(key) {
                    self.forget_pod(&reservation.metadata.uid);
                }
            }
            (ObjectKind::Node, Some(_)) => self.edit_node(key, |book| (book.node, book.listed_in_node) = (None, None)),
            (ObjectKind::Device, Some(_)) => self.edit_node(key, |book| book.listed_in_device = None),
            (ObjectKind::Node | ObjectKind::Device, None) => {}
        }
    }

    fn apply_node(&mut self, mut node: Node) {
        // Heartbeats change nothing else that we read.
        node.metadata.resource_version = Text::default();
        if self.node(&node.metadata.name).is_some_and(|known| **known == node) {
            return;
        }
        let listing = self.read_listing(NodeSource::Node(&node));
        // A copy has none of the spare capacity that parsing left.
        let copy = Arc::new(node.clone());
        self.edit_node(&node.metadata.name, |book| {
            book.labels = LabelSet::of(&copy.metadata.labels);
            book.allocatable = Load::allocatable(&copy.status.allocatable);
            (book.node, book.listed_in_node) = (Some(copy), listing.map(Box::new));
        });
    }

    fn apply_device(&mut self, device: &Custom) {
        let listing = self.read_listing(NodeSource::Device(device));
        self.edit_node(&device.metadata.name, |book| book.listed_in_device = listing);
    }

    fn read_listing(&self, source: NodeSource) -> Option<Listing> {
        let (agent, inventory) = self.hosting.agents.inventory(source)?;
        Some(Listing { agent, inventory: inventory.map(Arc::new) })
    }

    fn edit_node(&mut self, name: &str, change: impl FnOnce(&mut NodeBook)) {
        let index = self.open_book(name);
        self.edit(index, change);
        self.classify(index);
        self.note(|| Change::Node(name.into()));
        self.note_opening(index);
    }

    fn edit_group(&mut self, key: &str, change: impl FnOnce(&mut Groups) -> bool) {
        if change(&mut self.groups) {
            self.note(|| Change::Group(key.into()));
        }
    }

    fn leave_group(&mut self, pod: &Arc<PodFacts>) {
        if let Some(key) = &pod.group {
            self.edit_group(key, |groups| groups.leave(key, pod));
        }
    }

    fn end_pending(&mut self, uid: &str) {
        if let Some((uid, _)) = self.pending.remove_entry(uid) {
            self.note(|| Change::PendingPod(uid));
        }
    }

    fn apply_reservation(&mut self, object: &Custom) {
        let metadata = &object.metadata;
        let is_newer = |known: &Arc<Reservation>| known.metadata.version() > metadata.version();
        if self.reservations.get(&metadata.name).is_some_and(is_newer) {
            return;
        }
        let reservation = Arc::new(read_reservation(object));
        if let Some(replaced) = self.drop_reservation(&metadata.name).filter(|old| old.metadata.uid != metadata.uid) {
            self.forget_pod(&replaced.metadata.uid);
        }
        if !reservation.node_name.is_empty() || reservation.phase != Phase::Pending {
            // Its own status now says what it has, so the claim made while placing it ends.
            self.forget_pod(&metadata.uid);
        }
        if reservation.has_devices() {
            let index = self.open_book(&reservation.node_name);
            self.edit(index, |book| {
                book.reservations.push(reservation.clone());
                book.reservations.sort_by(|a, b| a.metadata.name.cmp(&b.metadata.name));
            });
            // Its owners may now fit.
            self.note_opening(index);
        }
        self.reservations.insert(metadata.name.clone(), reservation);
        self.note(|| Change::Reservation(metadata.name.clone()));
    }

    fn drop_reservation(&mut self, name: &str) -> Option<Arc<Reservation>> {
        self.end_reservation(name);
        self.note(|| Change::Reservation(name.into()));
        self.reservations.remove(name)
    }

    /// Frees a Reservation's devices, whatever its status says, until the object next changes.
    pub fn end_reservation(&mut self, name: &str) {
        let node = self.reservations.get(name).and_then(|reservation| self.book_of.get(&reservation.node_name));
        let is_it = |reservation: &Arc<Reservation>| reservation.metadata.name == name;
        if let Some(index) = node.copied().filter(|&index| self.books[index as usize].reservations.iter().any(is_it)) {
            self.edit(index, |book| book.reservations.retain(|reservation| !is_it(reservation)));
            self.note_opening(index);
        }
    }

    /// Stores the facts unless they are unchanged, and returns the stored copy.
    fn keep_facts(&mut self, facts: PodFacts) -> Arc<PodFacts> {
        if let Some(known) = self.facts(&facts.uid).filter(|known| ***known == facts) {
            return known.clone();
        }
        let facts = Arc::new(facts);
        let mut entry = PodEntry { facts: facts.clone(), firm: None, bound: false, is_pod: true };
        if let Some(old) = self.pods.remove(&facts.uid) {
            self.leave_group(&old.facts);
            (entry.firm, entry.bound) = (old.firm, old.bound);
        }
        if let Some(key) = &facts.group {
            self.edit_group(key, |groups| groups.join(key, &facts));
        }
        self.pods.insert(facts.uid.clone(), entry);
        facts
    }

    fn record_bound(&mut self, pod: &Pod, facts: Arc<PodFacts>) {
        let uid = facts.uid.clone();
        self.end_pending(&uid);

        let recorded = self.hosting.agents.recorded(pod);
        let mut unaccounted = Unaccounted::of(self.hosting.agents, pod, &facts, &recorded);
        let mut claim = Claim::new(facts, Stage::Bound, recorded.ok().flatten());
        claim.terminating = pod.metadata.deletion_timestamp.is_some();

        let known = self.book(&pod.spec.node_name).and_then(|book| book.claim(&uid));
        if let Some(known) = known.filter(|known| known.stage == Stage::Bound) {
            claim.evicting = known.evicting;
            // The containers keep the devices that they started with, whatever the annotation says now.
            if known.grant.is_some() && known.grant != claim.grant {
                claim.grant.clone_from(&known.grant);
                unaccounted = vec![Unaccounted::edited(&claim.pod)];
            }
        }
        claim.unaccounted = unaccounted.into();
        self.set_firm(&pod.spec.node_name, claim);
    }
}
