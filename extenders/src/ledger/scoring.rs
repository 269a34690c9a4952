//! Which node, and which of its devices, the configured strategies prefer.

use super::{Applicant, Ledger, Load, NodeIndex, PodFacts, Stage, book::NodeBook, devices::Devices};
use crate::{
    allocation::Grant,
    amounts::{Amounts, WHOLE},
    kind::{DeviceKind, PerKind},
    objects::{Pod, Text},
    pool::Pool,
    refusal::Refusal,
    request::{Privileges, Request},
    strategy::{
        Ranking, Strategies, Strategy,
        least_fragmentation::{Quote, Stock},
    },
};

/// A node that wastes this many percent of a card more than the best one gets half of its score.
/// Schedulers add their own scores to ours, which would drown differences left at their true size.
const HALVING_WASTE: f32 = 1.0;

/// The hosted extenders that the config turns on.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Hosting {
    pub extenders: Vec<Hosted>,
    pub privileges: Privileges,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Hosted {
    pub kind: DeviceKind,
    pub resources: Vec<Text>,
    pub strategy: Strategy,
    pub weight: u32,
}

/// How good a node is for a pod. A reservation that serves the pod outranks any score.
#[derive(Clone, Copy, Debug, Default, PartialEq, PartialOrd)]
pub(super) struct Merit {
    reservation: Option<u32>,
    score: f32,
}

/// Scores nodes for one pod.
pub(super) struct Judge<'a> {
    ledger: &'a Ledger,
    applicant: &'a Applicant,
    strategies: Strategies,
    gpu_weight: f32,
    rdma_weight: f32,
}

impl Hosting {
    /// Both extenders, with every name that they understand.
    pub fn all(strategy: Strategy) -> Self {
        let hosted = |kind: DeviceKind| {
            let resources = kind.resource_names().iter().map(|name| (*name).into()).collect();
            Hosted { kind, resources, strategy, weight: 1 }
        };
        Self { extenders: DeviceKind::ALL.map(hosted).into(), privileges: Privileges::default() }
    }

    pub fn hosts(&self, resource: &str) -> bool {
        self.extenders.iter().any(|hosted| hosted.resources.iter().any(|name| name == resource))
    }

    /// The combined weight of the extenders that the request needs.
    pub fn weight_for(&self, request: &Request) -> u32 {
        request.demands().filter_map(|demand| self.of_kind(demand.kind)).map(|hosted| hosted.weight).sum()
    }

    pub(super) fn kinds(&self) -> PerKind<bool> {
        PerKind::from_fn(|kind| self.of_kind(kind).is_some())
    }

    fn of_kind(&self, kind: DeviceKind) -> Option<&Hosted> {
        self.extenders.iter().find(|hosted| hosted.kind == kind)
    }
}

impl Ledger {
    /// A score from 0 to 100 for each node, the best getting 100. Plans count, so a node that they
    /// fill scores 0, as does one that we do not know.
    pub fn scores<'a>(&self, applicant: &Applicant, nodes: impl IntoIterator<Item = &'a str>) -> Vec<f32> {
        let (judge, own) = (self.judge(applicant), self.nodes_claimed_by(&applicant.facts.uid));
        let merit_of = |name: &str| {
            let index = *self.book_of.get(name)?;
            let book = &self.books[index as usize];
            if !own.contains(&Some(index)) {
                return judge.merit(book);
            }
            let others = applicant.others_from(Stage::Planned);
            let (devices, spare) = (book.devices(others), book.spare_after(others));
            judge.merit_with(&devices, book.stock_of(&devices, spare).as_ref(), spare)
        };
        let merits: Vec<Option<Merit>> = nodes.into_iter().map(merit_of).collect();
        let best = merits.iter().flatten().copied().reduce(|best, merit| if merit > best { merit } else { best });
        merits
            .into_iter()
            .map(|merit| merit.zip(best).map_or(0.0, |(merit, best)| judge.against(merit, best)))
            .collect()
    }

    pub(super) fn judge<'a>(&'a self, applicant: &'a Applicant) -> Judge<'a> {
        let preference = applicant.request.as_ref().and_then(Request::preference);
        let strategy =
            |kind| preference.or(self.hosting.of_kind(kind).map(|hosted| hosted.strategy)).unwrap_or_default();
        let weight = |kind| self.hosting.of_kind(kind).map_or(1.0, |hosted| hosted.weight as f32);
        let strategies = Strategies { gpu: strategy(DeviceKind::Gpu), rdma: strategy(DeviceKind::Rdma) };
        Judge {
            ledger: self,
            applicant,
            strategies,
            gpu_weight: weight(DeviceKind::Gpu),
            rdma_weight: weight(DeviceKind::Rdma),
        }
    }

    /// Adds a pod that is new to us, pending or running, to the forecast.
    pub(super) fn learn_shape(&mut self, pod: &Pod, facts: &PodFacts) {
        let request = facts.asks_for(DeviceKind::Gpu).then(|| Request::of(pod, |_| true).ok()).flatten().flatten();
        if self.packer.learn(pod, facts.load, request.as_ref().and_then(|request| request.demand(DeviceKind::Gpu))) {
            self.reprice();
        }
    }

    pub(super) fn reprice(&mut self) {
        let is_used =
            self.hosting.of_kind(DeviceKind::Gpu).is_some_and(|gpu| gpu.strategy == Strategy::LeastFragmentation);
        if is_used && self.is_synced() {
            let largest = &self.largest;
            let could_fit =
                |cards: u32, load| i64::from(cards) * WHOLE <= largest.gpu_percent && largest.load.covers(load);
            self.packer.reprice(&self.books.iter().filter_map(NodeBook::stock).collect::<Vec<_>>(), could_fit);
        }
    }

    /// Call it whenever the node's labels, allocatable or cards may have changed.
    pub(super) fn classify(&mut self, index: NodeIndex) {
        let book = &mut self.books[index as usize];
        let Some(Ok(inventory)) = &book.inventory else { return };
        let pool = book.pool(inventory, |_| false);
        let card_bytes = pool.free_devices(DeviceKind::Gpu).map(|(total, _)| total.memory).max().unwrap_or(0);
        book.class = self.packer.class_of(book.node.as_deref(), card_bytes);
        book.refresh();
        self.largest.gpu_percent = self.largest.gpu_percent.max(pool.capacity(DeviceKind::Gpu).ratio);
        let (largest, own) = (&mut self.largest.load, book.allocatable);
        *largest =
            Load { milli_cpu: largest.milli_cpu.max(own.milli_cpu), memory: largest.memory.max(own.memory), pods: 1 };
    }
}

/// The most that any GPU node has had.
#[derive(Default)]
pub(super) struct Largest {
    load: Load,
    gpu_percent: i64,
}

impl Judge<'_> {
    /// None when the pod's devices do not fit, with every claim and plan counted.
    pub fn merit(&self, book: &NodeBook) -> Option<Merit> {
        self.merit_with(book.planned(), book.stock(), book.spare)
    }

    pub fn allocate(&self, book: &NodeBook, pool: &Pool, request: &Request) -> Result<Grant, Refusal> {
        let stock = Stock::of(pool, book.class, book.spare_after(self.applicant.others_from(Stage::Planned)));
        pool.allocate(request, &Choice { cards: self.quote(Some(&stock)), otherwise: self.strategies })
    }

    fn merit_with(&self, devices: &Devices, stock: Option<&Stock>, spare: Load) -> Option<Merit> {
        let Some(request) = &self.applicant.request else {
            return Some(Merit { reservation: None, score: self.gpu_score(devices.open_pool(), stock, spare) });
        };
        let Some((pool, request)) = devices.serving(request).ok()? else { return Some(Merit::default()) };
        pool.fits(request).ok()?;
        let asks_for_cards = request.demand(DeviceKind::Gpu).is_some();
        let gpu = if asks_for_cards { self.gpu_score(Some(pool), stock, spare) } else { 0.0 };
        let rdma = match self.strategies.rdma {
            // Cards are the dear part, so they alone choose the node.
            Strategy::LeastFragmentation if asks_for_cards => 0.0,
            strategy => strategy.node_score(pool, request, DeviceKind::Rdma),
        };
        Some(Merit {
            reservation: pool.reservation_rank(request),
            score: self.gpu_weight * gpu + self.rdma_weight * rdma,
        })
    }

    /// From 0 to 100, but for `LeastFragmentation`, whose score is minus the waste.
    fn gpu_score(&self, pool: Option<&Pool>, stock: Option<&Stock>, spare: Load) -> f32 {
        let request = self.applicant.request.as_ref();
        let left = spare.minus(self.applicant.facts.load);
        let part = |left: f32, of: i64| (left / of.max(1) as f32).clamp(0.0, 1.0);
        let cpu_left = part(left.milli_cpu as f32, self.ledger.largest.load.milli_cpu);
        match (self.strategies.gpu, pool.zip(request)) {
            (Strategy::LeastFragmentation, _) => self.quote(stock).map_or(0.0, |quote| -quote.waste),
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
                (100.0 - 50.0 * (cpu_left + part(gpu_left, self.ledger.largest.gpu_percent))).floor()
            }
            (strategy, Some((pool, request))) => strategy.node_score(pool, request, DeviceKind::Gpu),
            (Strategy::LeastAllocated, None) => 100.0 * cpu_left,
            (Strategy::MostAllocated, None) => 100.0 * (1.0 - cpu_left),
        }
    }

    fn quote(&self, stock: Option<&Stock>) -> Option<Quote<'_>> {
        let demand = self.applicant.request.as_ref().and_then(|request| request.demand(DeviceKind::Gpu));
        let stock = stock.filter(|_| self.strategies.gpu == Strategy::LeastFragmentation)?;
        self.ledger.packer.quote(stock, self.applicant.facts.load, demand)
    }

    /// At least 1, so that any node that fits beats one that plans have filled.
    fn against(&self, merit: Merit, best: Merit) -> f32 {
        let asks_for_cards =
            self.applicant.request.as_ref().is_some_and(|request| request.demand(DeviceKind::Gpu).is_some());
        let is_waste = asks_for_cards && self.strategies.gpu == Strategy::LeastFragmentation;
        let share = match () {
            () if merit.score >= best.score => 1.0,
            () if is_waste => 1.0 / (1.0 + (best.score - merit.score) / (self.gpu_weight * HALVING_WASTE)),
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
    otherwise: Strategies,
}

impl Ranking for Choice<'_> {
    fn rank(&self, kind: DeviceKind, total: &Amounts, free: &Amounts, taken: &Amounts) -> i64 {
        match self.cards.filter(|_| kind == DeviceKind::Gpu) {
            Some(quote) => quote.rank(kind, total, free, taken),
            None => self.otherwise.rank(kind, total, free, taken),
        }
    }
}
