//! The pending pods whose Bindings the gate must recognise by name, because their scheduler may not
//! call us and its Binding says nothing else about the pod.

use std::{
    collections::{BTreeMap, BTreeSet},
    sync::Arc,
};

use extenders::{
    ledger::Change,
    objects::{Meta, Pod, Text},
};
use foldhash::{HashMap, HashSet};
use jiff::{SignedDuration, Timestamp};

use crate::{
    admission::{
        callers::{Standing, may_need_watching},
        reviewer::Reviewer,
    },
    cluster::{SharedLedger, Subscription},
    controllers::changed_pods,
    scheduling::{Extenders, caller_key},
    support::keys::CALLER_GATE,
};

/// The API server compiles an expression of up to 100,000 characters.
const MAX_BYTES: usize = 80_000;
const MAX_BYTES_OF_NAMESPACE: usize = 16_000;
/// A pod that we did not gate had only vendors' nodes to go to, and most are bound within this.
const SETTLING: SignedDuration = SignedDuration::from_secs(2);

#[derive(Default)]
pub struct Watchlist {
    pub names: BTreeMap<Text, BTreeSet<Text>>,
    pub uids: HashSet<Text>,
    /// The gated pods that may go once the API server has this list.
    pub releasable: Vec<Text>,
}

/// The pending pods of schedulers that the config does not vouch for.
pub struct Suspects {
    changes: Arc<Subscription>,
    places: HashMap<Text, Place>,
    /// Each with its caller key.
    pods: BTreeMap<Place, (Arc<Pod>, Arc<str>)>,
    by_caller: HashMap<Arc<str>, Caller>,
    list: Arc<Watchlist>,
    is_outdated: bool,
    /// When a pod that was too new for the list no longer is.
    settles_at: Option<Timestamp>,
}

/// Gated pods come last, since they are safe while they wait for a place.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Place {
    is_gated: bool,
    created: Option<Timestamp>,
    uid: Text,
}

#[derive(Default)]
struct Caller {
    pods: usize,
    is_trusted: bool,
}

impl Suspects {
    pub fn new(ledger: &SharedLedger) -> Self {
        let changes = ledger.subscribe(|change| matches!(change, Change::PendingPod(_)));
        let (places, pods, by_caller, list) = Default::default();
        Self { changes, places, pods, by_caller, list, is_outdated: false, settles_at: None }
    }

    /// It is built again only if something that it depends on has changed.
    pub fn watchlist(&mut self, reviewer: &Reviewer) -> Arc<Watchlist> {
        let (extenders, changes) = (reviewer.settings.current(), self.changes.take());
        let mut uids = changed_pods(&changes, &reviewer.ledger);
        uids.extend(self.places.keys().take_while(|_| changes.contains(&Change::Everything)).cloned());
        for uid in uids {
            self.remove(&uid);
            let pod = reviewer.ledger.read().pending_pod(&uid).cloned();
            pod.filter(|pod| may_need_watching(&extenders, pod)).into_iter().for_each(|pod| self.add(&extenders, pod));
        }
        self.by_caller.retain(|_, caller| caller.pods > 0);
        for (key, caller) in &mut self.by_caller {
            let is_trusted = reviewer.callers.learned_standing(&extenders.config, key) == Standing::Caller;
            self.is_outdated |= std::mem::replace(&mut caller.is_trusted, is_trusted) != is_trusted;
        }
        if std::mem::take(&mut self.is_outdated) || self.settles_at.is_some_and(|at| at <= Timestamp::now()) {
            self.rebuild();
        }
        self.list.clone()
    }

    fn add(&mut self, extenders: &Extenders, pod: Arc<Pod>) {
        let created = pod.metadata.creation_timestamp.as_ref().and_then(|at| at.parse().ok());
        let place = Place { is_gated: pod.has_scheduling_gate(CALLER_GATE), created, uid: pod.metadata.uid.clone() };
        let key = Arc::<str>::from(caller_key(&extenders.hosting, &pod));
        let caller = self.by_caller.entry(key.clone()).or_default();
        caller.pods += 1;
        self.is_outdated |= place.is_gated || !caller.is_trusted;
        self.places.insert(place.uid.clone(), place.clone());
        self.pods.insert(place, (pod, key));
    }

    fn remove(&mut self, uid: &str) {
        let Some((place, (_, key))) = self.places.remove(uid).and_then(|place| self.pods.remove_entry(&place)) else {
            return;
        };
        if let Some(caller) = self.by_caller.get_mut(&key) {
            caller.pods -= 1;
            self.is_outdated |= place.is_gated || !caller.is_trusted;
        }
    }

    /// A pod that is listed keeps its place.
    fn rebuild(&mut self) {
        let (mut list, mut total, mut bytes_of) = (Watchlist::default(), 0, HashMap::<&str, usize>::default());
        let (listed, unlisted): (Vec<_>, Vec<_>) =
            self.pods.iter().partition(|(place, _)| self.list.uids.contains(&place.uid));
        let (now, kept) = (Timestamp::now(), listed.len());
        self.settles_at = None;
        for (at, (place, (pod, key))) in listed.into_iter().chain(unlisted).enumerate() {
            if self.by_caller.get(key).is_some_and(|caller| caller.is_trusted) {
                list.releasable.extend(place.is_gated.then(|| place.uid.clone()));
                continue;
            }
            let is_new =
                |created: &Timestamp| at >= kept && !place.is_gated && now.duration_since(*created).abs() < SETTLING;
            if let Some(created) = place.created.filter(is_new) {
                self.settles_at = self.settles_at.or(created.checked_add(SETTLING).ok());
                continue;
            }
            let Meta { namespace, name, uid, .. } = &pod.metadata;
            let bytes = bytes_of.entry(namespace).or_default();
            let cost = name.len() + 3 + if *bytes == 0 { namespace.len() + 6 } else { 0 };
            if *bytes + cost <= MAX_BYTES_OF_NAMESPACE && total + cost <= MAX_BYTES {
                (*bytes, total) = (*bytes + cost, total + cost);
                list.names.entry(namespace.clone()).or_default().insert(name.clone());
                list.uids.insert(uid.clone());
                list.releasable.extend(place.is_gated.then(|| uid.clone()));
            }
        }
        self.list = Arc::new(list);
    }
}
