//! The best of all nodes for one pod: first by what is likely to pass the scheduler, then by Reservations, then by the
//! pod's soft rules, and only then by packing and the remotes' scores.

use std::sync::Arc;

use super::{
    book::NodeBook,
    judge::{Judge, Merit},
    node_rules::Purpose,
    rules::{Rule, Standings},
};

/// What Volcano's `nodeorder` takes off by default for a `PreferNoSchedule` taint.
const AVOIDED: f32 = 300.0;

/// Why no node was found.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Obstacle {
    /// Only an opening can change that.
    NoRoom,
    /// Some nodes have room, and this rule bars the most of them.
    RuledOut(Rule),
}

pub(super) struct Search<'a> {
    pub judge: Judge<'a>,
    pub books: &'a [Arc<NodeBook>],
    pub purpose: Purpose,
    pub standings: Standings,
    /// The weight of the hosted extenders' score beside the remotes'. None if no remote has scored.
    pub weight: Option<f32>,
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
struct Rank {
    trust: i32,
    reservation: Option<u32>,
    wish: f32,
    likeness: i32,
    with_advice: f32,
    score: f32,
}

impl Search<'_> {
    /// Its position, once every claim and plan is counted. The first of equals wins.
    pub fn best(&self) -> Option<usize> {
        let top = self.top_merit();
        let mut best: Option<(Rank, usize)> = None;
        for (at, merit) in self.with_room(false) {
            let is_better = |rank: Rank| best.is_none_or(|(best, _)| rank > best);
            // The scheduler's rules cost more than a score, so only a new best is put to them.
            let rank = self.rank(at, merit, top);
            if is_better(rank) && self.accepts(at) {
                best = Some((self.with_taints(at, rank), at)).filter(|(rank, _)| is_better(*rank)).or(best);
            }
        }
        best.map(|(_, at)| at)
    }

    /// The positions of up to `most` nodes that could take the pod, the best first.
    pub fn ranked(&self, most: usize) -> Vec<usize> {
        let with_room = self.with_room(false);
        let mut ranked: Vec<_> =
            with_room.map(|(at, it)| (self.with_taints(at, self.rank(at, it, None)), at)).collect();
        ranked.sort_by(|(a, _), (b, _)| b.partial_cmp(a).unwrap_or(std::cmp::Ordering::Equal));
        ranked.into_iter().map(|(_, at)| at).filter(|at| self.accepts(*at)).take(most).collect()
    }

    pub fn obstacle(&self) -> Obstacle {
        let barred = self.with_room(true).filter(|(at, _)| self.accepts(*at));
        let mut rules: Vec<Rule> = barred.filter_map(|(at, _)| self.standings.of(at).barred_by).collect();
        rules.sort_unstable();
        // A remote is asked only about nodes that nothing else bars, so it alone stands in the way there.
        let commonest = rules.chunk_by(PartialEq::eq).max_by_key(|same| (same[0] == Rule::Remote, same.len()));
        commonest.map_or(Obstacle::NoRoom, |same| Obstacle::RuledOut(same[0]))
    }

    fn with_room(&self, are_barred: bool) -> impl Iterator<Item = (usize, Merit)> {
        let load = self.judge.applicant.facts.load;
        let books = self.books.iter().enumerate();
        let books = books.filter(move |(at, _)| self.standings.of(*at).barred_by.is_some() == are_barred);
        books
            .filter(move |(_, book)| book.spare.covers(load))
            .filter_map(|(at, book)| Some((at, self.judge.merit(book)?)))
    }

    fn accepts(&self, at: usize) -> bool {
        self.books[at].accepts(self.judge.applicant, self.purpose)
    }

    /// Needed only to put merits on the remotes' scale.
    fn top_merit(&self) -> Option<Merit> {
        self.weight?;
        self.with_room(false).map(|(_, merit)| merit).reduce(|top, merit| if merit > top { merit } else { top })
    }

    fn rank(&self, at: usize, merit: Merit, top: Option<Merit>) -> Rank {
        let (standing, Merit { reservation, score }) = (self.standings.of(at), merit);
        let own = self.weight.zip(top).map_or(0.0, |(weight, top)| weight * self.judge.against(merit, top));
        Rank {
            trust: standing.trust,
            reservation,
            wish: standing.wish,
            likeness: standing.likeness,
            with_advice: own + standing.advice,
            score,
        }
    }

    fn with_taints(&self, at: usize, rank: Rank) -> Rank {
        let is_avoided = self.books[at].asks_to_be_avoided(self.judge.applicant);
        Rank { wish: rank.wish - if is_avoided { AVOIDED } else { 0.0 }, ..rank }
    }
}
