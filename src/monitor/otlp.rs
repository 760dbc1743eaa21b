//! The metrics, pushed by OTLP over HTTP. They are cumulative, so a push that fails loses nothing.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, ensure};
use opentelemetry_proto::tonic::collector::metrics::v1::{ExportMetricsServiceRequest, ExportMetricsServiceResponse};
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::{self as otlp, AggregationTemporality, number_data_point};
use opentelemetry_proto::tonic::resource::v1::Resource;
use prost::Message;

use super::metrics::{Family, LATENCY_HELP, Labels, Metrics};
use super::survey::Survey;
use crate::config::Settings;
use crate::proxy::remote::{Remote, cause};
use crate::routing::Millis;
use crate::routing::model::text::printable;
use crate::routing::stats::totals::{Counter, latency_seconds};
use crate::store::Store;
use crate::system;

const CUMULATIVE: i32 = AggregationTemporality::Cumulative as i32;

/// When the counters began, and now, in nanoseconds.
type Period = (u64, u64);

/// Does nothing without an endpoint, or while another monitor pushes the same store's figures.
pub async fn push(store: &Store, settings: &Settings, survey: impl FnOnce() -> Option<Arc<Survey>>) -> Result<()> {
    if settings.otlp.endpoint.is_none()
        || store.claim_export("otlp", settings.otlp.interval.saturating_mul(3)).await?.is_none()
    {
        return Ok(());
    }
    let metrics = Metrics::of(store, settings.monitor.window, &settings.shadow, survey().as_deref()).await?;
    send(settings, request(&metrics, store.origin().await?)).await
}

/// Sends no metric, and fails as a push would.
pub async fn check(settings: &Settings) -> Result<()> {
    send(settings, ExportMetricsServiceRequest::default()).await
}

async fn send(settings: &Settings, request: ExportMetricsServiceRequest) -> Result<()> {
    let Some(endpoint) = settings.otlp.endpoint.clone().map(Remote) else { return Ok(()) };
    let body = request.encode_to_vec();
    // A redirect would carry the headers to an address that the user never named.
    let client =
        endpoint.client().redirect(reqwest::redirect::Policy::none()).timeout(Duration::from_secs(10)).build()?;
    let sent = client
        .post(endpoint.0.clone())
        .headers(settings.otlp.headers.clone())
        .header("content-type", "application/x-protobuf");
    let send = async {
        let reply = sent.body(body).send().await.map_err(|error| anyhow!(cause(&error.without_url())))?;
        ensure!(reply.status().is_success(), "it answered {}", reply.status());
        let reply = ExportMetricsServiceResponse::decode(reply.bytes().await.unwrap_or_default()).unwrap_or_default();
        let refused = reply.partial_success.unwrap_or_default();
        ensure!(
            refused.rejected_data_points == 0,
            "it refused {} points: {}",
            refused.rejected_data_points,
            printable(&refused.error_message, 200)
        );
        Ok(())
    };
    send.await.with_context(|| {
        format!("cannot push the metrics to {}; check `endpoint` and `headers` under [otlp]", endpoint.origin())
    })
}

fn attribute(key: &str, value: &str) -> KeyValue {
    KeyValue {
        key: key.into(),
        value: Some(AnyValue { value: Some(any_value::Value::StringValue(value.into())) }),
        ..KeyValue::default()
    }
}

/// The instance is the store, so a team's series go on whichever monitor pushes them.
fn request(all: &Metrics, (store, since): (String, Millis)) -> ExportMetricsServiceRequest {
    let nanos = |time: Millis| time.unsigned_abs().saturating_mul(1_000_000);
    let (period, version) = ((nanos(since), nanos(system::now().max(since))), env!("CARGO_PKG_VERSION"));
    let own = all.families.iter().map(|(name, family)| own_metric(name, family, period));
    let scope = otlp::ScopeMetrics {
        scope: Some(InstrumentationScope { name: "routewatch".into(), version: version.into(), ..Default::default() }),
        metrics: own.chain(durations(all, period)).collect(),
        ..Default::default()
    };
    let attributes = [("service.name", "routewatch"), ("service.version", version), ("service.instance.id", &store)];
    let resource =
        Resource { attributes: attributes.map(|(key, value)| attribute(key, value)).into(), ..Default::default() };
    let metrics = otlp::ResourceMetrics { resource: Some(resource), scope_metrics: vec![scope], ..Default::default() };
    ExportMetricsServiceRequest { resource_metrics: vec![metrics] }
}

/// Named so that a Prometheus that receives it calls it what a scrape would.
fn own_metric(name: &str, family: &Family, (start, now): Period) -> otlp::Metric {
    let point = |(labels, value): (&Labels, &f64)| otlp::NumberDataPoint {
        attributes: labels.iter().map(|(key, value)| attribute(key, value)).collect(),
        start_time_unix_nano: start,
        time_unix_nano: now,
        value: Some(number_data_point::Value::AsDouble(*value)),
        ..Default::default()
    };
    let data_points = family.series.iter().map(point).collect();
    let (name, data) = match name.strip_suffix("_total") {
        Some(name) => {
            (name, Data::Sum(otlp::Sum { data_points, aggregation_temporality: CUMULATIVE, is_monotonic: true }))
        }
        None => (name, Data::Gauge(otlp::Gauge { data_points })),
    };
    let name = format!("routewatch.{name}");
    otlp::Metric { name, description: family.help.into(), data: Some(data), ..Default::default() }
}

/// Call latency, as OpenTelemetry's conventions for MCP name it.
fn durations(all: &Metrics, (start, now): Period) -> Option<otlp::Metric> {
    let mut data_points = Vec::new();
    for (labels, latencies) in all.latencies(Counter::ToolLatencyBucket, Counter::ToolLatencyMicros) {
        let [server, tool, outcome] = labels else { continue };
        let mut attributes = vec![
            attribute("mcp.method.name", "tools/call"),
            attribute("gen_ai.operation.name", "execute_tool"),
            attribute("gen_ai.tool.name", tool),
            attribute("server", server),
        ];
        if outcome != "ok" {
            attributes.push(attribute("error.type", if outcome == "tool_error" { outcome } else { "_OTHER" }));
        }
        data_points.push(otlp::HistogramDataPoint {
            attributes,
            start_time_unix_nano: start,
            time_unix_nano: now,
            count: latencies.calls.iter().sum(),
            sum: Some(latencies.seconds),
            bucket_counts: latencies.calls.into(),
            explicit_bounds: latency_seconds(),
            ..Default::default()
        });
    }
    (!data_points.is_empty()).then(|| otlp::Metric {
        name: "mcp.server.operation.duration".into(),
        description: LATENCY_HELP.into(),
        unit: "s".into(),
        data: Some(Data::Histogram(otlp::Histogram { data_points, aggregation_temporality: CUMULATIVE })),
        ..Default::default()
    })
}
