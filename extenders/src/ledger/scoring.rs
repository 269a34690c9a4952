//! Which node, and which of its devices, the configured strategies prefer.

use super::{
    Applicant, Ledger, Stage,
    book::{Devices, NodeBook},
};
use crate::{
    allocation::Grant,
    kind::DeviceKind,
    objects::Text,
    pool::Pool,
    refusal::Refusal,
    request::Request,
    strategy::{Strategies, Strategy},
};

/// The hosted extenders that the config turns on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hosting(pub Vec<Hosted>);

#[derive(Clone, Debug, PartialEq)]
pub struct Hosted {
    pub kind: DeviceKind,
    pub resources: Vec<Text>,
    pub strategy: Strategy,
    pub weight: u32,
}

/// How good a node is for a pod. A reservation that serves the pod outranks any score.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub(super) struct Merit {
    reservation: Option<u32>,
    score: f32,
}

impl Hosting {
    /// Both extenders, with every name that they understand.
    pub fn all(strategy: Strategy) -> Self {
        let hosted = |kind: DeviceKind| {
            let resources = kind.resource_names().iter().map(|name| (*name).into()).collect();
            Hosted { kind, resources, strategy, weight: 1 }
        };
        Self(DeviceKind::ALL.map(hosted).into())
    }

    pub fn hosts(&self, resource: &str) -> bool {
        self.0.iter().any(|hosted| hosted.resources.iter().any(|name| name == resource))
    }

    /// The combined weight of the extenders that the request needs.
    pub fn weight_for(&self, request: &Request) -> u32 {
        self.needed_by(request).map(|hosted| hosted.weight).sum()
    }

    fn needed_by<'a>(&'a self, request: &'a Request) -> impl Iterator<Item = &'a Hosted> {
        self.0.iter().filter(|hosted| request.demand(hosted.kind).is_some())
    }

    fn strategy(&self, kind: DeviceKind, request: &Request) -> Strategy {
        let configured = || self.0.iter().find(|hosted| hosted.kind == kind).map(|hosted| hosted.strategy);
        request.preference().or_else(configured).unwrap_or_default()
    }
}

impl Ledger {
    /// A score from 0 to 100 for each node, the best getting 100. Plans count, so a node that they
    /// fill scores 0, as does one that we do not know.
    pub fn scores<'a>(&self, applicant: &Applicant, nodes: impl IntoIterator<Item = &'a str>) -> Vec<f32> {
        let own = self.nodes_claimed_by(&applicant.facts.uid);
        let merit_of = |name: &str| {
            let index = *self.book_of.get(name)?;
            let book = &self.books[index as usize];
            if own.contains(&Some(index)) {
                self.merit(book, &book.devices(applicant.others_from(Stage::Planned)), applicant)
            } else {
                self.merit(book, book.planned(), applicant)
            }
        };
        let merits: Vec<Option<Merit>> = nodes.into_iter().map(merit_of).collect();
        let best = merits.iter().flatten().copied().reduce(|best, merit| if merit > best { merit } else { best });
        merits.into_iter().map(|merit| merit.zip(best).map_or(0.0, |(merit, best)| merit.against(best))).collect()
    }

    /// None when the pod's devices do not fit.
    pub(super) fn merit(&self, _book: &NodeBook, devices: &Devices, applicant: &Applicant) -> Option<Merit> {
        let unscored = Merit { reservation: None, score: 0.0 };
        let Some(request) = &applicant.request else { return Some(unscored) };
        let Some(pool) = devices.pool_for(request).ok()? else { return Some(unscored) };
        pool.fits(request).ok()?;
        let weighted = |hosted: &Hosted| {
            hosted.weight as f32 * self.hosting.strategy(hosted.kind, request).node_score(pool, request, hosted.kind)
        };
        Some(Merit {
            reservation: pool.reservation_rank(request),
            score: self.hosting.needed_by(request).map(weighted).sum(),
        })
    }

    pub(super) fn allocate(
        &self,
        _book: &NodeBook,
        pool: &Pool,
        _applicant: &Applicant,
        request: &Request,
    ) -> Result<Grant, Refusal> {
        let strategy = |kind| self.hosting.strategy(kind, request);
        pool.allocate(request, &Strategies { gpu: strategy(DeviceKind::Gpu), rdma: strategy(DeviceKind::Rdma) })
    }
}

impl Merit {
    /// At least 1, so that any node that fits beats one that plans have filled.
    fn against(self, best: Self) -> f32 {
        let share = if best.score > 0.0 { (self.score / best.score).min(1.0) } else { 1.0 };
        let ceiling = match self.reservation {
            rank if rank == best.reservation => 100.0,
            Some(_) => 50.0,
            None => 2.0,
        };
        (ceiling * share).max(1.0)
    }
}
