//! What Volcano's sessions and the planner tell each other about a pending pod. All of it may be lost without harm.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Lessons, Obstacle},
    objects::{PodFacts, Text},
};
use foldhash::HashMap;
use parking_lot::Mutex;

use super::{
    denial::{Denial, Denier, Verdict},
    gate::Flag,
};

/// A refusal keeps a pod from evicting others for this long, which covers the rest of a long session.
const REFUSAL_STANDS: Duration = Duration::from_secs(10);

#[derive(Default)]
pub struct Feedback {
    /// An in-memory cluster has none.
    pub has_planner: Flag,
    pods: Mutex<HashMap<Arc<str>, Note>>,
    /// When a member of each group was last refused.
    groups: Mutex<HashMap<Text, Instant>>,
}

#[derive(Default)]
struct Note {
    lessons: Lessons,
    news: News,
    refusal: Option<Refusal>,
    was_steered: bool,
    stuck: Option<Stuck>,
}

/// What the planner has not heard yet.
#[derive(Default)]
pub struct News {
    pub is_refused: bool,
    /// A nomination that Volcano passed over, or followed in vain.
    pub failed_nomination: Option<Text>,
}

#[derive(Clone)]
pub struct Refusal {
    pub at: Instant,
    /// None if any node would have been refused.
    pub node: Option<Text>,
    pub denial: Arc<Denial>,
    pub is_repeated: bool,
}

/// Why the planner has no node for a pod.
#[derive(Clone)]
pub enum Stuck {
    /// With a remote's words, if one refused some node.
    Alone(Obstacle, Verdict),
    WithGang(Obstacle, Verdict),
    /// Its nominations keep failing, so it rests.
    PassedOver,
    NotNominable,
}

impl Feedback {
    /// Volcano has chosen a node for a pod whose copy carried `nominated`, which may be empty.
    pub(super) fn note_choice(&self, uid: &Arc<str>, nominated: &str, chosen: &str) {
        let mut pods = self.pods.lock();
        if nominated != chosen || pods.contains_key(uid) {
            let note = pods.entry(uid.clone()).or_default();
            if note.lessons.learn(nominated, chosen) {
                note.news.failed_nomination = Some(nominated.into());
            }
        }
    }

    /// `node` is None if any would have been refused.
    pub(super) fn note_refusal(&self, pod: &PodFacts, nominated: &str, node: Option<&str>, denial: &Arc<Denial>) {
        let at = Instant::now();
        self.groups.lock().extend(pod.group.clone().map(|key| (key, at)));
        let mut pods = self.pods.lock();
        let note = pods.entry(pod.uid.clone()).or_default();
        let is_repeated = note.refusal.is_some();
        note.refusal = Some(Refusal { at, node: node.map(Text::from), denial: denial.clone(), is_repeated });
        let Some(node) = node else { return };
        note.news.is_refused = true;
        if node == nominated {
            note.news.failed_nomination = Some(node.into());
        }
        if matches!(denial.denier, Denier::Remote(_)) || denial.is_failure() {
            note.lessons.avoid(node);
        }
    }

    /// Whether the pod may be made to wait one session for its nomination. That happens at most once.
    pub(super) fn may_steer(&self, uid: &str) -> bool {
        self.has_planner.get() && self.pods.lock().get(uid).is_none_or(|it| !it.was_steered && it.stuck.is_none())
    }

    pub(super) fn note_steered(&self, uid: &Arc<str>) {
        self.pods.lock().entry(uid.clone()).or_default().was_steered = true;
    }

    /// Whether Volcano takes the pod for unschedulable only because we refused its choice, and a node may yet be found.
    pub(super) fn awaits_nomination(&self, pod: &PodFacts) -> bool {
        self.has_planner.get()
            && self.last_refused(pod).is_some_and(|at| at.elapsed() < REFUSAL_STANDS)
            && self.stuck(&pod.uid).is_none()
    }

    /// When we last refused Volcano's choice for the pod, or for another of its group.
    pub fn last_refused(&self, pod: &PodFacts) -> Option<Instant> {
        let of_group = pod.group.as_ref().and_then(|key| self.groups.lock().get(key).copied());
        of_group.or_else(|| self.refusal(&pod.uid).map(|refusal| refusal.at))
    }

    pub fn refusal(&self, uid: &str) -> Option<Refusal> {
        self.pods.lock().get(uid)?.refusal.clone()
    }

    pub fn take_news(&self, uid: &str) -> News {
        self.pods.lock().get_mut(uid).map(|note| std::mem::take(&mut note.news)).unwrap_or_default()
    }

    pub fn has_news(&self, uid: &str) -> bool {
        self.pods.lock().get(uid).is_some_and(|note| note.news.is_refused)
    }

    pub fn lessons(&self, uid: &str) -> Lessons {
        self.pods.lock().get(uid).map(|note| note.lessons.clone()).unwrap_or_default()
    }

    pub fn stuck(&self, uid: &str) -> Option<Stuck> {
        self.pods.lock().get(uid)?.stuck.clone()
    }

    pub fn set_stuck(&self, uid: &str, stuck: Option<Stuck>) {
        let mut pods = self.pods.lock();
        match pods.get_mut(uid) {
            Some(note) => note.stuck = stuck,
            None if stuck.is_some() => drop(pods.insert(uid.into(), Note { stuck, ..Note::default() })),
            None => {}
        }
    }

    /// A recent refusal is kept in any case, since our watch may be late.
    pub(super) fn expire(&self, is_pending: impl Fn(&str) -> bool, has_group: impl Fn(&str) -> bool) {
        let is_recent = |at: &Instant| at.elapsed() < REFUSAL_STANDS;
        self.pods
            .lock()
            .retain(|uid, note| is_pending(uid) || note.refusal.as_ref().is_some_and(|it| is_recent(&it.at)));
        self.groups.lock().retain(|key, at| is_recent(at) || has_group(key));
    }
}
