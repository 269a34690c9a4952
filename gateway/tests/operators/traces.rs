use std::collections::BTreeMap;

use opentelemetry_proto::tonic::{collector::trace::v1::ExportTraceServiceRequest, trace::v1::Span};
use prost::Message;
use serde_json::json;

use crate::{
    common::share,
    support::{Gateway, Recorder, crowded_cluster, filter_call, needs_both_extenders, with_remote},
};

const TRACE: &str = "0af7651916cd43dd8448eb211c80319c";
const CALLER: &str = "b7ad6b7169203331";

fn exporting_to(collector: &Recorder) -> [(&str, &str); 2] {
    [("OTEL_EXPORTER_OTLP_ENDPOINT", &collector.url), ("OTEL_BSP_SCHEDULE_DELAY", "20")]
}

fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

#[tokio::test]
async fn a_collector_gets_a_span_for_each_extender_and_the_remote_gets_the_context() {
    let mut collector = Recorder::start(Some(String::new())).await;
    let mut remote = Recorder::start(Some(json!({"NodeNames": ["gpu-1"]}).to_string())).await;
    let gateway = Gateway::configured(crowded_cluster(), &with_remote(&remote.url), &exporting_to(&collector));
    let call = gateway.request("/kube/filter", &filter_call(&needs_both_extenders()));
    call.header("traceparent", format!("00-{TRACE}-{CALLER}-01")).send().await.unwrap();

    let mut spans: BTreeMap<String, Span> = BTreeMap::new();
    while spans.len() < 3 {
        let export = collector.next().await;
        assert_eq!(export.uri().path(), "/v1/traces");
        let resources = ExportTraceServiceRequest::decode(export.into_body()).unwrap().resource_spans;
        let received = resources.into_iter().flat_map(|it| it.scope_spans).flat_map(|it| it.spans);
        spans.extend(received.map(|span| (span.name.clone(), span)));
    }
    let (request, hosted) = (&spans["kube/filter"], &spans["filter hosted://gpu-share"]);
    let called = &spans[&format!("filter {}", remote.url)];
    assert!(spans.values().all(|span| hex(&span.trace_id) == TRACE));
    assert_eq!(hex(&request.parent_span_id), CALLER);
    assert_eq!([&hosted.parent_span_id, &called.parent_span_id], [&request.span_id; 2]);
    assert_eq!(remote.next().await.headers()["traceparent"], format!("00-{TRACE}-{}-01", hex(&called.span_id)));
}

#[tokio::test]
async fn calls_succeed_while_the_collector_hangs_and_its_queue_overflows() {
    let mut collector = Recorder::start(None).await;
    let variables = [&exporting_to(&collector)[..], &[("OTEL_BSP_MAX_QUEUE_SIZE", "4")]].concat();
    let gateway = Gateway::configured(crowded_cluster(), &json!({}), &variables);
    gateway.filter(&share("small", 30)).await;
    collector.next().await;
    for _ in 0..20 {
        assert_eq!(gateway.filter(&share("small", 30)).await, json!(["gpu-2"]));
    }
    gateway.bind("small", "gpu-2").await;
}
