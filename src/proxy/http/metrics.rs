//! What the proxy counts about itself. Every label but a tool's name comes from a fixed list.

use hyper::{Method, StatusCode};
use prometheus::core::Collector;
use prometheus::{
    Histogram, HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry, Result, TextEncoder,
};
use strum::{IntoStaticStr, VariantArray};

use super::gate::TurnedAway;
use crate::routing::model::text::label;
use crate::routing::stats::totals::latency_seconds;

const METHODS: [&str; 7] = ["POST", "GET", "DELETE", "OPTIONS", "HEAD", "PUT", "PATCH"];
/// As nginx has it, for a caller that went before its reply began.
pub const HUNG_UP: u16 = 499;

#[derive(Clone, Copy, PartialEq, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum UpstreamFailure {
    Connect,
    ConnectTimeout,
    NoReply,
    BrokenReply,
}

#[derive(Clone, Copy, IntoStaticStr, VariantArray)]
#[strum(serialize_all = "snake_case")]
pub enum Dropped {
    /// The observer was too far behind to be told of a request.
    Overload,
    /// A message was past a limit, or could not be read.
    Message,
    /// The spool was full, or could not be written.
    Spool,
}

pub struct Metrics {
    registry: Registry,
    requests: IntCounterVec,
    pub upstream_seconds: Histogram,
    upstream_failures: IntCounterVec,
    pub open_streams: IntGauge,
    pub turned_away: IntCounterVec,
    dropped: IntCounterVec,
    pub log_lines_dropped: IntCounter,
    pub tool_seconds: HistogramVec,
}

pub fn method_label(method: &Method) -> &'static str {
    METHODS.into_iter().find(|&known| known == method).unwrap_or("other")
}

fn named(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("routewatch_proxy")
}

fn timing(name: &str, help: &str) -> HistogramOpts {
    HistogramOpts::from(named(name, help)).buckets(latency_seconds())
}

fn added<C: Collector + Clone + 'static>(registry: &Registry, collector: Result<C>) -> Result<C> {
    let collector = collector?;
    registry.register(Box::new(collector.clone())).map(|()| collector)
}

/// Each series is there from the start, or `increase` would miss its first rise.
fn by_reason<R: VariantArray + Copy + Into<&'static str>>(name: &str, help: &str) -> Result<IntCounterVec> {
    let counter = IntCounterVec::new(named(name, help), &["reason"])?;
    R::VARIANTS.iter().for_each(|&reason| counter.with_label_values(&[reason.into()]).reset());
    Ok(counter)
}

impl Metrics {
    pub fn new(server: &str) -> Result<Self> {
        let registry = &Registry::new();
        let info =
            named("info", "The name of the server that this proxy stands before.").const_label("server", label(server));
        added(registry, IntGauge::with_opts(info))?.set(1);
        let requests = named("requests_total", "Requests, by HTTP method and the status that the caller got.");
        let requests = added(registry, IntCounterVec::new(requests, &["method", "code"]))?;
        ["200", "500", "502", "503", "504", "5xx"]
            .iter()
            .for_each(|code| requests.with_label_values(&["POST", code]).reset());
        let upstream =
            timing("upstream_duration_seconds", "The time from passing a request on to its reply's headers.");
        let failures = by_reason::<UpstreamFailure>("upstream_failures_total", "Requests that the upstream failed.");
        let turned_away = by_reason::<TurnedAway>("turned_away_total", "Connections that the proxy refused or closed.");
        let dropped = by_reason::<Dropped>("events_dropped_total", "Events that were relayed but not recorded.");
        let log_lines = named("access_log_dropped_total", "Lines of the access log that could not be written.");
        let tools = timing("tool_call_duration_seconds", "The time from a tool call to its result.");
        Ok(Self {
            requests,
            upstream_seconds: added(registry, Histogram::with_opts(upstream))?,
            upstream_failures: added(registry, failures)?,
            open_streams: added(
                registry,
                IntGauge::with_opts(named("open_streams", "Event streams that are being relayed.")),
            )?,
            turned_away: added(registry, turned_away)?,
            dropped: added(registry, dropped)?,
            log_lines_dropped: added(registry, IntCounter::with_opts(log_lines))?,
            tool_seconds: added(registry, HistogramVec::new(tools, &["tool"]))?,
            registry: registry.clone(),
        })
    }

    pub fn count_request(&self, method: &str, status: Option<StatusCode>) {
        let code = match &status {
            None => "499",
            Some(status) if status.canonical_reason().is_some() => status.as_str(),
            Some(status) if status.is_server_error() => "5xx",
            Some(status) if status.is_client_error() => "4xx",
            Some(_) => "other",
        };
        self.requests.with_label_values(&[method, code]).inc();
    }

    pub fn count_failure(&self, failure: UpstreamFailure) {
        self.upstream_failures.with_label_values(&[<&str>::from(failure)]).inc();
    }

    pub fn dropped(&self, reason: Dropped) -> IntCounter {
        self.dropped.with_label_values(&[<&str>::from(reason)])
    }

    /// The `readings` are the gauges that are read for each scrape: each a name, its help and its value.
    pub fn render(&self, readings: &[(&str, &str, u64)]) -> Result<String> {
        let fresh = Registry::new();
        for (name, help, value) in readings {
            added(&fresh, IntGauge::with_opts(named(name, help)))?.set(value.cast_signed());
        }
        TextEncoder::new().encode_to_string(&[self.registry.gather(), fresh.gather()].concat())
    }
}
