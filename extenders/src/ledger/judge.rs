//! Which node, and which of its devices, the configured strategies prefer for one pod.

use super::{
    applicant::Applicant,
    book::NodeBook,
    claim::{Claim, Stage},
    devices::Devices,
    hosting::Hosting,
    rejection::Rejection,
    replicas::{Replicas, sparing_idle_cards},
};
use crate::{
    allocate::{Pool, PriceList, Quote, Ranking, Refusal, Stock},
    model::{Amounts, Demand, DeviceKind, DeviceSet, Family, Grant, PerKind, Request, Strategy},
    objects::Load,
};

/// A node that wastes this many percent of a card more than the best one gets half of its score.
/// Schedulers add their own scores to ours, which would drown differences left at their true size.
const HALVING_WASTE: f32 = 1.0;

/// How good a node is for a pod. A reservation that serves the pod outranks any score.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) struct Merit {
    pub reservation: Option<u32>,
    pub score: f32,
}

/// The most that any GPU node has had.
#[derive(Clone, Copy, Default)]
pub(super) struct Largest {
    pub load: Load,
    pub gpu_percent: i64,
}

pub(super) struct Judge<'a> {
    pub applicant: &'a Applicant,
    /// Whether its replicas are kept apart.
    is_spread: bool,
    prices: &'a PriceList,
    largest: Largest,
    strategies: PerKind<Strategy>,
    weights: PerKind<f32>,
}

impl<'a> Judge<'a> {
    pub fn new(
        applicant: &'a Applicant,
        hosting: &Hosting,
        prices: &'a PriceList,
        largest: Largest,
        is_spread: bool,
    ) -> Self {
        let preference = applicant.request.as_ref().and_then(|request| request.preference);
        let configured = |kind| hosting.of_kind(kind).map(|hosted| hosted.strategy);
        let strategies = PerKind::from_fn(|kind| preference.or(configured(kind)).unwrap_or_default());
        let weights = PerKind::from_fn(|kind| hosting.of_kind(kind).map_or(1.0, |hosted| hosted.weight as f32));
        Self { applicant, is_spread, prices, largest, strategies, weights }
    }

    /// Chooses devices that are free of every claim from `firmness` up, and of softer ones if possible.
    pub fn choose(
        &self,
        book: &NodeBook,
        firmness: Stage,
        stays: impl Fn(&Claim) -> bool,
    ) -> Result<Option<Grant>, Rejection> {
        let applicant = self.applicant;
        let Some(request) = &applicant.request else { return Ok(None) };
        let devices_from = |stage| book.devices(|claim| applicant.others_from(stage)(claim) && stays(claim));

        let required = devices_from(firmness);
        let Some((pool, request)) = required.serving(request)? else { return Ok(None) };
        if let Some(earlier) = earlier_grant(book, applicant).filter(|grant| pool.admits(request, grant)) {
            return Ok(Some(earlier.clone()));
        }
        let is_present = |stage: &Stage| {
            book.claims.iter().any(|claim| claim.stage == *stage && claim.pod.uid != applicant.facts.uid)
        };
        let around_softer_claims = |stage| {
            let grant = self.allocate(book, devices_from(stage).open_pool()?, request).ok()?;
            pool.admits(request, &grant).then_some(grant)
        };
        let softer = [Stage::Planned, Stage::Tentative].into_iter().filter(|stage| *stage < firmness);
        let grant = softer.filter(is_present).find_map(around_softer_claims);
        grant
            .map_or_else(|| self.allocate(book, pool, request), Ok)
            .map(Some)
            .map_err(|refusal| Rejection::Devices(required.agent, refusal))
    }

    /// None when the pod's devices do not fit, with every claim and plan counted.
    pub fn merit(&self, book: &NodeBook) -> Option<Merit> {
        self.merit_with(book, book.planned(), book.stock(), book.spare)
    }

    fn allocate(&self, book: &NodeBook, pool: &Pool, request: &Request) -> Result<Grant, Refusal> {
        let stock = Stock::of(pool, book.class, book.spare_after(self.applicant.others_from(Stage::Planned)));
        let (cards, shunned) = self.quote(book, Some(&stock), Some((pool, request))).unzip();
        pool.allocate(request, &Choice { cards, shunned: shunned.unwrap_or_default(), otherwise: self.strategies })
    }

    pub fn merit_with(&self, book: &NodeBook, devices: &Devices, stock: Option<&Stock>, spare: Load) -> Option<Merit> {
        let Some(request) = &self.applicant.request else {
            return Some(Merit {
                reservation: None,
                score: self.gpu_score(book, devices.open_pool(), None, stock, spare),
            });
        };
        let Some((pool, request)) = devices.serving(request).ok()? else { return Some(Merit::default()) };
        pool.fits(request).ok()?;
        let asks_for_cards = request.demand(DeviceKind::Gpu).is_some();
        let score = |kind: DeviceKind| match (kind.family(), self.strategies[kind]) {
            (Family::Card, _) => self.gpu_score(book, Some(pool), Some(request), stock, spare),
            // Cards are the dear part, so they alone choose the node.
            (Family::Percent, Strategy::LeastFragmentation) if asks_for_cards => 0.0,
            (Family::Percent, strategy) => strategy.node_score(pool, request, kind),
        };
        let score = request.demands().map(|demand| self.weights[demand.kind] * score(demand.kind)).sum();
        Some(Merit { reservation: pool.reservation_rank(request), score })
    }

    /// From 0 to 100, but for `LeastFragmentation`, whose score is minus the waste.
    fn gpu_score(
        &self,
        book: &NodeBook,
        pool: Option<&Pool>,
        request: Option<&Request>,
        stock: Option<&Stock>,
        spare: Load,
    ) -> f32 {
        let left = spare.minus(self.applicant.facts.load);
        let part = |left: f32, of: i64| (left / of.max(1) as f32).clamp(0.0, 1.0);
        let cpu_left = part(left.milli_cpu as f32, self.largest.load.milli_cpu);
        match (self.strategies[DeviceKind::Gpu], pool.zip(request)) {
            (Strategy::LeastFragmentation, _) => {
                self.quote(book, stock, pool.zip(request)).map_or(0.0, |(quote, _)| -quote.waste)
            }
            (Strategy::BestFit, _) => {
                let taken = |pool: &Pool| {
                    let (demand, capacity) = (request?.demand(DeviceKind::Gpu)?, pool.capacity(DeviceKind::Gpu));
                    Some(
                        demand.each.times(demand.count)[demand.size_dimension()] as f32
                            / capacity[demand.size_dimension()].max(1) as f32
                            * capacity.ratio as f32,
                    )
                };
                let gpu_left =
                    pool.map_or(0.0, |pool| pool.unreserved(DeviceKind::Gpu).ratio as f32 - taken(pool).unwrap_or(0.0));
                (100.0 - 50.0 * (cpu_left + part(gpu_left, self.largest.gpu_percent))).floor()
            }
            (strategy, Some((pool, request))) => strategy.node_score(pool, request, DeviceKind::Gpu),
            (Strategy::LeastAllocated, None) => 100.0 * cpu_left,
            (Strategy::MostAllocated, None) => 100.0 * (1.0 - cpu_left),
        }
    }

    /// With the cards that it keeps off.
    fn quote(
        &self,
        book: &NodeBook,
        stock: Option<&Stock>,
        served: Option<(&Pool, &Request)>,
    ) -> Option<(Quote<'_>, DeviceSet)> {
        let demand = served.and_then(|(_, request)| request.demand(DeviceKind::Gpu));
        let stock = stock.filter(|_| self.strategies[DeviceKind::Gpu] == Strategy::LeastFragmentation)?;
        let quote_on = |stock: &Stock| {
            let quote = self.prices.quote(stock, self.applicant.facts.load, demand)?;
            Some(if self.is_spread && demand.is_some_and(Demand::is_share) { sparing_idle_cards(quote) } else { quote })
        };
        let quote = quote_on(stock)?;
        let replicas = self.is_spread.then(|| Replicas::on(book, &self.applicant.facts)).flatten();
        Some(match replicas.zip(served.zip(demand)) {
            Some((replicas, ((pool, _), demand))) => {
                let apart = stock.shunning(pool, replicas.cards, demand).and_then(|stock| quote_on(&stock));
                replicas.cheaper_of(quote, apart)
            }
            None => (quote, DeviceSet::NONE),
        })
    }

    /// At least 1, so that any node that fits beats one that plans have filled.
    pub fn against(&self, merit: Merit, best: Merit) -> f32 {
        let asks_for_cards =
            self.applicant.request.as_ref().is_some_and(|request| request.demand(DeviceKind::Gpu).is_some());
        let is_waste = asks_for_cards && self.strategies[DeviceKind::Gpu] == Strategy::LeastFragmentation;
        let share = match () {
            () if merit.score >= best.score => 1.0,
            () if is_waste => {
                1.0 / (1.0 + (best.score - merit.score) / (self.weights[DeviceKind::Gpu] * HALVING_WASTE))
            }
            () => merit.score / best.score,
        };
        let ceiling = match merit.reservation {
            rank if rank == best.reservation => 99.0,
            Some(_) => 49.0,
            None => 1.0,
        };
        1.0 + ceiling * share
    }
}

struct Choice<'a> {
    cards: Option<Quote<'a>>,
    shunned: DeviceSet,
    otherwise: PerKind<Strategy>,
}

impl Ranking for Choice<'_> {
    fn rank(&self, kind: DeviceKind, total: &Amounts, free: &Amounts, taken: &Amounts) -> i64 {
        match self.cards.filter(|_| kind == DeviceKind::Gpu) {
            Some(quote) => quote.rank(kind, total, free, taken),
            None => self.otherwise.rank(kind, total, free, taken),
        }
    }

    fn shunned(&self, kind: DeviceKind) -> DeviceSet {
        if kind == DeviceKind::Gpu { self.shunned } else { DeviceSet::NONE }
    }
}

/// A grant chosen for a caller's copy of the pod is reused only if the real pod asks for the same.
fn earlier_grant<'a>(book: &'a NodeBook, applicant: &Applicant) -> Option<&'a Grant> {
    let claim = book.claim(&applicant.facts.uid).filter(|claim| claim.pod.extended == applicant.facts.extended)?;
    claim.grant.as_ref()
}
