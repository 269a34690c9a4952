//! What we remember of a pending pod between calls. All of it may be lost without harm.

use std::{
    hash::BuildHasher,
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::objects::Text;
use foldhash::{HashMap, HashSet, fast::RandomState};
use gateway_config::Protocol;
use parking_lot::Mutex;

use super::{
    denial::{Cause, Denial, Outlook, Verdict},
    question::Question,
};

/// How long a failed commit keeps the pod off that node, counted from the pod's latest failure so
/// that it works through every node before it returns to the first.
const STEER_FOR: Duration = Duration::from_secs(10);
/// Volcano places a pod, or replays a trial, within this of its last predicate.
const PREDICATE_STANDS: Duration = Duration::from_secs(10);
const RETRY_FAILURE_AFTER: Duration = Duration::from_secs(5);
/// Victims that are still running after a few sessions are ones that Volcano will not evict.
const SPARED_AFTER: Duration = Duration::from_secs(3);
const RUN_ENDS_AFTER: Duration = Duration::from_secs(60);
/// Longer than kube-scheduler leaves a refused pod untried.
const KEEP_FOR: Duration = Duration::from_secs(360);

#[derive(Default)]
pub struct CallHistory {
    notes: Mutex<HashMap<Arc<str>, Note>>,
    hasher: RandomState,
}

struct Note {
    updated: Instant,
    was_asked: bool,
    /// Hashes of the nodes on which we told Volcano that the pod fits.
    offered: HashSet<u64>,
    last_predicate: Option<Instant>,
    /// Until then any node counts as offered, since the last leader does not say which ones it offered.
    inherited_offer_ends: Instant,
    refusals: Vec<(Text, Arc<Denial>)>,
    refusals_end: Instant,
    last_denial: Verdict,
    last_reported: Option<Instant>,
    unschedulable: Option<Unschedulable>,
    /// The first and the latest of an unbroken run of answers with victims to reclaim.
    victims_offered: Option<(Instant, Instant)>,
}

/// kube-scheduler found no node, and will not ask again until something changes.
#[derive(Clone, Copy)]
pub struct Unschedulable {
    /// The ledger's count of openings when the pod was last found not to fit.
    pub openings: u64,
    /// When a failure that stood in its way is worth another try.
    pub retry_at: Option<Instant>,
}

impl CallHistory {
    /// Returns whether kube-scheduler now has the pod as unschedulable.
    pub fn record_filter(&self, call: &Question, verdicts: &[Verdict], openings: u64) -> bool {
        self.edit(call.uid(), |note| {
            let denials = || verdicts.iter().flatten();
            let fits_nowhere = verdicts.iter().all(Option::is_some);
            if fits_nowhere {
                note.last_denial = denials().min_by_key(|denial| denial.is_unresolvable()).cloned();
            }
            match call.caller {
                Protocol::Volcano => {
                    note.last_predicate = Some(note.updated);
                    let passed = call.nodes.iter().zip(verdicts).filter(|(_, verdict)| verdict.is_none());
                    note.offered.extend(passed.map(|(node, _)| self.hasher.hash_one(node.name)));
                }
                Protocol::Kube => {
                    note.unschedulable = fits_nowhere.then(|| {
                        let failed = denials().any(|denial| denial.outlook == Outlook::Failed);
                        Unschedulable { openings, retry_at: failed.then(|| Instant::now() + RETRY_FAILURE_AFTER) }
                    });
                }
            }
            note.unschedulable.is_some()
        })
    }

    /// Whether Volcano calls predicate for the pod, and so places it only where that passed.
    pub fn is_predicated(&self, uid: &str) -> bool {
        let last = self.notes.lock().get(uid).and_then(|note| note.last_predicate);
        last.is_some_and(|at| at.elapsed() < PREDICATE_STANDS)
    }

    pub fn record_denial(&self, uid: &Arc<str>, denial: &Arc<Denial>) {
        self.edit(uid, |note| note.last_denial = Some(denial.clone()));
    }

    pub fn record_offer(&self, uid: &Arc<str>, node: &str) {
        self.edit(uid, |note| note.offered.insert(self.hasher.hash_one(node)));
    }

    pub fn inherit_offer(&self, uid: &Arc<str>, until: Instant) {
        self.edit(uid, |note| note.inherited_offer_ends = until);
    }

    pub fn was_offered(&self, uid: &str, node: &str) -> bool {
        let stands = |note: &Note| {
            note.offered.contains(&self.hasher.hash_one(node)) || Instant::now() < note.inherited_offer_ends
        };
        self.notes.lock().get(uid).is_some_and(stands)
    }

    /// The pods that were lately offered a node, the latest first.
    pub fn offered_within(&self, period: Duration) -> Vec<Arc<str>> {
        let (notes, now) = (self.notes.lock(), Instant::now());
        let is_offered =
            |note: &Note| now < note.inherited_offer_ends || (!note.offered.is_empty() && now < note.updated + period);
        let mut offered: Vec<_> = notes.iter().filter(|(_, note)| is_offered(note)).collect();
        offered.sort_by_key(|(_, note)| now - note.updated);
        offered.into_iter().map(|(uid, _)| uid.clone()).collect()
    }

    /// Remembers a refused commit, and says whether it is time to write another event about the pod.
    pub fn record_refusal(&self, uid: &Arc<str>, node: &str, denial: &Arc<Denial>, steer: bool) -> bool {
        self.edit(uid, |note| {
            let now = Instant::now();
            note.last_denial = Some(denial.clone());
            if steer {
                note.refusals.retain(|(known, _)| known != node && now < note.refusals_end);
                let detail = format_args!("{} (at the last attempt to bind)", denial.detail);
                note.refusals.push((
                    node.into(),
                    Denial::new(denial.denier.clone(), Cause::BindFailed, Outlook::Failed, detail),
                ));
                note.refusals_end = now + STEER_FOR;
            }
            let is_due = note.last_reported.is_none_or(|reported| now > reported + STEER_FOR);
            note.last_reported = if is_due { Some(now) } else { note.last_reported };
            is_due
        })
    }

    pub fn recent_refusals(&self, uid: &str) -> Vec<(Text, Arc<Denial>)> {
        let notes = self.notes.lock();
        let note = notes.get(uid).filter(|note| !note.refusals.is_empty() && Instant::now() < note.refusals_end);
        note.map(|note| note.refusals.clone()).unwrap_or_default()
    }

    pub fn record_victims(&self, uid: &Arc<str>) {
        self.edit(uid, |note| {
            let run = note.victims_offered.filter(|(_, latest)| latest.elapsed() < RUN_ENDS_AFTER);
            note.victims_offered = Some((run.map_or(note.updated, |(first, _)| first), note.updated));
        });
    }

    pub fn are_victims_spared(&self, uid: &str) -> bool {
        let run = self.notes.lock().get(uid).and_then(|note| note.victims_offered);
        run.is_some_and(|(first, latest)| first.elapsed() > SPARED_AFTER && latest.elapsed() < RUN_ENDS_AFTER)
    }

    pub fn last_asked(&self, uid: &str) -> Option<Instant> {
        self.notes.lock().get(uid).filter(|note| note.was_asked).map(|note| note.updated)
    }

    pub fn last_denial(&self, uid: &str) -> Verdict {
        self.notes.lock().get(uid)?.last_denial.clone()
    }

    pub fn unschedulable(&self, uid: &str) -> Option<Unschedulable> {
        self.notes.lock().get(uid)?.unschedulable
    }

    pub fn all_unschedulable(&self) -> Vec<(Arc<str>, Unschedulable)> {
        self.notes.lock().iter().filter_map(|(uid, note)| Some((uid.clone(), note.unschedulable?))).collect()
    }

    pub fn assume_unschedulable(&self, uid: &str) {
        let unschedulable = Some(Unschedulable { openings: 0, retry_at: None });
        self.notes.lock().entry(uid.into()).or_insert_with(|| Note { unschedulable, ..Note::new(Instant::now()) });
    }

    pub fn set_unschedulable(&self, uid: &str, unschedulable: Option<Unschedulable>) {
        if let Some(note) = self.notes.lock().get_mut(uid) {
            note.unschedulable = unschedulable;
        }
    }

    /// A note on a pod that is not known to be pending still lasts a while, since our watch may be late.
    pub fn expire(&self, now: Instant, is_pending: impl Fn(&str) -> bool) {
        self.notes.lock().retain(|uid, note| {
            now < note.updated + STEER_FOR
                || (now < note.updated + KEEP_FOR && (note.unschedulable.is_some() || is_pending(uid)))
        });
    }

    fn edit<T>(&self, uid: &Arc<str>, change: impl FnOnce(&mut Note) -> T) -> T {
        let now = Instant::now();
        let mut notes = self.notes.lock();
        let note = notes.entry(uid.clone()).or_insert_with(|| Note::new(now));
        (note.updated, note.was_asked) = (now, true);
        change(note)
    }
}

impl Note {
    fn new(now: Instant) -> Self {
        Self {
            updated: now,
            was_asked: false,
            offered: HashSet::default(),
            last_predicate: None,
            inherited_offer_ends: now,
            refusals: Vec::new(),
            refusals_end: now,
            last_denial: None,
            last_reported: None,
            unschedulable: None,
            victims_offered: None,
        }
    }
}
