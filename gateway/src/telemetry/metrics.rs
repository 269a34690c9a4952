//! Prometheus metrics. Every label comes from a fixed set or from the config.

use std::{
    borrow::Cow,
    sync::{Arc, Weak},
    time::Duration,
};

use gateway_config::Verb;
use opentelemetry::{
    KeyValue,
    metrics::{Counter, Histogram, Meter, MeterProvider},
};
use opentelemetry_sdk::metrics::SdkMeterProvider;
use prometheus::{Registry, TextEncoder};

use crate::{
    dispatch::{Denial, Verdict},
    gateway::Gateway,
};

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
        let provider =
            exporter.fold(SdkMeterProvider::builder(), |builder, exporter| builder.with_reader(exporter)).build();
        let meter = provider.meter("extender-gateway");
        let seconds = |name, help| {
            meter.f64_histogram(name).with_unit("s").with_description(help).with_boundaries(SECONDS.into()).build()
        };
        let counter = |name, help| meter.u64_counter(name).with_description(help).build();
        Self {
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
            _provider: provider,
        }
    }

    /// Registers the gauges that are read from the gateway at each scrape.
    pub fn observe(&self, gateway: Weak<Gateway>) {
        let leader = self.meter.u64_observable_gauge("leader").with_description("1 while this replica may decide");
        leader
            .with_callback(move |gauge| {
                gauge.observe(gateway.upgrade().is_some_and(|gateway| gateway.authority().is_ok()).into(), &[])
            })
            .build();
    }

    pub fn render(&self) -> Result<String, prometheus::Error> {
        TextEncoder::new().encode_to_string(&self.registry.gather())
    }

    pub fn request_ended(&self, endpoint: Cow<'static, str>, took: Duration, error: Option<&'static str>) {
        let labels = [KeyValue::new("endpoint", endpoint), KeyValue::new("cause", error.unwrap_or_default())];
        self.request_seconds.record(took.as_secs_f64(), &labels[..1]);
        if error.is_some() {
            self.request_errors.add(1, &labels);
        }
    }

    pub fn extender_called(&self, extender: &str, verb: Verb, took: Duration, error: Option<&'static str>) {
        let labels = [
            KeyValue::new("extender", extender.to_owned()),
            KeyValue::new("verb", verb.name()),
            KeyValue::new("cause", error.unwrap_or_default()),
        ];
        self.extender_seconds.record(took.as_secs_f64(), &labels[..2]);
        if error.is_some() {
            self.extender_errors.add(1, &labels);
        }
    }

    pub fn nodes_refused(&self, verdicts: &[Verdict]) {
        let mut counts: Vec<(&Arc<Denial>, u64)> = Vec::new();
        for denial in verdicts.iter().flatten() {
            let is_alike = |known: &Arc<Denial>| {
                Arc::ptr_eq(known, denial) || (known.cause, &known.extender) == (denial.cause, &denial.extender)
            };
            match counts.iter_mut().find(|(known, _)| is_alike(known)) {
                Some((_, count)) => *count += 1,
                None => counts.push((denial, 1)),
            }
        }
        for (denial, count) in counts {
            self.refusals.add(
                count,
                &[KeyValue::new("extender", denial.extender.to_string()), KeyValue::new("cause", denial.cause)],
            );
        }
    }

    pub fn commit_ended(&self, door: &'static str, refusal: Option<&'static str>) {
        self.commits.add(1, &[KeyValue::new("door", door), KeyValue::new("outcome", refusal.unwrap_or("ok"))]);
    }

    pub fn nomination(&self, event: &'static str) {
        self.nominations.add(1, &[KeyValue::new("event", event)]);
    }

    pub fn config_reloaded(&self, outcome: &'static str) {
        self.reloads.add(1, &[KeyValue::new("outcome", outcome)]);
    }
}
