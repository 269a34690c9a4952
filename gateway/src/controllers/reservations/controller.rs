//! Decides what each Reservation needs.

use std::{
    sync::Arc,
    time::{Duration, Instant},
};

use extenders::{
    agents::koordlet::ReservationStatus,
    ledger::{Change, Ledger, Stage},
    model::{Grant, Phase, Reservation},
    objects::{PodFacts, Text},
};
use foldhash::HashSet;
use jiff::{SignedDuration, Timestamp};
use tokio::task::block_in_place;

use super::{
    placer::{Placer, Unplaced},
    writer::{ReservationWriter, Update},
};
use crate::{
    controllers::{
        triggers::{Round, Triggers},
        waiting::LazySnapshot,
        writes::Writes,
    },
    leader::{Leadership, Term},
    scheduling::{Extenders, Settings, is_our_reservation},
};

const PACE: Duration = Duration::from_millis(100);
/// After this a round places no more, so that what it has claimed gets written.
const PLACING_PER_ROUND: Duration = Duration::from_millis(50);
const KEEP_FINISHED: SignedDuration = SignedDuration::from_hours(24);
/// Expiry goes by the wall clock, which may be set while a timer runs.
const LONGEST_TIMER: Duration = Duration::from_secs(600);

struct Controller<'a> {
    writer: &'a ReservationWriter,
    settings: Settings,
    placer: Placer,
    writes: Writes,
}

/// What one round works with.
struct Pass<'a> {
    extenders: Arc<Extenders>,
    snapshot: LazySnapshot<'a>,
    term: Term,
    updates: Vec<(Arc<Reservation>, Update)>,
}

pub async fn manage_reservations(writer: ReservationWriter, leadership: Leadership, settings: Settings) {
    let is_wanted = |change: &Change| matches!(change, Change::Reservation(_) | Change::Node(_) | Change::Opening);
    let mut triggers = Triggers::new(writer.ledger.subscribe(is_wanted), &leadership, PACE);
    let (placer, writes) =
        (Placer::new(writer.ledger.clone(), writer.claims.clone()), Writes::to("update a Reservation"));
    let mut controller = Controller { writer: &writer, settings, placer, writes };
    loop {
        let round = triggers.next([controller.writes.agenda.next_time(), controller.placer.waiting.next_time()]).await;
        let updates = block_in_place(|| controller.decide(&round));
        let updates = updates.into_iter().map(|(it, update)| (it.metadata.name.clone(), writer.write(it, update)));
        controller.writes.run(updates.collect()).await;
    }
}

impl Controller<'_> {
    fn decide(&mut self, round: &Round) -> Vec<(Arc<Reservation>, Update)> {
        let (extenders, snapshot) = (self.settings.current(), LazySnapshot::of(&self.writer.ledger));
        let mut pass = Pass { extenders, snapshot, term: round.term, updates: Vec::new() };
        let changed = self.changed_names(round);
        let due = self.writes.due(changed);
        let mut pending: Vec<_> = due.iter().filter_map(|name| self.tend(name, &mut pass)).collect();
        pending.sort_by(|a, b| a.metadata.creation_timestamp.cmp(&b.metadata.creation_timestamp));

        // Those that have waited get the first chance of any room.
        let (until, mut handled) = (Instant::now() + PLACING_PER_ROUND, HashSet::default());
        self.placer.waiting.begin(&mut pass.snapshot, !pending.is_empty());
        while let Some(name) = self.placer.waiting.next(&mut pass.snapshot, until, |_, _| true) {
            if self.writes.puts_off(&name) {
                self.placer.forget(&name);
            } else if let Some(reservation) = self.tend(&name, &mut pass) {
                self.place(reservation, &mut pass, true);
                handled.insert(name);
            }
        }
        for reservation in pending.into_iter().filter(|it| !handled.contains(&it.metadata.name)) {
            if Instant::now() < until {
                self.place(reservation, &mut pass, false);
            } else {
                self.writes.agenda.add(reservation.metadata.name.clone(), until);
            }
        }
        pass.updates
    }

    fn changed_names(&mut self, round: &Round) -> Vec<Text> {
        let (mut names, mut lost_nodes) = (Vec::new(), HashSet::default());
        for change in &round.changes {
            match change {
                Change::Reservation(name) => names.push(name.clone()),
                Change::Node(node) => lost_nodes.extend(self.writer.ledger.read().node(node).is_none().then_some(node)),
                Change::Opening => names.extend(self.placer.pinned_with_news()),
                Change::Everything => {
                    self.placer.forget_all();
                    names.extend(self.writer.unconfirmed_names());
                }
                Change::PendingPod(_) | Change::Refused(_) | Change::Group(_) => {}
            }
        }
        let is_all = round.is_about_everything();
        if is_all || !lost_nodes.is_empty() {
            let ledger = self.writer.ledger.read();
            let concerned = ledger.reservations().filter(|it| is_all || lost_nodes.contains(&it.node_name));
            names.extend(concerned.map(|it| it.metadata.name.clone()));
        }
        names
    }

    /// Does all but placing it. It returns the Reservation if that is what it needs.
    fn tend(&mut self, name: &Text, pass: &mut Pass) -> Option<Arc<Reservation>> {
        let ledger = &self.writer.ledger;
        let reservation = ledger.read().reservation(name).cloned();
        let reservation = reservation.filter(|it| is_our_reservation(it, &pass.extenders.config));
        let is_unconfirmed = self.writer.is_unconfirmed(name, reservation.as_deref());
        self.writes.agenda.remove(name);
        let Some(reservation) = reservation else {
            self.placer.forget(name);
            return None;
        };
        let now = Timestamp::now();
        let mut status = ReservationStatus::new(&reservation.status, now);
        let is_finished = matches!(reservation.phase, Phase::Succeeded | Phase::Failed);
        let removal = || status.finished_at()?.checked_add(KEEP_FINISHED).ok();
        let deadline = if is_finished { removal() } else { reservation.expires_at };
        let time_left = deadline.map(|at| Duration::try_from(at.duration_since(now)).unwrap_or_default());
        if let Some(left) = time_left.filter(|left| !left.is_zero()) {
            self.writes.agenda.add(name.clone(), Instant::now() + left.min(LONGEST_TIMER));
        }

        let is_over = time_left == Some(Duration::ZERO);
        let update = if is_unconfirmed {
            Some(Update::RetractPlacement)
        } else if is_finished {
            (is_over && reservation.metadata.deletion_timestamp.is_none()).then_some(Update::Delete)
        } else {
            if reservation.has_devices() && ledger.read().node(&reservation.node_name).is_none() {
                status.expire("its node is gone");
            } else if is_over {
                status.expire("its time is up");
            } else if reservation.phase == Phase::Pending {
                return Some(reservation);
            } else {
                status.account(&consumers(&ledger.read(), &reservation), reservation.allocate_once);
            }
            status_update(&reservation, status)
        };
        self.placer.forget(name);
        pass.updates.extend(update.map(|update| (reservation, update)));
        None
    }

    fn place(&mut self, reservation: Arc<Reservation>, pass: &mut Pass, is_offered_room: bool) {
        let mut status = ReservationStatus::new(&reservation.status, Timestamp::now());
        let update = match self.placer.place(&reservation, &pass.extenders.hosting, &mut pass.snapshot, is_offered_room)
        {
            Ok((node, grant)) => {
                status.schedule(&node, &reservation.template);
                Some(Update::Place { grant, status: status.into_value(), term: pass.term })
            }
            Err(Unplaced::Raced) => return self.writes.agenda.add(reservation.metadata.name.clone(), Instant::now()),
            Err(why) => {
                status.refuse(&why.to_string());
                status_update(&reservation, status)
            }
        };
        pass.updates.extend(update.map(|update| (reservation, update)));
    }
}

fn status_update(reservation: &Reservation, status: ReservationStatus) -> Option<Update> {
    let update = if status.has_ended() { Update::End } else { Update::Status };
    Some(status.into_value()).filter(|status| *status != reservation.status).map(update)
}

fn consumers(ledger: &Ledger, reservation: &Reservation) -> Vec<Arc<PodFacts>> {
    let consumes = |grant: &Grant| grant.reservation.as_ref().is_some_and(|used| used.uid == reservation.metadata.uid);
    let pods = ledger.pods_on(&reservation.node_name);
    pods.filter(|(_, stage, grant)| *stage == Stage::Bound && grant.is_some_and(consumes))
        .map(|(pod, ..)| pod.clone())
        .collect()
}
