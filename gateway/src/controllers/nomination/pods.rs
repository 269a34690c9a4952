//! One look at one pod: keep its nomination, withdraw it, or plan one.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    ledger::{Obstacle, Rule},
    objects::Pod,
};

use super::{
    claiming::claim_all,
    state::{Candidate, Pass, Planner, RECHECK, Unit, Unready, is_held, rest_after},
    write::Step,
};
use crate::scheduling::{Occasion, Stuck, nominable, our_nomination};

/// The longest that a new pod waits for its PodGroup and the rest of its gang.
const GROUP_WAIT: Duration = Duration::from_secs(2);

/// Why a pod is looked at, beyond a change or a timer.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum Prompt {
    None,
    Room,
    Refusal,
}

impl Planner {
    pub(super) fn look(&mut self, pass: &mut Pass, pod: &Arc<Pod>, mut prompt: Prompt) {
        let (uid, scheduling) = (&pod.metadata.uid, self.scheduling.clone());
        if self.tracked(uid).is_busy {
            // Room that it is offered meanwhile must not be missed, so it starts afresh afterwards.
            self.waiting.list.remove(&Unit::Pod(uid.clone()));
            return;
        }
        if scheduling.ledger.read().is_placed(uid) {
            // A preempt action may place it where it needs no eviction, and never bind it. The next refusal must count.
            if prompt == Prompt::Room || scheduling.feedback.has_news(uid) {
                scheduling.feedback.set_stuck(uid, None);
            }
            self.waiting.list.remove(&Unit::Pod(uid.clone()));
            return self.release(pass, pod);
        }
        let news = scheduling.feedback.take_news(uid);
        if news.is_refused && prompt == Prompt::None {
            prompt = Prompt::Refusal;
        }
        let tracked = self.tracked(uid);
        let failed = news.failed_nomination.or(tracked.failed_nomination.take());
        match failed.filter(|node| *node == pod.status.nominated_node_name) {
            // Volcano's own nomination stands while its victims leave.
            Some(node) if our_nomination(pod).is_some() || !scheduling.ledger.read().is_being_vacated(&node) => {
                tracked.note_failure(pass.now);
                self.withdraw(pass, pod);
            }
            _ => match our_nomination(pod) {
                Some(node) => self.review_nomination(pass, pod, node),
                None => self.plan(pass, pod, prompt),
            },
        }
    }

    pub(super) fn withdraw(&mut self, pass: &mut Pass, pod: &Pod) {
        let (uid, node) = (&pod.metadata.uid, &pod.status.nominated_node_name);
        // It is tried again if the write meets a conflict.
        self.tracked(uid).failed_nomination = Some(node.clone());
        self.begin_write(pass, vec![(uid.clone(), Step::Withdraw(node.clone()))]);
    }

    /// Also renews the plan behind the nomination, which a new leader does not have yet.
    fn review_nomination(&mut self, pass: &mut Pass, pod: &Arc<Pod>, node: &str) {
        let (uid, begun, idle) = (&pod.metadata.uid, Instant::now(), self.idle);
        if self.tracked(uid).is_nomination_stale(pass.now, idle) {
            self.tracked(uid).note_unused(pass.now);
            return self.withdraw(pass, pod);
        }
        let applicant = nominable(&pass.extenders, &self.scheduling.volcano, pod, Occasion::AfterRefusal);
        if !applicant.is_some_and(|applicant| self.scheduling.claims.renew_plan(&self.nominee(applicant), node)) {
            self.tracked(uid).note_failure(pass.now);
            return self.withdraw(pass, pod);
        }
        if is_held(pod) {
            return self.release(pass, pod);
        }
        let next = rest_after(begun, RECHECK);
        self.tracked(uid).not_before = next;
        self.clock_needed_until = self.clock_needed_until.max(next + RECHECK);
        self.look_at(uid.clone(), next);
    }

    fn plan(&mut self, pass: &mut Pass, pod: &Arc<Pod>, prompt: Prompt) {
        let (uid, unit) = (&pod.metadata.uid, Unit::Pod(pod.metadata.uid.clone()));
        let candidate = match self.candidate(pass, pod) {
            Ok(candidate) => candidate,
            Err(unready) => {
                self.waiting.list.remove(&unit);
                return self.leave(pass, pod, if let Unready::Barred(stuck) = unready { stuck } else { None });
            }
        };
        let (is_unseen, is_incomplete, has_topology, is_gang) = {
            let ledger = self.scheduling.ledger.read();
            let group = ledger.group_of(&candidate.applicant.facts);
            group.map(|it| (it.min_member == 0, it.is_incomplete(), it.has_topology, it.is_gang())).unwrap_or_default()
        };
        let (is_ahead, wait_ends) = (candidate.occasion == Occasion::Ahead, self.tracked(uid).first_seen + GROUP_WAIT);
        let awaits_group = is_ahead && pass.now < wait_ends && (is_unseen || is_incomplete);
        if !(awaits_group || has_topology || is_gang) {
            return self.plan_alone(pass, candidate, prompt);
        }
        self.waiting.list.remove(&unit);
        match &candidate.applicant.facts.group {
            _ if awaits_group => self.look_at(uid.clone(), wait_ends),
            Some(key) if !(is_ahead && (is_incomplete || has_topology)) => {
                self.plan_gang_of(pass, key, &candidate.applicant, prompt);
            }
            _ => self.leave(pass, pod, None),
        }
    }

    fn plan_alone(&mut self, pass: &mut Pass, Candidate { applicant, occasion }: Candidate, prompt: Prompt) {
        let (pod, begun) = (applicant.pod.clone(), Instant::now());
        let (uid, unit) = (&pod.metadata.uid, Unit::Pod(pod.metadata.uid.clone()));
        if prompt != Prompt::Room && self.waiting.list.has_unchanged(&unit, &applicant) {
            return self.release(pass, &pod);
        }
        let mut nominees = [(self.nominee(applicant), occasion)];
        if self.needs_advice(pass, &nominees[0]) && pass.snapshot.get().best_node(&nominees[0].0).is_ok() {
            self.consult(pass, nominees.into());
            self.waiting.list.remove(&unit);
            return;
        }
        let [(nominee, _)] = &mut nominees;
        let denial = self.take_answer(nominee);
        let outcome = claim_all(&self.scheduling.claims, pass.snapshot.get(), [(&*nominee, None)]);
        if outcome != Err(Obstacle::NoRoom) {
            self.waiting.list.remove(&unit);
        }
        let obstacle = match outcome {
            Ok(batch) => return self.begin_write(pass, batch),
            Err(obstacle) => obstacle,
        };
        // A rule may cease to stand in the way with no opening. Volcano then tries the pod, and a refusal prompts us.
        match obstacle {
            Obstacle::NoRoom => {
                self.waiting.list.insert(unit, std::slice::from_ref(&nominee.applicant), pass.snapshot.get().openings())
            }
            Obstacle::RuledOut(Rule::Remote) => self.tracked(uid).note_failure(pass.now),
            Obstacle::RuledOut(_) => {}
        }
        self.tracked(uid).not_before = rest_after(begun, Duration::ZERO);
        self.leave(pass, &pod, Some(Stuck::Alone(obstacle, denial)));
    }
}
