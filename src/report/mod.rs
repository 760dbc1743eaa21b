//! What happened and what to look at. These types are `report --format json`: add fields, never change one.

mod findings;
mod notes;
pub mod text;

use std::collections::BTreeMap;

use anyhow::Result;
use serde::Serialize;

use self::findings::{Finding, Findings};
use crate::routing::interval::Sample;
use crate::routing::rates::{Rate, Tally};
use crate::routing::turn::{Outcome, Pair, Route, Source};
use crate::routing::verdict::{Skip, Verdict};
use crate::store::{Filter, Store};
use crate::system::timestamp;

#[derive(Debug, Serialize)]
pub struct Report {
    pub since: String,
    pub servers: Vec<ServerReport>,
    pub findings: Vec<Finding>,
    /// Since the store began.
    pub events_dropped: i64,
    /// What a reader must know to read the numbers rightly, and what to do about missing ones.
    pub notes: Vec<String>,
}

#[derive(Debug, Default, Serialize)]
pub struct ServerReport {
    pub server: String,
    /// How many its latest catalogue has.
    pub tools: Option<usize>,
    /// Those that real hosts may drop, though a shadow is offered them.
    pub tools_at_risk: Vec<String>,
    pub turns: u64,
    pub turns_with_text: u64,
    pub waiting: u64,
    pub routes: BTreeMap<Route, u64>,
    pub skipped: BTreeMap<Skip, u64>,
    pub calls: BTreeMap<Outcome, u64>,
    pub series: Vec<SeriesReport>,
}

#[derive(Debug, Serialize)]
pub struct SeriesReport {
    pub shadow: String,
    pub source: Source,
    pub replayed: u64,
    pub scored: u64,
    pub verdicts: BTreeMap<Verdict, u64>,
    /// Null for a rate that these turns cannot show.
    pub rates: BTreeMap<Rate, Option<Figure>>,
}

/// A weighted share, the plain counts behind it, and its 95% interval.
#[derive(Debug, Serialize)]
pub struct Figure {
    pub ratio: f64,
    pub count: u64,
    pub of: u64,
    pub low: f64,
    pub high: f64,
}

impl SeriesReport {
    pub fn unsure(&self) -> u64 {
        self.verdicts.get(&Verdict::Unsure).copied().unwrap_or(0)
    }
}

#[derive(Default)]
struct Evidence {
    tally: Tally,
    samples: BTreeMap<Rate, Sample>,
}

impl Evidence {
    fn add(&mut self, pair: &Pair, chance: f64) {
        self.tally.add(pair.verdict, chance, pair.is_watched, 1);
        let Some(verdict) = pair.verdict else { return };
        for rate in Rate::ALL.into_iter().filter(|rate| rate.whole().contains(&verdict) && rate.covers(pair.is_watched))
        {
            self.samples.entry(rate).or_default().add(
                pair.session.as_deref(),
                1.0 / chance,
                rate.part().contains(&verdict),
            );
        }
    }

    fn report(&self, shadow: String, source: Source) -> SeriesReport {
        let figure = |rate: Rate| {
            let (ratio, (low, high)) = (self.tally.ratio(rate)?, self.samples.get(&rate)?.interval()?);
            let (count, of) = self.tally.fraction(rate);
            Some(Figure { ratio, count, of, low, high })
        };
        let verdicts = self.tally.counts();
        let rates = Rate::ALL.into_iter().map(|rate| (rate, figure(rate))).collect();
        SeriesReport { shadow, source, replayed: verdicts.values().sum(), scored: self.tally.scored(), verdicts, rates }
    }
}

impl ServerReport {
    fn add(&mut self, pair: &Pair) {
        self.turns += 1;
        self.turns_with_text += u64::from(pair.text.is_some());
        self.waiting += u64::from(pair.is_waiting());
        if let Some(route) = pair.route {
            *self.routes.entry(route).or_default() += 1;
        }
        if let Some(skip) = pair.skipped {
            *self.skipped.entry(skip).or_default() += 1;
        }
    }
}

impl Report {
    pub async fn build(store: &Store, filter: &Filter) -> Result<Self> {
        let mut servers: BTreeMap<String, ServerReport> = BTreeMap::new();
        let mut evidence: BTreeMap<(String, String, Source), Evidence> = BTreeMap::new();
        let mut findings = Findings::default();
        let add = |pair: Pair| {
            if pair.is_first {
                servers.entry(pair.server.clone()).or_default().add(&pair);
                findings.add(&pair);
            }
            if let (Some(shadow), Some(chance)) = (&pair.shadow, pair.chance) {
                evidence.entry((pair.server.clone(), shadow.clone(), pair.source)).or_default().add(&pair, chance);
            }
            Ok(())
        };
        store.each_pair(filter, add).await?;
        for calls in store.call_counts(filter).await? {
            *servers.entry(calls.server).or_default().calls.entry(calls.outcome).or_default() += calls.count;
        }
        for ((server, shadow, source), evidence) in evidence {
            servers.entry(server).or_default().series.push(evidence.report(shadow, source));
        }
        let mut findings = findings.ranked();
        let records = store.servers().await?;
        for record in records.iter().filter(|record| filter.server.as_ref().is_none_or(|name| *name == record.name)) {
            let server = servers.entry(record.name.clone()).or_default();
            let listed = record.catalog.iter().flat_map(|catalog| catalog.tools());
            server.tools_at_risk = listed.filter(|tool| tool.is_at_risk()).map(|tool| tool.name.clone()).collect();
            server.tools = record.catalog.as_ref().map(|catalog| catalog.tools().len());
            for finding in findings.iter_mut().filter(|finding| finding.server == record.name) {
                let listed = finding.tools.iter().filter_map(|name| record.catalog.as_ref()?.tool(name));
                finding.descriptions = listed.map(|tool| (tool.name.clone(), tool.description.clone())).collect();
            }
        }
        let servers = servers.into_iter().map(|(server, report)| ServerReport { server, ..report }).collect();
        let events_dropped = store.events_dropped().await?;
        let mut report = Self { since: timestamp(filter.since), servers, findings, events_dropped, notes: Vec::new() };
        report.notes = notes::about(&report);
        Ok(report)
    }
}
