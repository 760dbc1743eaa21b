//! `/metrics`, made afresh from the store for each scrape, so that a rate that is not known is not there.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use anyhow::Result;

use super::survey::Survey;
use crate::config::ShadowSettings;
use crate::report::commands::Commands;
use crate::report::trials::{self, Contrast, TrialReport};
use crate::routing::model::text;
use crate::routing::stats::rates::{Definition, Rate};
use crate::routing::stats::tally::{Series, Tally};
use crate::routing::stats::totals::{Counter, LATENCY_BOUNDS, MOST_TOOL_LABELS, OTHER, Total, latency_seconds};
use crate::routing::stats::trial::Arm;
use crate::routing::stats::usage::Usage;
use crate::routing::{Millis, SECOND};
use crate::store::{Filter, ServerRecord, Store};
use crate::system;

const MAX_SERVERS: usize = 200;
/// A monitor that has not been scraped for this long leaves a shared store's figures to one that is.
const UNSCRAPED: Millis = 150 * SECOND;
const LATENCY: &str = "tool_call_duration_seconds";
pub const LATENCY_HELP: &str = "Time from a call to its reply, as the proxy saw it.";

/// A counter's name and help, unless it is a part of a histogram.
fn counter(counter: Counter) -> Option<(&'static str, &'static str)> {
    Some(match counter {
        Counter::ShadowRequests => ("shadow_requests_total", "Requests that a language model has answered."),
        Counter::ShadowTokens => {
            ("shadow_tokens_total", "Tokens that a language model has used, cached ones included.")
        }
        Counter::Turns => ("turns_total", "Finished turns, once for each server that the host had connected."),
        Counter::Replays => ("replays_total", "Turns that the shadow replayed, by verdict."),
        Counter::ToolCalls => ("tool_calls_total", "Tool calls that passed the proxy, by how they ended."),
        Counter::Confusions => {
            ("confusions_total", "Turns in which the host called one tool in place of the shadow's, or before it.")
        }
        Counter::Skips => ("skips_total", "Turns that were not replayed, by reason."),
        Counter::EventsDropped => {
            ("events_dropped_total", "Messages and events that the proxy relayed but could not record.")
        }
        Counter::LatencyBucket | Counter::LatencyMicros | Counter::ToolLatencyBucket | Counter::ToolLatencyMicros => {
            return None;
        }
    })
}

pub type Labels = BTreeMap<&'static str, String>;

/// A metric's series. It is a counter if its name ends in `_total`, and else a gauge.
pub struct Family {
    pub help: &'static str,
    pub series: BTreeMap<Labels, f64>,
}

/// A store's figures.
#[derive(Default)]
pub struct Metrics {
    pub families: BTreeMap<&'static str, Family>,
    names: Names,
    /// The running totals, with their labels capped.
    totals: Vec<Total>,
}

/// Of a shared store's monitors, only one shows its figures, and only that one asks for a survey.
pub async fn render(
    store: &Store,
    window: Millis,
    shadows: &ShadowSettings,
    survey: impl FnOnce() -> Option<Arc<Survey>>,
) -> Result<String> {
    let handovers = store.claim_export("scrape", UNSCRAPED).await?;
    let mut all = if handovers.is_some() {
        Metrics::of(store, window, shadows, survey().as_deref()).await?
    } else {
        Metrics::default()
    };
    let help = "1 if this monitor shows the store's figures, 0 if another monitor of the same store does.";
    all.add("exports_store", help, &[], f64::from(handovers.is_some()));
    // A monitor that takes over again must begin new series, or `increase` would count the time between twice.
    let handover = handovers.filter(|&count| count > 0).map(|count| ("handover", count.to_string()));
    let mut page = String::new();
    for (name, Family { help, series }) in &all.families {
        let (kind, more) = if name.ends_with("_total") { ("counter", handover.as_slice()) } else { ("gauge", &[][..]) };
        page += &heading(name, help, kind);
        page.extend(series.iter().map(|(labels, value)| line(name, labels, more, *value)));
    }
    let latencies = all.latencies(Counter::LatencyBucket, Counter::LatencyMicros);
    if !latencies.is_empty() {
        page += &heading(LATENCY, LATENCY_HELP, "histogram");
    }
    for (labels, Latencies { calls, seconds }) in latencies {
        let own = Labels::from_iter([("server", labels[0].clone())].into_iter().chain(handover.clone()));
        let mut count = 0.0;
        for (bound, calls) in latency_seconds().iter().map(f64::to_string).chain(["+Inf".into()]).zip(calls) {
            count += calls as f64;
            page += &line(&format!("{LATENCY}_bucket"), &own, &[("le", bound)], count);
        }
        page += &line(&format!("{LATENCY}_sum"), &own, &[], seconds);
        page += &line(&format!("{LATENCY}_count"), &own, &[], count);
    }
    Ok(page)
}

fn heading(name: &str, help: &str, kind: &str) -> String {
    format!("# HELP routewatch_{name} {help}\n# TYPE routewatch_{name} {kind}\n")
}

fn line(name: &str, labels: &Labels, more: &[(&str, String)], value: f64) -> String {
    let escaped = |text: &str| text.replace('\\', r"\\").replace('\n', r"\n").replace('"', "\\\"");
    let all = labels.iter().map(|(key, text)| (*key, text)).chain(more.iter().map(|(key, text)| (*key, text)));
    let pairs: Vec<String> = all.map(|(key, text)| format!("{key}=\"{}\"", escaped(text))).collect();
    let braces = if pairs.is_empty() { String::new() } else { format!("{{{}}}", pairs.join(",")) };
    format!("routewatch_{name}{braces} {value}\n")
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

impl Metrics {
    pub async fn of(store: &Store, window: Millis, shadows: &ShadowSettings, survey: Option<&Survey>) -> Result<Self> {
        let (mut all, since) = (Self::default(), system::before(window));
        all.add_total(Total { counter: Counter::EventsDropped, labels: Vec::new(), value: 0 });
        store.totals().await?.into_iter().for_each(|total| all.add_total(total));
        for (series, tally) in store.tallies(since).await? {
            if all.names.admit_server(&series.server) {
                all.add_rates(&series, &tally);
            }
        }
        let filter = Filter { since, first_shadow: Some(shadows.model.to_string()), ..Filter::default() };
        let mut trials = trials::gather(store, &filter, &Commands::default()).await?;
        trials.retain(|trial| all.names.admit_server(&trial.server));
        trials.iter().take(MAX_SERVERS).for_each(|trial| all.add_trial(trial));
        for server in store.servers().await? {
            if all.names.admit_server(&server.name) {
                all.add_server(&server);
            }
        }
        if let Some(survey) = survey {
            all.add_survey(survey);
        }
        all.add("backlog_turns", "Turns that wait for the shadow.", &[], store.backlog().await? as f64);
        let (size, most) = store.size().await?;
        all.add("store_bytes", "The store's size.", &[], size as f64);
        all.add("store_limit_bytes", "The size past which the store takes nothing more in.", &[], most as f64);
        for name in shadows.models().map(ToString::to_string) {
            if let Some(problem) = store.shadow_problem(&name).await? {
                let help = "1 if the shadow answered when it was last asked, else 0.";
                all.add("shadow_up", help, &[("shadow", &name)], f64::from(problem.is_none()));
            }
        }
        Ok(all)
    }

    /// Makes one series of a metric. A counter's values add up, since several names may share a capped label.
    fn add(&mut self, name: &'static str, help: &'static str, labels: &[(&'static str, &str)], value: f64) {
        let family = self.families.entry(name).or_insert(Family { help, series: BTreeMap::new() });
        let labels = labels.iter().map(|&(key, value)| (key, text::label(value))).collect();
        let shown = family.series.entry(labels).or_default();
        *shown = if name.ends_with("_total") { *shown + value } else { value };
    }

    fn add_total(&mut self, mut total: Total) {
        self.names.cap(&mut total);
        if let Some((name, help)) = counter(total.counter) {
            let values = total.labels.iter().map(String::as_str);
            let labels: Vec<_> = total.counter.label_names().iter().copied().zip(values).collect();
            self.add(name, help, &labels, total.value as f64);
        }
        self.totals.push(total);
    }

    fn add_rates(&mut self, series: &Series, tally: &Tally) {
        let own = [("server", &*series.server), ("shadow", &series.shadow), ("source", series.source.into())];
        let help = "Turns in the window in which the host called the server and the shadow was sure.";
        self.add("scored_turns", help, &own, tally.scored() as f64);
        for rate in Rate::ALL {
            let (Some((part, whole)), (count, of)) = (tally.weights(rate), tally.fraction(rate)) else { continue };
            let Definition { metric, help, side, .. } = rate.definition();
            self.add(metric, help, &[&own, side.map(|side| ("side", side)).as_slice()].concat(), part / whole);
            for (term, turns, weight) in [("part", count, part), ("whole", of, whole)] {
                let labels = [&own[..], &[("rate", rate.into()), ("term", term)]].concat();
                self.add("rate_turns", "The replayed turns in a rate's part and in its whole.", &labels, turns as f64);
                let help = "The same, weighted for sampling. Sum these over monitors, then divide.";
                self.add("rate_weight", help, &labels, weight);
            }
        }
    }

    fn add_trial(&mut self, report: &TrialReport) {
        let TrialReport { server, shadow, source, trial, .. } = report;
        let own = [("server", &**server), ("shadow", shadow), ("source", source.into()), ("trial", trial)];
        let mut add =
            |name, help, more: &[(&'static str, &str)], value| self.add(name, help, &[&own, more].concat(), value);
        for (arm, count) in Arm::NAMES.into_iter().zip(report.conversations) {
            add("trial_conversations", "The conversations in a trial's arm.", &[("arm", arm)], count as f64);
        }
        for (rate, Contrast { control, overlay, difference, .. }) in &report.rates {
            let help = "A rate in a trial's arm, since the trial began.";
            for (arm, figure) in Arm::NAMES.into_iter().zip([control, overlay]) {
                add("trial_ratio", help, &[("rate", rate.into()), ("arm", arm)], figure.ratio);
            }
            let help = "The overlay's rate less the control's, and the bounds of an interval that holds at every look.";
            for (bound, value) in [("estimate", difference.value), ("low", difference.low), ("high", difference.high)] {
                add("trial_difference_ratio", help, &[("rate", rate.into()), ("bound", bound)], value);
            }
        }
    }

    fn add_server(&mut self, server: &ServerRecord) {
        let help = "Wrapped server processes that run now; for a proxy, itself and its callers.";
        self.add("connected_servers", help, &[("server", &server.name)], server.connections as f64);
        if server.catalog.is_some() {
            let help = "1 for a server's first catalogue, and one more for each with a new wording.";
            self.add("catalog_version", help, &[("server", &server.name)], server.catalog_version as f64);
        }
    }

    fn add_survey(&mut self, survey: &Survey) {
        for (server, usage) in &survey.usage {
            if self.names.admit_server(server) {
                self.add_usage(server, usage);
            }
        }
        let mut counts = BTreeMap::<_, f64>::new();
        for found in survey.findings.iter().filter(|found| self.names.admit_server(&found.server)) {
            *counts.entry((&found.server, found.kind)).or_default() += 1.0;
        }
        for ((server, kind), count) in counts {
            let help = "Findings in the window that are neither dismissed nor set apart.";
            self.add("findings", help, &[("server", server), ("kind", kind.into())], count);
        }
    }

    fn add_usage(&mut self, server: &str, usage: &Usage) {
        let last_used = usage.last_used.map(|at| (at / SECOND).unsigned_abs());
        for (name, help, value) in [
            ("use_conversations", "Conversations in the window that had the server.", usage.conversations),
            ("use_conversations_used", "Conversations in the window that called it.", usage.conversations_used),
            ("use_calls", "Calls to the server in the window, from every source.", Some(usage.calls)),
            ("use_failed_calls", "Calls in the window that ended in an error or got no reply.", Some(usage.failed)),
            ("use_last_timestamp_seconds", "When the server was last called in the window.", last_used),
            ("use_named_turns", "Turns in the window whose message tells the host to use the server.", usage.named),
            ("use_tokens", "What the server's tools and instructions cost a host in each request.", usage.tokens),
        ] {
            if let Some(value) = value {
                self.add(name, help, &[("server", server)], value as f64);
            }
        }
        for (command, &runs) in usage.commands.iter().take(MOST_TOOL_LABELS) {
            let help = "Runs of the server's command-line twin in the window.";
            self.add("use_command_runs", help, &[("server", server), ("command", command)], runs as f64);
        }
        for (search, &turns) in &usage.searches {
            let help = "Turns in the window that missed or bypassed the server, by what came of the host's search.";
            self.add("use_search_turns", help, &[("server", server), ("search", search.into())], turns as f64);
        }
    }

    /// The latencies that two counters hold, by the labels that the two share.
    pub fn latencies(&self, buckets: Counter, micros: Counter) -> BTreeMap<&[String], Latencies> {
        let mut all = BTreeMap::<_, Latencies>::new();
        for total in &self.totals {
            if total.counter == micros {
                all.entry(&total.labels[..]).or_default().seconds += total.value as f64 / 1e6;
            } else if total.counter == buckets
                && let Some((bound, labels)) = total.labels.split_last()
            {
                let bucket = LATENCY_BOUNDS.partition_point(|&lower| lower < bound.parse().unwrap_or(i64::MAX));
                all.entry(labels).or_default().calls[bucket] += total.value.unsigned_abs();
            }
        }
        all
    }
}

/// How many calls fell into each latency bucket, the unbounded one last, and how long they took in all.
#[derive(Default)]
pub struct Latencies {
    pub calls: [u64; LATENCY_BOUNDS.len() + 1],
    pub seconds: f64,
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
