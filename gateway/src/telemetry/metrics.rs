//! Prometheus metrics. Every label here comes from a fixed set or from the config, and none is allocated.

use std::{borrow::Cow, time::Duration};

use gateway_config::Verb;
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, Meter, MeterProvider},
};
use opentelemetry_sdk::metrics::{Instrument, SdkMeterProvider, Stream};
use prometheus::{Registry, TextEncoder};

use super::health::{Health, Records};

/// Cards beyond this many share one overflow series. The SDK's default is 2,000.
const MAX_CARD_SERIES: usize = 100_000;
/// The names of the gauges that have a series for each card start with this.
const PER_CARD: &str = "card_";
const SECONDS: [f64; 14] =
    [0.00005, 0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.25, 1.0, 2.5, 10.0];

pub struct Metrics {
    registry: Registry,
    meter: Meter,
    request_seconds: Histogram<f64>,
    request_errors: Counter<u64>,
    extender_seconds: Histogram<f64>,
    extender_errors: Counter<u64>,
    refusals: Counter<u64>,
    commits: Counter<u64>,
    nominations: Counter<u64>,
    reloads: Counter<u64>,
    extenders: Records,
    /// Instruments stop recording once it is dropped.
    _provider: SdkMeterProvider,
}

impl Metrics {
    pub fn new() -> Self {
        let registry = Registry::new();
        let exporter =
            opentelemetry_prometheus::exporter().with_registry(registry.clone()).with_namespace("extender_gateway");
        // Building fails only on a name clash, which a new registry cannot have.
        let exporter = exporter.without_target_info().scope_info_enabled(false).build().into_iter();
        let builder = SdkMeterProvider::builder().with_view(room_for_every_card);
        let provider = exporter.fold(builder, |builder, exporter| builder.with_reader(exporter)).build();
        let meter = provider.meter("extender-gateway");
        let seconds = |name, help| {
            meter.f64_histogram(name).with_unit("s").with_description(help).with_boundaries(SECONDS.into()).build()
        };
        let counter = |name, help| meter.u64_counter(name).with_description(help).build();
        let metrics = Self {
            request_seconds: seconds("request_duration", "Time to answer a request"),
            request_errors: counter("request_errors", "Requests that could not be served"),
            extender_seconds: seconds("extender_duration", "Time that an extender took over a call"),
            extender_errors: counter("extender_errors", "Failed calls to an extender"),
            refusals: counter("refusals", "Nodes refused to a pod"),
            commits: counter("commits", "Commits, by door and outcome"),
            nominations: counter(
                "nominations",
                "Nominations written and withdrawn, and whether their pods followed them",
            ),
            reloads: counter("config_reloads", "Changes of the config file, applied or invalid"),
            registry,
            meter,
            extenders: Records::default(),
            _provider: provider,
        };
        // A rare event is lost to `increase()` unless its series was there, at zero, beforehand.
        for outcome in ["applied", "invalid"] {
            metrics.reloads.add(0, &[KeyValue::new("outcome", outcome)]);
        }
        for event in ["hit", "miss"] {
            metrics.nominations.add(0, &[KeyValue::new("event", event)]);
        }
        metrics
    }

    pub fn meter(&self) -> &Meter {
        &self.meter
    }

    pub fn render(&self) -> Result<String, prometheus::Error> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }

    pub fn health_of(&self, extender: &str) -> Health {
        self.extenders.of(extender).health.lock().clone()
    }

    pub fn request_ended(&self, endpoint: Cow<'static, str>, took: Duration, error: Option<&'static str>) {
        let labels = [KeyValue::new("endpoint", endpoint), KeyValue::new("cause", error.unwrap_or_default())];
        self.request_seconds.record(took.as_secs_f64(), &labels[..1]);
        if error.is_some() {
            self.request_errors.add(1, &labels);
        }
    }

    pub fn extender_called(&self, extender: &str, verb: Verb, took: Duration, error: Option<&'static str>) {
        let record = self.extenders.of(extender);
        record.health.lock().count(took, error);
        let labels = [
            KeyValue::new("extender", record.name.clone()),
            KeyValue::new("verb", verb.name()),
            KeyValue::new("cause", error.unwrap_or_default()),
        ];
        self.extender_seconds.record(took.as_secs_f64(), &labels[..2]);
        if error.is_some() {
            self.extender_errors.add(1, &labels);
        }
    }

    pub fn nodes_refused(&self, extender: &str, cause: &'static str, count: u64) {
        let extender = self.extenders.of(extender).name.clone();
        self.refusals.add(count, &[KeyValue::new("extender", extender), KeyValue::new("cause", cause)]);
    }

    pub fn commit_ended(&self, route: &'static str, refusal: Option<&'static str>) {
        self.commits.add(1, &[KeyValue::new("door", route), KeyValue::new("outcome", refusal.unwrap_or("ok"))]);
    }

    pub fn nomination(&self, event: &'static str) {
        self.nominations.add(1, &[KeyValue::new("event", event)]);
    }

    pub fn config_reloaded(&self, outcome: &'static str) {
        self.reloads.add(1, &[KeyValue::new("outcome", outcome)]);
    }
}

fn room_for_every_card(instrument: &Instrument) -> Option<Stream> {
    let is_per_card = instrument.name().starts_with(PER_CARD);
    is_per_card.then(|| Stream::builder().with_cardinality_limit(MAX_CARD_SERIES).build().ok())?
}
