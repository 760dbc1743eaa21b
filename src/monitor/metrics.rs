//! `/metrics`, made afresh from the store for each scrape, so that a rate that is not known is not there.

use std::collections::{BTreeMap, HashMap, HashSet};

use anyhow::Result;
use prometheus::proto::{self, LabelPair, Metric, MetricFamily, MetricType};
use prometheus::{GaugeVec, IntCounterVec, Opts, Registry, TextEncoder};

use crate::config::ShadowSettings;
use crate::report::trials::{self, TrialReport};
use crate::routing::model::text;
use crate::routing::stats::rates::{Rate, Series, Tally};
use crate::routing::stats::totals::{Counter, LATENCY_BOUNDS, MOST_TOOL_LABELS, OTHER, Total};
use crate::routing::stats::trial::Arm;
use crate::routing::stats::trial::difference::Difference;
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
pub struct Snapshot {
    pub families: Vec<MetricFamily>,
    /// With their labels capped.
    pub totals: Vec<Total>,
}

impl Snapshot {
    pub async fn take(store: &Store, window: Millis, shadows: &ShadowSettings) -> Result<Self> {
        let mut page = Page::default();
        let mut totals = store.totals().await?;
        totals.iter_mut().for_each(|total| page.names.cap(total));
        page.counters(&totals)?;
        page.rates(&store.tallies(system::before(window)).await?)?;
        let filter = Filter {
            since: system::before(window),
            first_shadow: Some(shadows.model.to_string()),
            ..Filter::default()
        };
        page.trials(&trials::gather(store, &filter).await?)?;
        page.servers(&store.servers().await?)?;
        page.figure("backlog_turns", "Turns that wait for the shadow.", store.backlog().await? as f64)?;
        let (size, most) = store.size().await?;
        page.figure("store_bytes", "The store's size.", size as f64)?;
        page.figure("store_limit_bytes", "The size past which the store takes nothing more in.", most as f64)?;
        let up = page.gauge("shadow_up", "1 if the shadow answered when it was last asked, else 0.", &["shadow"])?;
        for name in shadows.models().map(ToString::to_string) {
            if let Some(problem) = store.shadow_problem(&name).await? {
                up.with_label_values(&[name]).set(f64::from(problem.is_none()));
            }
        }
        let mut families = page.registry.gather();
        families.extend(latency(&totals));
        for series in families.iter_mut().flat_map(MetricFamily::mut_metric) {
            let labels = series.get_label().iter().map(|pair| label(pair.name(), &text::label(pair.value()))).collect();
            series.set_label(labels);
        }
        Ok(Self { families, totals })
    }
}

/// Of a shared store's monitors, only one shows its figures.
pub async fn render(store: &Store, window: Millis, shadows: &ShadowSettings) -> Result<String> {
    let (handovers, page) = (store.claim_export("scrape", UNSCRAPED).await?, Page::default());
    let help = "1 if this monitor shows the store's figures, 0 if another monitor of the same store does.";
    page.figure("exports_store", help, f64::from(handovers.is_some()))?;
    let mut families = page.registry.gather();
    if handovers.is_some() {
        families.extend(Snapshot::take(store, window, shadows).await?.families);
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
        let Some(server) = total.labels.first().filter(|_| total.counter.label_names()[0] == "server").cloned() else {
            return;
        };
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

#[derive(Default)]
struct Page {
    registry: Registry,
    names: Names,
}

fn options(name: &str, help: &str) -> Opts {
    Opts::new(name, help).namespace("routewatch")
}

impl Page {
    fn gauge(&self, name: &str, help: &str, labels: &[&str]) -> Result<GaugeVec> {
        let gauge = GaugeVec::new(options(name, help), labels)?;
        self.registry.register(Box::new(gauge.clone()))?;
        Ok(gauge)
    }

    fn figure(&self, name: &str, help: &str, value: f64) -> Result<()> {
        self.gauge(name, help, &[])?.with_label_values::<&str>(&[]).set(value);
        Ok(())
    }

    fn counters(&self, totals: &[Total]) -> Result<()> {
        for (counter, name, help) in COUNTERS {
            let series = IntCounterVec::new(options(name, help), counter.label_names())?;
            if counter.label_names().is_empty() {
                series.with_label_values::<&str>(&[]);
            }
            for total in totals.iter().filter(|total| total.counter == counter) {
                series.get_metric_with_label_values(&total.labels)?.inc_by(total.value.unsigned_abs());
            }
            self.registry.register(Box::new(series))?;
        }
        Ok(())
    }

    fn rates(&mut self, tallies: &BTreeMap<Series, Tally>) -> Result<()> {
        let gauge = |name, help| self.gauge(name, help, &["server", "shadow", "source"]);
        let disagreement = gauge(
            "disagreement_ratio",
            "Share of scored turns in which the host called another tool in place of one that the shadow says was needed. It shows ambiguous descriptions, not a wrong host.",
        )?;
        let detour = gauge(
            "detour_ratio",
            "Share of scored turns in which the host came to a needed tool only after a call that no need explains.",
        )?;
        let unsure =
            gauge("unsure_ratio", "Of the scored and unsure turns that called the server, the share that is unsure.")?;
        let bypass = gauge(
            "bypass_ratio",
            "Of the turns that the shadow routes to the server, the share in which the host used only built-in tools or other servers.",
        )?;
        let correction = gauge(
            "correction_ratio",
            "Of the turns that concern the server and have a next turn that was read, the share that the user corrected.",
        )?;
        let scored =
            gauge("scored_turns", "Turns in the window in which the host called the server and the shadow was sure.")?;
        let help = "Shadow side: share of scored turns for which the shadow picked no tool. Host side: of the turns that the shadow routes to the server, the share in which the host called nothing.";
        let to_none = self.gauge("route_to_none_ratio", help, &["server", "shadow", "source", "side"])?;
        let terms = ["server", "shadow", "source", "rate", "term"];
        let turns = self.gauge("rate_turns", "The replayed turns in a rate's part and in its whole.", &terms)?;
        let weight = self.gauge(
            "rate_weight",
            "The same, weighted for sampling. Sum these over monitors, then divide.",
            &terms,
        )?;
        for (series, tally) in tallies.iter().filter(|(series, _)| self.names.admit_server(&series.server)) {
            let labels = [series.server.as_str(), &series.shadow, series.source.into()];
            scored.with_label_values(&labels).set(tally.scored() as f64);
            for (rate, (part, whole)) in Rate::ALL.into_iter().filter_map(|rate| Some((rate, tally.weights(rate)?))) {
                let (count, of) = tally.fraction(rate);
                for (term, plain, weighted) in [("part", count, part), ("whole", of, whole)] {
                    let labels = [&labels[..], &[rate.into(), term]].concat();
                    turns.with_label_values(&labels).set(plain as f64);
                    weight.with_label_values(&labels).set(weighted);
                }
                let (gauge, side): (&GaugeVec, &[&str]) = match rate {
                    Rate::Disagreement => (&disagreement, &[]),
                    Rate::Detour => (&detour, &[]),
                    Rate::Bypass => (&bypass, &[]),
                    Rate::Correction => (&correction, &[]),
                    Rate::Unsure => (&unsure, &[]),
                    Rate::ShadowToNone => (&to_none, &["shadow"]),
                    Rate::HostToNone => (&to_none, &["host"]),
                };
                gauge.with_label_values(&[&labels, side].concat()).set(part / whole);
            }
        }
        Ok(())
    }

    fn trials(&mut self, trials: &[TrialReport]) -> Result<()> {
        let gauge = |name, help, own: &[&str]| {
            self.gauge(name, help, &[&["server", "shadow", "source", "trial"], own].concat())
        };
        let conversations = gauge("trial_conversations", "The conversations in a trial's arm.", &["arm"])?;
        let ratio = gauge("trial_ratio", "A rate in a trial's arm, since the trial began.", &["rate", "arm"])?;
        let help = "The overlay's rate less the control's, and the bounds of an interval that holds at every look.";
        let difference = gauge("trial_difference_ratio", help, &["rate", "bound"])?;
        for trial in trials.iter().filter(|trial| self.names.admit_server(&trial.server)).take(MAX_SERVERS) {
            let set = |gauge: &GaugeVec, own: &[&str], value: f64| {
                gauge
                    .with_label_values(
                        &[&[&*trial.server, &trial.shadow, trial.source.into(), &trial.trial], own].concat(),
                    )
                    .set(value)
            };
            Arm::NAMES
                .into_iter()
                .zip(trial.conversations)
                .for_each(|(arm, count)| set(&conversations, &[arm], count as f64));
            for (&rate, contrast) in &trial.rates {
                for (arm, figure) in Arm::NAMES.into_iter().zip([contrast.control, contrast.overlay]) {
                    set(&ratio, &[rate.into(), arm], figure.ratio);
                }
                let Difference { value, low, high, .. } = contrast.difference;
                for (bound, value) in [("estimate", value), ("low", low), ("high", high)] {
                    set(&difference, &[rate.into(), bound], value);
                }
            }
        }
        Ok(())
    }

    fn servers(&mut self, servers: &[ServerRecord]) -> Result<()> {
        let connected = self.gauge(
            "connected_servers",
            "Wrapped server processes that run now; for a proxy, itself and its callers.",
            &["server"],
        )?;
        let version = self.gauge(
            "catalog_version",
            "1 for a server's first catalogue, and one more for each with a new wording.",
            &["server"],
        )?;
        for server in servers.iter().filter(|server| self.names.admit_server(&server.name)) {
            connected.with_label_values(&[&server.name]).set(server.connections as f64);
            if server.catalog.is_some() {
                version.with_label_values(&[&server.name]).set(server.catalog_version as f64);
            }
        }
        Ok(())
    }
}

/// Built by hand, as the library's histogram can only observe values and not take up stored counts.
fn latency(totals: &[Total]) -> Option<MetricFamily> {
    let mut servers: BTreeMap<&str, Vec<&Total>> = BTreeMap::new();
    for total in totals.iter().filter(|total| matches!(total.counter, Counter::LatencyBucket | Counter::LatencyMicros))
    {
        servers.entry(&total.labels[0]).or_default().push(total);
    }
    let metric = |(server, totals): (&&str, &Vec<&Total>)| {
        let (buckets, sums): (Vec<&Total>, Vec<&Total>) =
            totals.iter().partition(|total| total.counter == Counter::LatencyBucket);
        let up_to = |limit: i64| {
            let within =
                buckets.iter().filter(|bucket| bucket.labels[1].parse().is_ok_and(|bound: i64| bound <= limit));
            within.map(|bucket| bucket.value.unsigned_abs()).sum()
        };
        let bucket = |bound: i64| {
            let mut bucket = proto::Bucket::default();
            bucket.set_upper_bound(bound as f64 / 1e6);
            bucket.set_cumulative_count(up_to(bound));
            bucket
        };
        let mut histogram = proto::Histogram::default();
        histogram.set_bucket(LATENCY_BOUNDS.map(bucket).to_vec());
        histogram.set_sample_count(up_to(i64::MAX));
        histogram.set_sample_sum(sums.iter().map(|sum| sum.value).sum::<i64>() as f64 / 1e6);
        let mut metric = Metric::from_label(vec![label("server", server)]);
        metric.set_histogram(histogram);
        metric
    };
    let mut family = MetricFamily::default();
    family.set_name("routewatch_tool_call_duration_seconds".into());
    family.set_help("Time from a call to its reply, as the proxy saw it.".into());
    family.set_field_type(MetricType::HISTOGRAM);
    family.set_metric(servers.iter().map(metric).collect());
    (!servers.is_empty()).then_some(family)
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
