//! Scores for a scheduler, and the forecast behind them.

use std::sync::Arc;

use super::{
    applicant::Applicant, book::NodeIndex, change::Change, claim::Stage, hosting::Hosting, judge::Merit, state::Ledger,
};
use crate::{
    model::{DeviceKind, Strategy, WHOLE},
    objects::{Load, Pod, PodFacts},
};

impl Ledger {
    /// Changes how new pods are placed. What pods have stays as it is.
    pub fn set_hosting(&mut self, hosting: Arc<Hosting>) {
        self.hosting = hosting;
        let (hosted, agents) = (self.hosting.kinds(), self.hosting.agents);
        for book in self.books.iter_mut().filter(|book| (book.hosted, book.agents) != (hosted, agents)) {
            let book = Arc::make_mut(book);
            (book.hosted, book.agents) = (hosted, agents);
            book.refresh();
        }
        self.openings += 1;
        self.opened_at.fill(self.openings);
        self.reprice();
        self.note(|| Change::Everything);
    }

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
            judge.merit_with(book, &devices, book.stock_of(&devices, spare).as_ref(), spare)
        };
        let merits: Vec<Option<Merit>> = nodes.into_iter().map(merit_of).collect();
        let best = merits.iter().flatten().copied().reduce(|best, merit| if merit > best { merit } else { best });
        merits
            .into_iter()
            .map(|merit| merit.zip(best).map_or(0.0, |(merit, best)| judge.against(merit, best)))
            .collect()
    }

    /// Adds a pod that is new to us, pending or running, to the forecast.
    pub(super) fn learn_shape(&mut self, pod: &Pod, facts: &PodFacts) {
        let agents = self.hosting.agents;
        let asks_for_cards = facts.extended.iter().any(|(name, _)| agents.kind_of(name) == Some(DeviceKind::Gpu));
        let request = asks_for_cards.then(|| agents.requests(pod, &|_| true).ok()).flatten().flatten();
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
            self.packer.reprice(&self.books.iter().filter_map(|book| book.stock()).collect::<Vec<_>>(), could_fit);
        }
    }

    /// Call it whenever the node's labels, allocatable or cards may have changed.
    pub(super) fn classify(&mut self, index: NodeIndex) {
        let book = Arc::make_mut(&mut self.books[index as usize]);
        let Some(inventory) = book.readable_inventory() else { return };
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
