//! The gauges, which are read at each scrape.

use std::sync::Arc;

use arc_swap::ArcSwapOption;
use extenders::model::Dimension;
use opentelemetry::{
    KeyValue,
    metrics::{AsyncInstrument, Meter},
};
use parking_lot::Mutex;

use super::survey::{self, CardState, Totals};
use crate::{
    leader::Leadership,
    scheduling::{GateState, Scheduling},
};

const CARD_MEMORY: &str = "card_memory_used_ratio";
const CARD_COMPUTE: &str = "card_compute_used_ratio";

/// One survey, shared by all the gauges of a scrape. Only the leader takes it.
struct Census {
    cards: Vec<Card>,
    totals: Totals,
    closed_nodes: usize,
    pending_pods: usize,
    unasked_pods: usize,
}

struct Card {
    labels: [KeyValue; 2],
    memory: f64,
    compute: f64,
}

type Observe = fn(&Census, &dyn AsyncInstrument<f64>);

const OF_THE_CLUSTER: [(&str, &str, Observe); 8] = [
    (CARD_MEMORY, "The part of a card's memory that pods have", |census, gauge| {
        census.cards.iter().for_each(|card| gauge.observe(card.memory, &card.labels));
    }),
    (CARD_COMPUTE, "The part of a card's compute that pods have", |census, gauge| {
        census.cards.iter().for_each(|card| gauge.observe(card.compute, &card.labels));
    }),
    ("cards", "Cards, by how much of them is taken", |census, gauge| {
        for state in CardState::ALL {
            gauge.observe(census.totals.count(state) as f64, &[KeyValue::new("state", state.name())]);
        }
    }),
    ("gpu_allocated_ratio", "The part of all healthy cards that pods have", |census, gauge| {
        gauge.observe(census.totals.allocated(), &[]);
    }),
    ("gpu_fragmentation_ratio", "The part of the free GPU room that lies on partly taken cards", |census, gauge| {
        gauge.observe(census.totals.fragmentation(), &[]);
    }),
    ("closed_nodes", "Nodes closed to new device pods by use that cannot be accounted for", |census, gauge| {
        gauge.observe(census.closed_nodes as f64, &[]);
    }),
    ("pending_pods", "Pending pods that ask for a managed resource", |census, gauge| {
        gauge.observe(census.pending_pods as f64, &[]);
    }),
    ("unasked_pods", "Pending pods that no scheduler has asked about for a minute", |census, gauge| {
        gauge.observe(census.unasked_pods as f64, &[]);
    }),
];

pub struct Gauges {
    census: Arc<ArcSwapOption<Census>>,
    /// Scrapes take turns, since they share the census.
    scraping: Mutex<()>,
}

impl Gauges {
    pub fn register(meter: &Meter, leadership: Leadership, gate: Arc<GateState>) -> Self {
        let flag = |name, help| meter.u64_observable_gauge(name).with_description(help);
        flag("leader", "1 while this replica may decide")
            .with_callback(move |gauge| gauge.observe(leadership.may_write().is_ok().into(), &[]))
            .build();
        flag("webhooks_narrowed", "1 while a namespace selector lets pods skip the webhooks")
            .with_callback(move |gauge| gauge.observe(gate.narrowed.get().into(), &[]))
            .build();

        let census = Arc::<ArcSwapOption<Census>>::default();
        for (name, help, observe) in OF_THE_CLUSTER {
            let census = census.clone();
            let gauge = meter.f64_observable_gauge(name).with_description(help);
            gauge.with_callback(move |gauge| census.load().iter().for_each(|census| observe(census, gauge))).build();
        }
        Self { census, scraping: Mutex::default() }
    }

    /// All metrics, as Prometheus text.
    pub fn scrape(&self, scheduling: &Scheduling) -> Result<String, prometheus::Error> {
        let _scraping = self.scraping.lock();
        self.census.store(Census::take(scheduling).map(Arc::new));
        let text = scheduling.metrics.render();
        self.census.store(None);
        text
    }
}

impl Census {
    fn take(scheduling: &Scheduling) -> Option<Self> {
        scheduling.leadership.may_write().ok()?;
        let (nodes, waiting) =
            (survey::nodes(&scheduling.ledger).collect::<Vec<_>>(), survey::waiting_pods(scheduling));
        let mut cards = Vec::new();
        for node in &nodes {
            let name = KeyValue::new("node", Arc::<str>::from(node.name.as_str()));
            cards.extend(survey::cards(node).map(|card| Card {
                labels: [KeyValue::new("card", i64::from(card.minor)), name.clone()],
                memory: survey::share(card, &card.used),
                compute: survey::share_in(card, &card.used, Dimension::Core),
            }));
        }
        Some(Self {
            cards,
            totals: Totals::of(&nodes),
            closed_nodes: nodes.iter().filter(|node| !node.problems.is_empty()).count(),
            pending_pods: waiting.len(),
            unasked_pods: waiting.iter().filter(|pod| pod.is_unasked).count(),
        })
    }
}
