//! What happened and what to fix. These types are `report --format json`: add fields, never change one.

pub mod applied;
mod brief;
mod changes;
pub mod commands;
pub mod figures;
pub mod findings;
pub mod html;
pub mod markdown;
mod models;
pub mod moves;
mod notes;
mod outline;
pub mod overview;
mod ownership;
pub mod review;
pub mod scene;
mod series;
mod slices;
pub mod text;
pub mod tokens;
mod tool_lists;
pub mod trials;

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use serde::Serialize;

use self::changes::Comparison;
use self::commands::Commands;
use self::findings::{Finding, Findings, Kind, Presence};
use self::notes::Note;
pub use self::notes::Urgency;
use self::overview::Alarm;
use self::series::{Gathered, SeriesReport};
use self::slices::Slices;
use self::tool_lists::Remark;
use self::trials::TrialReport;
use crate::config::parse::Period;
use crate::routing::judge::verdict::{Skip, Verdict};
use crate::routing::model::catalog::Catalog;
use crate::routing::model::lists::Lists;
use crate::routing::model::skills;
use crate::routing::model::source::Source;
use crate::routing::model::text::{counted, printable};
use crate::routing::model::turn::{Outcome, Route};
use crate::routing::stats::counted::{CountedPair, Member};
use crate::routing::stats::rollup::Rollup;
use crate::routing::stats::usage::{Usage, UsageSum};
use crate::store::{Filter, Store};
use crate::system::{timestamp, to_the_minute};

#[derive(Debug, Default, Serialize)]
pub struct Report {
    pub since: String,
    /// The worst comes first.
    pub servers: Vec<ServerReport>,
    pub findings: Vec<Finding>,
    /// Patterns that are no wording problem.
    pub set_apart: Vec<Finding>,
    /// Findings that a person has dismissed.
    pub dismissed: Vec<Finding>,
    /// What `apply` has done, and whether it helped.
    pub applied: Vec<applied::Applied>,
    /// The findings that `apply` has acted on, as the whole period gives them.
    #[serde(skip)]
    pub acted_on: Vec<Finding>,
    /// What the tool lists alone show of the servers with few turns.
    pub tool_lists: Vec<Remark>,
    pub trials: Vec<TrialReport>,
    pub changes: Vec<Comparison>,
    /// Since the store began.
    pub events_dropped: i64,
    /// What a reader must know to read the numbers rightly, and what to do about missing ones.
    pub notes: Vec<Note>,
    #[serde(skip)]
    pub commands: Commands,
}

#[derive(Debug, Default, Serialize)]
pub struct ServerReport {
    pub server: String,
    /// What needs attention most, in a few words.
    pub problem: Option<String>,
    #[serde(skip)]
    alarm: Option<Alarm>,
    /// Whether the reader seems able to change its source.
    pub is_own: bool,
    /// How many it offers now, to any caller.
    pub tools: Option<usize>,
    /// Whether only their names are known, from a transcript.
    pub names_only: bool,
    /// Those that real hosts may drop, though a shadow is offered them.
    pub tools_at_risk: Vec<String>,
    pub turns: u64,
    /// Whether enough of them concern it for a lack of findings to mean something.
    pub has_enough_turns: bool,
    /// Those left out of the findings because their tools have been reworded since.
    pub outdated_turns: u64,
    /// Those that concern it and that a shadow decided.
    pub judged: u64,
    /// Those that called it, and of which the shadow was unsure.
    pub unsure: u64,
    pub turns_with_text: u64,
    pub waiting: u64,
    /// The imported turns that wait, and those without words. Neither is a sign that something is out of order.
    #[serde(skip)]
    pub imported_waiting: u64,
    #[serde(skip)]
    imported_without_text: u64,
    /// The disputed turns that a person has labelled, and those of them in which the host was wrong indeed.
    pub reviewed_disputes: u64,
    pub real_disputes: u64,
    pub routes: BTreeMap<Route, u64>,
    pub skipped: BTreeMap<Skip, u64>,
    pub calls: BTreeMap<Outcome, u64>,
    pub series: Vec<SeriesReport>,
    #[serde(rename = "use")]
    pub usage: Usage,
    #[serde(skip)]
    offered: Option<Arc<Catalog>>,
    /// The hosts that its turns came from.
    #[serde(skip)]
    hosts: BTreeSet<String>,
}

impl ServerReport {
    pub fn title(&self) -> String {
        let tools = self.tools.map_or_else(|| "its tools are not known".into(), |tools| counted(tools, "tool"));
        format!("{} ({tools})", printable(&self.server, 100))
    }

    /// A line on its turns, and one each on its calls, the host's searches and its reviews if it had any.
    pub fn summary(&self) -> Vec<String> {
        let mut turns = vec![counted(self.turns, "turn"), format!("{} with the user's words", self.turns_with_text)];
        if self.waiting > 0 {
            turns.push(format!("{} not replayed yet", self.waiting));
        }
        turns.extend(self.skipped.iter().map(|(&skip, turns)| format!("{turns} skipped ({})", notes::reason(skip))));
        let mut lines = vec![turns.join(", ")];
        if !self.calls.is_empty() {
            let failure = |(outcome, calls): (&Outcome, &u64)| match outcome {
                Outcome::Ok => String::new(),
                Outcome::ToolError => format!(", {calls} failed in the tool"),
                Outcome::RpcError => format!(", {calls} with a protocol error"),
                Outcome::Cancelled => format!(", {calls} cancelled"),
                Outcome::Lost => format!(", {calls} without a reply"),
            };
            let failed: String = self.calls.iter().map(failure).collect();
            lines.push(format!("{} relayed{failed}", counted(self.calls.values().sum::<u64>(), "call")));
        }
        if let Some(at) = self.usage.last_used {
            lines.push(format!("Last called {} UTC", to_the_minute(&timestamp(at))));
        }
        let searches = self.usage.searches.iter().filter(|(_, turns)| **turns > 0);
        let searches = Vec::from_iter(searches.map(|(&search, turns)| format!("{} in {turns}", notes::search(search))));
        if !searches.is_empty() {
            lines.push(format!("Of the turns that passed it over, the host {}", searches.join("; ")));
        }
        if self.reviewed_disputes > 0 {
            let share = figures::percent(self.real_disputes as f64 / self.reviewed_disputes as f64);
            let reviewed = counted(self.reviewed_disputes, "dispute");
            lines.push(format!("{reviewed} reviewed: the host was wrong in {} ({share})", self.real_disputes));
        }
        lines
    }

    fn add(&mut self, pair: &CountedPair, turns: u64) {
        let count_if = |is_so: bool| if is_so { turns } else { 0 };
        self.turns += turns;
        self.is_own |= pair.source.traits().serves_many;
        self.turns_with_text += count_if(pair.had_text());
        self.judged += count_if(pair.is_decided() && pair.verdict != Some(Verdict::AgreeNone));
        self.unsure += count_if(pair.verdict == Some(Verdict::Unsure) && !pair.calls.is_empty());
        self.waiting += count_if(pair.is_waiting());
        if pair.source.traits().is_history {
            self.imported_waiting += count_if(pair.is_waiting());
            self.imported_without_text += count_if(pair.skipped == Some(Skip::NoText));
        }
        if pair.is_disputed()
            && let Some(label) = pair.labelled()
        {
            self.reviewed_disputes += turns;
            self.real_disputes += count_if(!pair.host_chose(label));
        }
        if let Some(route) = pair.route {
            *self.routes.entry(route).or_default() += turns;
        }
        if let Some(skip) = pair.skipped {
            *self.skipped.entry(skip).or_default() += turns;
        }
    }
}

/// All that is gathered about one server.
#[derive(Default)]
struct Digest {
    report: ServerReport,
    series: BTreeMap<(String, Source), Gathered>,
    findings: Findings,
    lists: Lists,
    slices: Slices,
    usage: UsageSum,
    latest: tokens::Latest,
}

impl Digest {
    fn add(&mut self, pair: &CountedPair, turns: &[Member], filter: &Filter) {
        if pair.is_first {
            self.report.add(pair, turns.len() as u64);
            self.report.hosts.extend(pair.host.clone());
            self.usage.add(pair, turns);
            self.latest.add(pair, turns);
            self.findings.add(pair, turns, &self.lists);
        }
        let is_compared =
            if filter.first_shadow.is_some() { pair.shadow == filter.first_shadow } else { pair.is_first };
        self.slices.add(pair, turns, &self.lists, is_compared);
        if let (Some(shadow), Some(_)) = (&pair.shadow, pair.observation()) {
            self.series.entry((shadow.clone(), pair.source)).or_default().add(pair, turns);
        }
    }
}

impl Report {
    pub async fn build(store: &Store, filter: &Filter) -> Result<Self> {
        Self::with_commands(store, filter, Commands::new(filter, Period::From(filter.since), None)).await
    }

    pub async fn with_commands(store: &Store, filter: &Filter, commands: Commands) -> Result<Self> {
        let mut digests = BTreeMap::<String, Digest>::new();
        let (servers, mut hidden) = (store.servers().await?, store.hidden_on_connections(filter.since).await?);
        let mut lists = store.lists(&servers, filter).await?;
        for record in servers.into_iter().filter(|record| filter.admits(&record.name)) {
            let digest = digests.entry(record.name.clone()).or_default();
            digest.report.is_own = ownership::is_own(store, &record).await?;
            digest.lists = lists.remove(&record.name).unwrap_or_default();
            digest.findings.offered = digest.lists.offered().or(record.catalog);
        }
        let mut presence = Presence::since(filter.since);
        let (applications, damage) = match crate::config::applied::load(store.home()) {
            Ok(applications) => (applications, None),
            Err(error) => (Vec::new(), Some(error)),
        };
        for application in &applications {
            if let Some(digest) = digests.get_mut(&application.server) {
                digest.findings.note_applied(application);
            }
        }
        let add = |rollup: &Rollup| {
            presence.add(rollup);
            rollup.each_group(filter, |pair, turns| {
                digests.entry(pair.server.clone()).or_default().add(&pair, turns, filter)
            });
            for (calls, turns) in rollup.calls(filter) {
                let digest = digests.entry(calls.server.clone()).or_default();
                *digest.report.calls.entry(calls.outcome).or_default() += turns.len() as u64;
                digest.findings.add_calls(calls, &turns);
            }
            rollup.each_call_sum(filter, |server, sum| digests.entry(server.into()).or_default().usage.add_calls(sum));
            for rule in rollup.hidden(filter.since) {
                if !hidden.contains(rule) {
                    hidden.push(rule.clone());
                }
            }
        };
        store.each_rollup(filter.since, add).await?;
        presence.finish(store, filter).await?;

        let examples = store.examples().await?;
        let mut all = Self { since: timestamp(filter.since), commands, ..Self::default() };
        for (server, Digest { mut report, series, mut findings, lists, slices, usage, latest }) in digests {
            if let Some(catalog) = &findings.offered {
                let at_risk = catalog.tools().iter().filter(|tool| tool.is_at_risk() && server != skills::SERVER);
                report.tools_at_risk = at_risk.map(|tool| tool.name.clone()).collect();
                report.offered = Some(catalog.clone());
            }
            report.usage = usage.finish();
            if let (None, Some(hash)) = (&findings.offered, latest.name_list()) {
                findings.name_list = store.catalog(hash).await?;
            }
            if let Some(catalog) = findings.offered.as_ref().or(findings.name_list.as_ref()) {
                report.tools = Some(catalog.tools().len());
                report.names_only = catalog.has_only_names();
                report.usage.tokens = latest.tokens(&server, catalog, &hidden);
            }
            report.has_enough_turns = findings.has_enough_turns();
            report.outdated_turns = findings.outdated;
            report.series =
                series.into_iter().map(|((shadow, source), series)| series.report(shadow, source)).collect();
            for mut finding in findings.finish(store, &server, &lists, &hidden, &presence, report.is_own).await? {
                all.commands.complete(&mut finding, report.is_own);
                all.findings.push(finding);
            }
            all.changes.extend(changes::of_server(&slices, &server, &lists, &examples));
            all.servers.push(ServerReport { server, ..report });
        }
        all.acted_on = all.findings.extract_if(.., |finding| finding.is_acted_on).collect();
        let dismissals = store.dismissals().await?;
        let is_dismissed = |finding: &mut Finding| finding.is_dismissed_by(&dismissals);
        // Of two unused servers, the one that costs more comes first.
        let cost = |name: &str| all.servers.iter().find(|server| server.server == name)?.usage.tokens;
        let waste = |finding: &Finding| if finding.kind == Kind::Unused { cost(&finding.server) } else { None };
        all.findings.sort_by_cached_key(|finding| (finding.rank(), Reverse(waste(finding))));
        all.dismissed = all.findings.extract_if(.., is_dismissed).collect();
        all.set_apart =
            all.findings.extract_if(.., |finding| matches!(finding.kind, Kind::Deferred | Kind::FirstStep)).collect();
        all.tool_lists = tool_lists::remarks(&all.servers);
        all.rank_servers();
        all.trials = trials::gather(store, filter, &all.commands).await?;
        all.applied = applied::gather(store, filter, &applications, &all.trials).await?;
        all.events_dropped = store.events_dropped().await?;
        notes::pressing(&all).into_iter().for_each(|text| all.note(Urgency::Pressing, text));
        notes::background(&all).into_iter().for_each(|text| all.note(Urgency::Background, text));
        if let Some(error) = damage {
            all.warn(format!("What `apply` has done is left out, so its findings may be back. {error}."));
        }
        Ok(all)
    }

    pub fn title(&self) -> String {
        format!("Routing since {} UTC", to_the_minute(&self.since))
    }

    pub fn note(&mut self, urgency: Urgency, text: String) {
        self.notes.push(Note { urgency, text });
    }

    pub fn warn(&mut self, text: String) {
        self.note(Urgency::Warning, text);
    }

    fn notes_of(&self, urgency: Urgency) -> Vec<String> {
        self.notes.iter().filter(|note| note.urgency == urgency).map(|note| note.text.clone()).collect()
    }

    /// What stands in the place of findings when there are none.
    pub fn why_no_findings(&self) -> Option<String> {
        self.findings.is_empty().then(|| notes::why_no_findings(self))
    }
}
