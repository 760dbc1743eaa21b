//! A whole report as a series of blocks, which the text and the Markdown each lay out in their own way.

use super::changes::ToolEdit;
use super::commands::Command;
use super::figures::percent;
use super::findings::{Finding, Kind};
use super::overview::{Alarm, Overview};
use super::{Report, ServerReport, Urgency};
use crate::routing::model::text::printable;
use crate::routing::stats::rates::Rate;

pub const WHAT_TO_FIX: &str = "What to fix";
pub const TOOL_LISTS: &str = "What the tool lists show";
pub const NOTES: &str = "Notes";

const WORDS: [&str; 3] = [
    "The shadow is a second model, which says which tools a request needed. A turn is one message with the calls that \
     followed. It is scored if the host called the server and the shadow was sure.",
    "A 95% interval is the range in which the true rate very likely lies. A catalogue is a server's list of tools.",
    "A rate is not visible if it needs turns without a call, which only hooks, an import or the API show, or a language \
     model as the shadow. Too few read means that the shadow was unsure of most turns.",
];
pub const TRIALS_WORDS: &str = "In a trial, the overlay is the new wording and the control is the server without it. Points \
    are the overlay's percentage less the control's.";

pub enum Block<'a> {
    Warning(String),
    Title(String),
    Heading(String),
    /// A paragraph under a heading, and one that belongs to none.
    Text(String),
    Aside(String),
    Item(String),
    /// The first row is the header.
    Table(Vec<Vec<String>>),
    /// Findings are numbered, and those that are set apart are not.
    Entry(Option<usize>, Box<Entry>),
    Edit(&'a ToolEdit),
}

/// Something to fix.
#[derive(Clone, Default)]
pub struct Entry {
    pub server: String,
    /// The id of its finding. An alarm has none.
    pub finding: Option<String>,
    /// The problem in a few words, which like entries share.
    pub problem: String,
    pub title: String,
    pub subtitle: String,
    pub advice: String,
    pub phrasings: Vec<String>,
    pub descriptions: Vec<[String; 2]>,
    pub command: String,
}

impl Entry {
    /// The title, with the subtitle unless that adds nothing.
    pub fn heading(&self) -> String {
        let words = format!(" {} ", self.title.replace(',', ""));
        if self.subtitle.split(", ").all(|part| words.contains(&format!(" {part} "))) {
            return self.title.clone();
        }
        format!("{} ({})", self.title, self.subtitle)
    }

    pub fn of(finding: &Finding) -> Self {
        let descriptions = finding.shown_descriptions().into_iter().map(|(tool, text)| [tool.into(), text.into()]);
        Self {
            server: finding.server.clone(),
            finding: Some(finding.id.clone()),
            problem: finding.in_brief(),
            title: finding.title.clone(),
            subtitle: finding.subtitle(),
            advice: finding.advice.clone(),
            // The host runs a twin in the middle of any task, so the requests say little.
            phrasings: if finding.kind == Kind::Replaced { Vec::new() } else { finding.phrasings.clone() },
            descriptions: descriptions.collect(),
            command: finding.command.clone(),
        }
    }
}

impl Report {
    /// The findings, and the alarms that none of them accounts for.
    pub(super) fn entries(&self) -> Vec<Entry> {
        let (mut first, mut last) = (Vec::new(), Vec::new());
        for server in &self.servers {
            match server.alarm.filter(|alarm| !alarm.is_explained(server, &self.findings)) {
                Some(alarm @ Alarm::Rate(..)) => first.push(self.entry_for(server, alarm)),
                Some(alarm) => last.push(self.entry_for(server, alarm)),
                None => {}
            }
        }
        first.into_iter().chain(self.findings.iter().map(Entry::of)).chain(last).collect()
    }

    fn entry_for(&self, server: &ServerReport, alarm: Alarm) -> Entry {
        let (title, advice, command) = match alarm {
            Alarm::Rate(rate, figure) => (
                format!(
                    "The {} rate is {}, in {} turns",
                    rate.definition().title,
                    percent(figure.ratio),
                    figure.counts()
                ),
                format!("{} No pattern is clear yet, so say who was right.", rate.definition().meaning),
                Command::Review,
            ),
            Alarm::Failures { failed, calls } => (
                format!("{failed} of {calls} calls failed"),
                "Check the server's settings and login. The command lists its turns.".into(),
                Command::Turns,
            ),
        };
        Entry {
            server: server.server.clone(),
            problem: alarm.in_brief().into(),
            title,
            subtitle: printable(&server.server, 100),
            advice,
            command: self.commands.about(command, &server.server),
            ..Entry::default()
        }
    }

    pub(super) fn table_of_servers(&self, overview: &Overview) -> [Block<'_>; 2] {
        [Block::Title(self.title()), Block::Table(overview.table())]
    }

    /// Everything that the report holds.
    pub fn in_full(&self) -> Vec<Block<'_>> {
        let mut blocks = Vec::from_iter(self.notes_of(Urgency::Warning).into_iter().map(Block::Warning));
        let notes = self.notes.iter().filter(|note| note.urgency != Urgency::Warning).map(|note| note.text.clone());
        if self.servers.is_empty() {
            return blocks.into_iter().chain(notes.map(Block::Aside)).collect();
        }
        let overview = Overview::of(self.servers.iter().collect());
        blocks.extend(self.table_of_servers(&overview));
        blocks.extend([Block::Text(overview.legend()), Block::Heading(WHAT_TO_FIX.into())]);
        blocks.extend(self.why_no_findings().map(Block::Text));
        blocks.extend((1..).zip(self.entries()).map(|(number, entry)| Block::Entry(Some(number), Box::new(entry))));
        let set_apart = self.set_apart.iter().map(|finding| Block::Entry(None, Box::new(Entry::of(finding))));
        blocks.extend(section("No wording problem", set_apart));
        blocks.extend(section(TOOL_LISTS, self.tool_lists.iter().map(|remark| Block::Item(remark.text.clone()))));
        blocks.extend(section("What you have applied", self.applied_lines().into_iter().map(Block::Item)));
        for trial in &self.trials {
            blocks.extend([Block::Heading(trial.title()), Block::Text(trial.summary())]);
            blocks.extend([Block::Table(trial.rows()), Block::Text(trial.conclusion.clone())]);
        }
        for server in &self.servers {
            blocks.extend(section(&server.title(), server.summary().into_iter().map(Block::Item)));
            for series in &server.series {
                blocks.extend([Block::Text(series.summary()), Block::Table(series.table().collect())]);
            }
        }
        for change in &self.changes {
            blocks.push(Block::Heading(format!("{}: {}", printable(&change.server, 100), change.title)));
            blocks.extend(change.edits.iter().map(Block::Edit));
            blocks.extend([Block::Table(change.rows()), Block::Text(change.conclusion.clone())]);
        }
        blocks.extend(section(NOTES, notes.map(Block::Item)));
        blocks.extend(section("What the words mean", self.words().into_iter().map(Block::Item)));
        blocks
    }

    pub(super) fn words(&self) -> Vec<String> {
        let mut words = Vec::new();
        if self.servers.iter().any(|server| !server.series.is_empty()) {
            let meaning = |rate: Rate| format!("{}: {}", rate.definition().title, rate.definition().meaning);
            words.extend(WORDS.map(String::from).into_iter().chain(Rate::ALL.map(meaning)));
        }
        if !self.trials.is_empty() {
            words.push(TRIALS_WORDS.into());
        }
        words
    }
}

/// Some blocks under a heading, or nothing if there are none.
pub fn section<'a>(heading: &str, blocks: impl IntoIterator<Item = Block<'a>>) -> Vec<Block<'a>> {
    let mut blocks = Vec::from_iter(blocks);
    if !blocks.is_empty() {
        blocks.insert(0, Block::Heading(heading.into()));
    }
    blocks
}
