//! The table of servers that opens the report and the page: what each does for its user, the worst first.

use std::cmp::Reverse;

use super::figures::percent;
use super::findings::{Finding, Kind};
use super::series::SeriesReport;
use super::{Report, ServerReport};
use crate::routing::model::text::printable;
use crate::routing::stats::estimate::Figure;
use crate::routing::stats::interval::wilson;
use crate::routing::stats::rates::Rate;

/// It stands where a number is not known, or where there is nothing to count.
pub const UNKNOWN: &str = "-";
const UNUSED: &str = "unused";
/// A share of faults needs attention if it is clearly above this, among at least so many turns or calls.
const HIGH_SHARE: f64 = 0.15;
const FEWEST: u64 = 10;

pub struct Overview<'a> {
    /// The columns between a server's name and its problem, without those that are empty for every server.
    pub columns: Vec<&'static Column>,
    pub rows: Vec<Row<'a>>,
}

pub struct Row<'a> {
    pub server: &'a ServerReport,
    /// There is one for each column.
    pub cells: Vec<String>,
}

pub struct Column {
    pub title: &'static str,
    /// It is empty where the title says it all.
    pub meaning: &'static str,
    cell: fn(&ServerReport) -> Option<String>,
}

static COLUMNS: [Column; 7] = [
    Column {
        title: "used in",
        meaning: "conversations that called it, of those that had it",
        cell: |server| {
            let (used, had) = (server.usage.conversations_used?, server.usage.conversations);
            let of = number(had).unwrap_or_else(|| "?".into());
            (had.unwrap_or(used) > 0).then_some(format!("{} of {of}", number(used)?))
        },
    },
    Column { title: "calls", meaning: "", cell: |server| number(server.usage.calls) },
    Column { title: "failed", meaning: "", cell: |server| number(server.usage.failed) },
    Column {
        title: "named",
        meaning: "messages that told the host to use it",
        cell: |server| number(server.usage.named),
    },
    Column {
        title: "twin",
        meaning: "runs of a shell command that does the same work",
        cell: |server| {
            let (command, runs) = server.usage.commands.iter().max_by_key(|(_, runs)| **runs)?;
            Some(format!("{} {}", printable(command, 10), number(*runs)?))
        },
    },
    Column {
        title: "tokens",
        meaning: "roughly what it adds to each request",
        cell: |server| number(server.usage.tokens),
    },
    Column {
        title: "disagreement",
        meaning: "turns in which a second model, the shadow, would have called another of its tools",
        cell: |server| {
            let figure = server.figure(Rate::Disagreement)?;
            Some(format!("{} of {}", percent(figure.ratio), number(figure.of)?))
        },
    },
];

fn number(count: impl Into<Option<u64>>) -> Option<String> {
    Some(match count.into()? {
        count @ ..10_000 => count.to_string(),
        count @ ..9_500_000 => format!("{:.0}k", count as f64 / 1e3),
        count => format!("{:.0}M", count as f64 / 1e6),
    })
}

/// A figure that needs attention, whether or not a finding accounts for it.
#[derive(Debug, Clone, Copy)]
pub enum Alarm {
    Rate(Rate, Figure),
    Failures { failed: u64, calls: u64 },
}

impl Alarm {
    /// Whether one of the server's findings says more of the same trouble.
    pub(super) fn is_explained(self, server: &ServerReport, findings: &[Finding]) -> bool {
        findings.iter().filter(|finding| finding.server == server.server).any(|finding| match self {
            Self::Rate(..) => !matches!(finding.kind, Kind::Failing | Kind::Cut | Kind::NeverChosen),
            Self::Failures { .. } => matches!(finding.kind, Kind::Failing | Kind::Abandoned),
        })
    }

    pub(super) fn in_brief(self) -> &'static str {
        match self {
            Self::Rate(Rate::HostToNone, _) => "often missed",
            Self::Rate(Rate::Bypass, _) => "often bypassed",
            Self::Rate(Rate::Correction, _) => "often corrected",
            Self::Rate(..) => "high disagreement",
            Self::Failures { .. } => "calls often fail",
        }
    }
}

impl Finding {
    /// The problem in a few words.
    pub fn in_brief(&self) -> String {
        let words = match self.kind {
            _ if self.host_was_right => "misleading text",
            Kind::Grabs => "one tool grabs",
            Kind::Confused => "tools confused",
            Kind::Unclaimed => "unclaimed requests",
            Kind::Ignored => "ignored when named",
            Kind::Corrected => "corrected by its user",
            Kind::Replaced => return format!("replaced by {}", printable(self.twin.as_deref().unwrap_or("a twin"), 8)),
            Kind::Unused => UNUSED,
            Kind::Abandoned => "wrong tool first",
            Kind::Failing => "a tool fails",
            Kind::Cut => "cut by a host",
            Kind::NeverChosen => "tools never chosen",
            Kind::Deferred | Kind::FirstStep => "no problem",
            kind => return kind.to_string().replace('_', " "),
        };
        words.into()
    }
}

fn is_high(figure: &Figure) -> bool {
    figure.of >= FEWEST && figure.low > HIGH_SHARE
}

impl ServerReport {
    /// Whether it has had no call, and no request that should have led to one.
    pub(super) fn is_idle(&self) -> bool {
        self.usage.calls == 0 && self.problem.as_deref().is_none_or(|problem| problem == UNUSED)
    }

    /// A rate by the best judge that has seen enough turns. No source's high rate hides behind another's low one.
    fn figure(&self, rate: Rate) -> Option<Figure> {
        let figure = |series: &SeriesReport| Some((series.is_screened(), series.rates[&rate]?));
        let worth = |(is_local, figure): &(bool, Figure)| (figure.of >= FEWEST, !is_local, is_high(figure), figure.of);
        self.series.iter().filter_map(figure).max_by_key(worth).map(|(_, figure)| figure)
    }

    /// `settled` is how many of its turns are under an earlier wording, or in findings that a person has dismissed or acted on.
    fn alarm(&self, settled: u64) -> Option<Alarm> {
        for rate in [Rate::Disagreement, Rate::HostToNone, Rate::Bypass, Rate::Correction] {
            if let Some(figure) = self.figure(rate)
                && is_high(&figure)
                && figure.count > 2 * settled
            {
                return Some(Alarm::Rate(rate, figure));
            }
        }
        let (failed, calls) = (self.usage.failed, self.usage.calls);
        let is_high = failed >= FEWEST && wilson(failed as f64 / calls as f64, calls as f64).0 > HIGH_SHARE;
        (is_high && failed > 2 * settled).then_some(Alarm::Failures { failed, calls })
    }
}

impl Report {
    /// Gives each server its problem, and puts the worst first. The findings are in order already.
    pub(super) fn rank_servers(&mut self) {
        for server in &mut self.servers {
            let settled = self.dismissed.iter().chain(&self.acted_on).filter(|finding| finding.server == server.server);
            server.alarm = server.alarm(server.outdated_turns + settled.map(|finding| finding.turns).sum::<u64>());
            let top = self.findings.iter().find(|finding| finding.server == server.server);
            server.problem = match server.alarm {
                Some(alarm @ Alarm::Rate(..)) if !alarm.is_explained(server, &self.findings) => {
                    Some(alarm.in_brief().into())
                }
                alarm => top.map(Finding::in_brief).or(alarm.map(|alarm| alarm.in_brief().into())),
            };
        }
        self.servers.sort_by_cached_key(|server| {
            let top = self.findings.iter().position(|finding| finding.server == server.server);
            // Requests that go astray come before calls that fail, and a server that only takes up room comes after both.
            let urgency = match (server.alarm, top) {
                (Some(Alarm::Rate(_, figure)), _) => (0, Reverse(figure.count)),
                (_, Some(place)) if self.findings[place].kind != Kind::Unused => (1, Reverse(0)),
                (Some(Alarm::Failures { failed, calls }), _) => (2, Reverse(100 * failed / calls)),
                (None, Some(_)) => (3, Reverse(0)),
                (None, None) => (4, Reverse(0)),
            };
            (urgency, top, Reverse(server.usage.calls), Reverse(server.turns))
        });
    }
}

impl<'a> Overview<'a> {
    pub fn of(servers: Vec<&'a ServerReport>) -> Self {
        let says_something = |column: &&Column| {
            let mut cells = servers.iter().filter_map(|server| (column.cell)(server));
            cells.any(|cell| cell != "0" || column.title == "calls")
        };
        let columns: Vec<&Column> = COLUMNS.iter().filter(says_something).collect();
        let row = |server| {
            let cells = columns.iter().map(|column| (column.cell)(server).unwrap_or_else(|| UNKNOWN.into()));
            Row { server, cells: cells.collect() }
        };
        Self { rows: servers.into_iter().map(row).collect(), columns }
    }

    /// A header, and then each server with its name and its problem.
    pub fn table(&self) -> Vec<Vec<String>> {
        let titles = self.columns.iter().map(|column| column.title);
        let mut table = vec![Vec::from_iter(["server"].into_iter().chain(titles).chain(["problem"]).map(String::from))];
        for Row { server, cells } in &self.rows {
            let (name, problem) = (printable(&server.server, 100), server.problem.clone().unwrap_or_default());
            table.push([vec![name], cells.clone(), vec![problem]].concat());
        }
        if self.rows.iter().all(|row| row.server.problem.is_none()) {
            table.iter_mut().for_each(|row| _ = row.pop());
        }
        table
    }

    /// What the columns and the dash mean.
    pub fn legend(&self) -> String {
        let explained = self.columns.iter().filter(|column| !column.meaning.is_empty());
        let mut parts = Vec::from_iter(explained.map(|column| format!("\"{}\": {}.", column.title, column.meaning)));
        if self.rows.iter().flat_map(|row| &row.cells).any(|cell| cell == UNKNOWN) {
            parts.push("A dash: not known, or does not apply.".into());
        }
        parts.join(" ")
    }
}
