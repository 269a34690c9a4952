//! The gauges, which are read from the gateway at each scrape.

use std::sync::{Arc, Weak};

use arc_swap::ArcSwapOption;
use extenders::model::Dimension;
use opentelemetry::{
    KeyValue,
    metrics::{AsyncInstrument, Meter},
};
use opentelemetry_sdk::metrics::{Instrument, Stream};

use crate::{
    gateway::Gateway,
    survey::{self, CardState, Totals},
};

/// Cards beyond this many share one overflow series. The SDK's default is 2,000.
const MAX_CARD_SERIES: usize = 100_000;
const CARD_MEMORY: &str = "card_memory_used_ratio";
const CARD_COMPUTE: &str = "card_compute_used_ratio";

/// One survey, shared by all the gauges of a scrape. Only the leader takes it.
pub struct Census {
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

type Holds = fn(&Gateway) -> bool;

const OF_THE_REPLICA: [(&str, &str, Holds); 2] = [
    ("leader", "1 while this replica may decide", |gateway| gateway.authority().is_ok()),
    ("webhooks_narrowed", "1 while a namespace selector lets pods skip the webhooks", |gateway| {
        gateway.gate.is_narrowed()
    }),
];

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

pub fn register(meter: &Meter, gateway: Weak<Gateway>, census: &Arc<ArcSwapOption<Census>>) {
    for (name, help, holds) in OF_THE_REPLICA {
        let gateway = gateway.clone();
        let gauge = meter.u64_observable_gauge(name).with_description(help);
        let value = move || gateway.upgrade().is_some_and(|gateway| holds(&gateway));
        gauge.with_callback(move |gauge| gauge.observe(value().into(), &[])).build();
    }

    for (name, help, observe) in OF_THE_CLUSTER {
        let census = census.clone();
        let gauge = meter.f64_observable_gauge(name).with_description(help);
        gauge.with_callback(move |gauge| census.load().iter().for_each(|census| observe(census, gauge))).build();
    }
}

pub fn room_for_every_card(instrument: &Instrument) -> Option<Stream> {
    let is_per_card = [CARD_MEMORY, CARD_COMPUTE].contains(&instrument.name());
    is_per_card.then(|| Stream::builder().with_cardinality_limit(MAX_CARD_SERIES).build().ok())?
}

impl Census {
    pub fn take(gateway: &Gateway) -> Option<Self> {
        gateway.authority().ok()?;
        let (nodes, waiting) = (survey::nodes(gateway).collect::<Vec<_>>(), survey::waiting_pods(gateway));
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
