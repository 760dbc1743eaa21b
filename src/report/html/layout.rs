//! What the page shows at once, and what it folds away.

use crate::report::findings::Finding;
use crate::report::outline::Entry;
use crate::report::overview::{Overview, UNKNOWN};
use crate::report::{Report, ServerReport, brief};
use crate::routing::model::text::{counted, is_plain, printable, series};
use crate::routing::short_hash;
use crate::store::Filter;

const SERVERS: usize = 10;
/// No more entries with one problem are shown.
const ALIKE: usize = 2;
const NAMES: usize = 3;

pub struct Layout<'a> {
    report: &'a Report,
    /// Its first `shown_rows` are in sight.
    pub overview: Overview<'a>,
    pub shown_rows: usize,
    /// The rest, in a few words.
    pub other_servers: String,
    pub cards: Vec<Card>,
}

pub struct Card {
    pub entry: Entry,
    /// The later entries with the same problem that are folded under this one.
    pub alike: Vec<Entry>,
}

impl<'a> Layout<'a> {
    pub fn of(report: &'a Report) -> Self {
        let mut cards: Vec<Card> = Vec::new();
        for entry in report.entries() {
            match cards.iter_mut().filter(|card| card.entry.problem == entry.problem).nth(ALIKE - 1) {
                Some(card) => card.alike.push(entry),
                None => cards.push(Card { entry, alike: Vec::new() }),
            }
        }
        let [shown, others] = report.split_servers(SERVERS);
        let (shown_rows, other_servers) = (shown.len(), brief::more_servers(&others));
        Self { report, overview: Overview::of([shown, others].concat()), shown_rows, other_servers, cards }
    }

    pub fn headline(&self) -> String {
        let servers = counted(self.report.servers.len(), "server");
        match self.report.servers.iter().filter(|server| needs_attention(server)).count() {
            0 => servers,
            1 if self.report.servers.len() == 1 => "1 server needs attention".into(),
            1 => format!("1 of {servers} needs attention"),
            several => format!("{several} of {servers} need attention"),
        }
    }

    /// A lone server is open if it was asked for, or if there is nothing else to read.
    pub fn is_open(&self, filter: &Filter) -> bool {
        self.report.servers.len() == 1 && (filter.server.is_some() || self.cards.is_empty())
    }

    pub fn entries_of(&self, server: &ServerReport) -> Vec<&Entry> {
        let all = self.cards.iter().flat_map(|card| std::iter::once(&card.entry).chain(&card.alike));
        all.filter(|entry| entry.server == server.server).collect()
    }

    pub fn finding_of(&self, entry: &Entry) -> Option<&Finding> {
        let Report { findings, set_apart, dismissed, .. } = self.report;
        findings.iter().chain(set_apart).chain(dismissed).find(|finding| Some(&finding.id) == entry.finding.as_ref())
    }
}

impl Card {
    /// "10 more like it, about jira, linear, slack and 7 other servers".
    pub fn alike_in_brief(&self) -> String {
        let mut names = Vec::new();
        for name in self.alike.iter().map(|entry| printable(&entry.server, 40)) {
            if !names.contains(&name) {
                names.push(name);
            }
        }
        if names.len() > NAMES {
            let others = names.split_off(NAMES);
            names.push(counted(others.len(), "other server"));
        }
        format!("{} more like it, about {}", self.alike.len(), series(&names, "and"))
    }
}

/// A server that only takes up room is named as unused, but draws no eye from one that goes wrong.
pub fn needs_attention(server: &ServerReport) -> bool {
    server.problem.is_some() && !server.is_idle()
}

pub fn is_blank(cell: &str) -> bool {
    cell == UNKNOWN || cell == "0"
}

pub fn server_anchor(server: &str) -> String {
    format!("server-{}", if is_plain(server) { server.into() } else { short_hash(server) })
}

pub fn entry_anchor(entry: &Entry) -> String {
    match &entry.finding {
        Some(id) => format!("finding-{id}"),
        None => format!("alarm-{}", short_hash(&entry.server)),
    }
}
