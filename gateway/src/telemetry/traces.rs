//! OTLP spans: one for each request, and one under it for each extender called.

use std::borrow::Cow;

use gateway_config::Verb;
use http::HeaderMap;
use opentelemetry::{propagation::TextMapPropagator, trace::TracerProvider};
use opentelemetry_http::{HeaderExtractor, HeaderInjector};
use opentelemetry_otlp::{ExporterBuildError, SpanExporter};
use opentelemetry_sdk::{Resource, propagation::TraceContextPropagator, trace::SdkTracerProvider};
use tracing::{Level, Span, Subscriber};
use tracing_opentelemetry::OpenTelemetrySpanExt;
use tracing_subscriber::{Layer, filter::Targets, registry::LookupSpan};

/// No log filter enables this target, so with no exporter a span costs nothing.
const TARGET: &str = "otlp_span";

/// None unless the standard variables name a collector. Spans leave in batches from a bounded
/// queue on their own thread, so a dead collector only loses them.
pub fn provider() -> Result<Option<SdkTracerProvider>, ExporterBuildError> {
    let variable = |name| std::env::var(name).unwrap_or_default().to_ascii_lowercase();
    let has_endpoint = ["OTEL_EXPORTER_OTLP_ENDPOINT", "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"]
        .into_iter()
        .any(|name| !variable(name).is_empty());
    if !has_endpoint || variable("OTEL_SDK_DISABLED") == "true" || variable("OTEL_TRACES_EXPORTER") == "none" {
        return Ok(None);
    }
    let is_named =
        !variable("OTEL_SERVICE_NAME").is_empty() || variable("OTEL_RESOURCE_ATTRIBUTES").contains("service.name=");
    let resource =
        if is_named { Resource::builder() } else { Resource::builder().with_service_name("extender-gateway") };
    let exporter = SpanExporter::builder().with_http().build()?;
    Ok(Some(SdkTracerProvider::builder().with_resource(resource.build()).with_batch_exporter(exporter).build()))
}

pub fn layer<S: Subscriber + for<'a> LookupSpan<'a>>(provider: &SdkTracerProvider) -> impl Layer<S> + use<S> {
    let layer = tracing_opentelemetry::layer().with_tracer(provider.tracer("extender-gateway"));
    layer
        .with_location(false)
        .with_threads(false)
        .with_target(false)
        .with_filter(Targets::new().with_target(TARGET, Level::TRACE))
}

pub fn request_span(endpoint: Cow<'static, str>, headers: &HeaderMap) -> Span {
    if matches!(&*endpoint, "healthz" | "readyz" | "metrics") {
        return Span::none();
    }
    let span = tracing::trace_span!(target: TARGET, "request", otel.name = &*endpoint, otel.kind = "server");
    if !span.is_disabled() {
        span.set_parent(TraceContextPropagator::new().extract(&HeaderExtractor(headers))).ok();
    }
    span
}

pub fn extender_span(extender: &str, verb: Verb) -> Span {
    tracing::trace_span!(target: TARGET, "extender", otel.name = format!("{} {extender}", verb.name()), otel.kind = "client", extender, verb = verb.name())
}

pub fn inject_context(headers: &mut HeaderMap) {
    let span = Span::current();
    if !span.is_disabled() {
        TraceContextPropagator::new().inject_context(&span.context(), &mut HeaderInjector(headers));
    }
}
