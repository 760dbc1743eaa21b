//! `/metrics`, made afresh from the store for each scrape, so that a rate that is not known is not there.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{GaugeVec, IntCounterVec, Opts, Registry, TextEncoder};

use crate::config::ShadowSettings;
use crate::report::trials::{self, Contrast, TrialReport};
use crate::routing::model::text;
use crate::routing::stats::rates::{Definition, Rate};
use crate::routing::stats::tally::{Series, Tally};
use crate::routing::stats::totals::{Counter, LATENCY_BOUNDS, MOST_TOOL_LABELS, OTHER, Total};
use crate::routing::stats::trial::Arm;
use crate::routing::{Millis, SECOND};
use crate::store::{Filter, ServerRecord, Store};
use crate::system;

const MAX_SERVERS: usize = 200;
/// A monitor that has not been scraped for this long leaves a shared store's figures to one that is.
const UNSCRAPED: Millis = 150 * SECOND;

const COUNTERS: [(Counter, &str, &str); 8] = [
    (Counter::ShadowRequests, "shadow_requests_total", "Requests that a language model has answered."),
    (Counter::ShadowTokens, "shadow_tokens_total", "Tokens that a language model has used, cached ones included."),
    (Counter::Turns, "turns_total", "Finished turns, once for each server that the host had connected."),
    (Counter::Replays, "replays_total", "Turns that the shadow replayed, by verdict."),
    (Counter::ToolCalls, "tool_calls_total", "Tool calls that passed the proxy, by how they ended."),
    (
        Counter::Confusions,
        "confusions_total",
        "Turns in which the host called one tool in place of the shadow's, or before it.",
    ),
    (Counter::Skips, "skips_total", "Turns that were not replayed, by reason."),
    (
        Counter::EventsDropped,
        "events_dropped_total",
        "Messages and events that the proxy relayed but could not record.",
    ),
];

/// A store's figures.
#[derive(Default)]
pub struct Metrics {
    registry: Registry,
    gauges: HashMap<&'static str, GaugeVec>,
    names: Names,
    /// The running totals, with their labels capped.
    pub totals: Vec<Total>,
}

/// Of a shared store's monitors, only one shows its figures.
pub async fn render(store: &Store, window: Millis, shadows: &ShadowSettings) -> Result<String> {
    let (handovers, mut own) = (store.claim_export("scrape", UNSCRAPED).await?, Metrics::default());
    let help = "1 if this monitor shows the store's figures, 0 if another monitor of the same store does.";
    own.set("exports_store", help, &[], f64::from(handovers.is_some()))?;
    let mut families = own.families();
    if handovers.is_some() {
        families.extend(Metrics::of(store, window, shadows).await?.families());
    }
    // A monitor that takes over again must begin new series, or `increase` would count the time between twice.
    if let Some(handovers @ 1..) = handovers {
        for family in families.iter_mut().filter(|family| family.get_field_type() != MetricType::GAUGE) {
            for series in family.mut_metric() {
                let labels = [series.take_label(), vec![label("handover", &handovers.to_string())]].concat();
                series.set_label(labels);
            }
        }
    }
    Ok(TextEncoder::new().encode_to_string(&families)?)
}

fn label(name: &str, value: &str) -> LabelPair {
    let mut label = LabelPair::default();
    label.set_name(name.into());
    label.set_value(value.into());
    label
}

/// Keeps the number of series bounded. Names are admitted in the order in which they were first counted.
#[derive(Default)]
struct Names(HashMap<String, HashSet<String>>);

impl Names {
    fn admit_server(&mut self, server: &str) -> bool {
        let server = text::label(server);
        self.0.contains_key(&server) || (self.0.len() < MAX_SERVERS && self.0.insert(server, HashSet::new()).is_none())
    }

    fn cap(&mut self, total: &mut Total) {
        total.labels.iter_mut().for_each(|value| *value = text::label(value));
        if total.counter.label_names().first() != Some(&"server") {
            return;
        }
        let server = total.labels[0].clone();
        if !self.admit_server(&server) {
            total.labels[0] = OTHER.into();
        }
        for (name, value) in total.counter.label_names().iter().zip(&mut total.labels) {
            let admit = |tools: &mut HashSet<String>| {
                tools.contains(value) || (tools.len() < MOST_TOOL_LABELS && tools.insert(value.clone()))
            };
            if name.ends_with("tool") && !self.0.get_mut(&server).is_some_and(admit) {
                *value = OTHER.into();
            }
        }
    }
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("routewatch")
}

impl Metrics {
    pub async fn of(store: &Store, window: Millis, shadows: &ShadowSettings) -> Result<Self> {
        let (mut all, since) = (Self { totals: store.totals().await?, ..Self::default() }, system::before(window));
        all.add_counters()?;
        for (series, tally) in store.tallies(since).await? {
            if all.names.admit_server(&series.server) {
                all.add_rates(&series, &tally)?;
            }
        }
        let filter = Filter { since, first_shadow: Some(shadows.model.to_string()), ..Filter::default() };
        let mut trials = trials::gather(store, &filter).await?;
        trials.retain(|trial| all.names.admit_server(&trial.server));
        trials.iter().take(MAX_SERVERS).try_for_each(|trial| all.add_trial(trial))?;
        for server in store.servers().await? {
            if all.names.admit_server(&server.name) {
                all.add_server(&server)?;
            }
        }
        all.set("backlog_turns", "Turns that wait for the shadow.", &[], store.backlog().await? as f64)?;
        let (size, most) = store.size().await?;
        all.set("store_bytes", "The store's size.", &[], size as f64)?;
        all.set("store_limit_bytes", "The size past which the store takes nothing more in.", &[], most as f64)?;
        for name in shadows.models().map(ToString::to_string) {
            if let Some(problem) = store.shadow_problem(&name).await? {
                let help = "1 if the shadow answered when it was last asked, else 0.";
                all.set("shadow_up", help, &[("shadow", &name)], f64::from(problem.is_none()))?;
            }
        }
        Ok(all)
    }

    pub fn families(&self) -> Vec<MetricFamily> {
        self.registry.gather().into_iter().chain(latency(&self.totals)).collect()
    }

    /// Sets one series of a gauge, which exists from then on.
    fn set(&mut self, name: &'static str, help: &str, labels: &[(&str, &str)], value: f64) -> Result<()> {
        let (keys, values): (Vec<&str>, Vec<_>) = labels.iter().map(|&(key, value)| (key, text::label(value))).unzip();
        if !self.gauges.contains_key(name) {
            self.gauges.insert(name, GaugeVec::new(options(name, help), &keys)?);
            self.registry.register(Box::new(self.gauges[name].clone()))?;
        }
        self.gauges[name].get_metric_with_label_values(&values)?.set(value);
        Ok(())
    }

    fn add_counters(&mut self) -> Result<()> {
        self.totals.iter_mut().for_each(|total| self.names.cap(total));
        for (counter, name, help) in COUNTERS {
            let series = IntCounterVec::new(options(name, help), counter.label_names())?;
            if counter.label_names().is_empty() {
                series.with_label_values::<&str>(&[]);
            }
            for total in self.totals.iter().filter(|total| total.counter == counter) {
                series.get_metric_with_label_values(&total.labels)?.inc_by(total.value.unsigned_abs());
            }
            self.registry.register(Box::new(series))?;
        }
        Ok(())
    }

    fn add_rates(&mut self, series: &Series, tally: &Tally) -> Result<()> {
        let own = [("server", &*series.server), ("shadow", &series.shadow), ("source", series.source.into())];
        let help = "Turns in the window in which the host called the server and the shadow was sure.";
        self.set("scored_turns", help, &own, tally.scored() as f64)?;
        for rate in Rate::ALL {
            let (Some((part, whole)), (count, of)) = (tally.weights(rate), tally.fraction(rate)) else { continue };
            let Definition { metric, help, side, .. } = rate.definition();
            self.set(metric, help, &[&own, side.map(|side| ("side", side)).as_slice()].concat(), part / whole)?;
            for (term, turns, weight) in [("part", count, part), ("whole", of, whole)] {
                let labels = [&own[..], &[("rate", rate.into()), ("term", term)]].concat();
                self.set("rate_turns", "The replayed turns in a rate's part and in its whole.", &labels, turns as f64)?;
                let help = "The same, weighted for sampling. Sum these over monitors, then divide.";
                self.set("rate_weight", help, &labels, weight)?;
            }
        }
        Ok(())
    }

    fn add_trial(&mut self, report: &TrialReport) -> Result<()> {
        let TrialReport { server, shadow, source, trial, .. } = report;
        let own = [("server", &**server), ("shadow", shadow), ("source", source.into()), ("trial", trial)];
        let mut set = |name, help, more: &[(&str, &str)], value| self.set(name, help, &[&own, more].concat(), value);
        for (arm, count) in Arm::NAMES.into_iter().zip(report.conversations) {
            set("trial_conversations", "The conversations in a trial's arm.", &[("arm", arm)], count as f64)?;
        }
        for (rate, Contrast { control, overlay, difference, .. }) in &report.rates {
            let help = "A rate in a trial's arm, since the trial began.";
            for (arm, figure) in Arm::NAMES.into_iter().zip([control, overlay]) {
                set("trial_ratio", help, &[("rate", rate.into()), ("arm", arm)], figure.ratio)?;
            }
            let help = "The overlay's rate less the control's, and the bounds of an interval that holds at every look.";
            for (bound, value) in [("estimate", difference.value), ("low", difference.low), ("high", difference.high)] {
                set("trial_difference_ratio", help, &[("rate", rate.into()), ("bound", bound)], value)?;
            }
        }
        Ok(())
    }

    fn add_server(&mut self, server: &ServerRecord) -> Result<()> {
        let help = "Wrapped server processes that run now; for a proxy, itself and its callers.";
        self.set("connected_servers", help, &[("server", &server.name)], server.connections as f64)?;
        if server.catalog.is_some() {
            let help = "1 for a server's first catalogue, and one more for each with a new wording.";
            self.set("catalog_version", help, &[("server", &server.name)], server.catalog_version as f64)?;
        }
        Ok(())
    }
}

pub const LATENCY_HELP: &str = "Time from a call to its reply, as the proxy saw it.";

/// How many calls fell into each latency bucket, the unbounded one last, and how long they took in all.
#[derive(Default)]
pub struct Latencies {
    pub calls: [u64; LATENCY_BOUNDS.len() + 1],
    pub micros: i64,
}

/// The latencies that two counters hold, by the labels that the two share.
pub fn latencies(totals: &[Total], buckets: Counter, micros: Counter) -> BTreeMap<&[String], Latencies> {
    let mut all = BTreeMap::<_, Latencies>::new();
    for total in totals {
        if total.counter == micros {
            all.entry(&total.labels[..]).or_default().micros += total.value;
        } else if total.counter == buckets
            && let Some((bound, labels)) = total.labels.split_last()
        {
            let bucket = LATENCY_BOUNDS.partition_point(|&lower| lower < bound.parse().unwrap_or(i64::MAX));
            all.entry(labels).or_default().calls[bucket] += total.value.unsigned_abs();
        }
    }
    all
}

/// The family is built by hand, as the library's histogram can only observe values and not take up stored counts.
fn latency(totals: &[Total]) -> Option<MetricFamily> {
    let mut family = MetricFamily::default();
    family.set_name("routewatch_tool_call_duration_seconds".into());
    family.set_help(LATENCY_HELP.into());
    family.set_field_type(MetricType::HISTOGRAM);
    for (labels, Latencies { calls, micros }) in latencies(totals, Counter::LatencyBucket, Counter::LatencyMicros) {
        let bucket = |(place, bound): (usize, &i64)| {
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(*bound as f64 / 1e6);
            bucket.set_cumulative_count(calls[..=place].iter().sum());
            bucket
        };
        let mut histogram = proto::Histogram::default();
        histogram.set_bucket(LATENCY_BOUNDS.iter().enumerate().map(bucket).collect());
        histogram.set_sample_count(calls.iter().sum());
        histogram.set_sample_sum(micros as f64 / 1e6);
        let mut series = Metric::from_label(vec![label("server", &labels[0])]);
        series.set_histogram(histogram);
        family.mut_metric().push(series);
    }
    (!family.get_metric().is_empty()).then_some(family)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_past_the_cap_share_one_label() {
        let mut names = Names::default();
        let mut capped = |server: usize, tool: usize| {
            let labels = vec![format!("s{server}"), format!("t{tool}"), "ok".into()];
            let mut total = Total { counter: Counter::ToolCalls, labels, value: 1 };
            names.cap(&mut total);
            total.labels.join(" ")
        };
        assert!((0..MOST_TOOL_LABELS).all(|tool| capped(0, tool) == format!("s0 t{tool} ok")));
        assert_eq!(capped(0, MOST_TOOL_LABELS), "s0 (other) ok");
        assert!((0..MAX_SERVERS).all(|server| capped(server, 0) == format!("s{server} t0 ok")));
        assert_eq!(capped(MAX_SERVERS, 0), "(other) (other) ok");
    }
}
