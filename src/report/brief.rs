//! The report that is shown unless more is asked for. It keeps what matters most, and says what it has left out.

use std::collections::{BTreeSet, HashMap, HashSet};

use super::changes::Axis;
use super::commands::Command;
use super::outline::{Block, Entry, NOTES, TOOL_LISTS, WHAT_TO_FIX, section};
use super::overview::Overview;
use super::{Report, ServerReport, Urgency, text, tool_lists};
use crate::routing::model::text::{counted, printable, series};

const LINES: usize = 80;
const SERVERS: usize = 15;
/// No more findings of one kind are shown, and no more servers without a call while others wait for a row.
const ALIKE: usize = 3;
/// The most lines that each of these parts gets before the findings have had theirs.
const FOR_WARNINGS: usize = 20;
const FOR_NEWS: usize = 8;
const FOR_NOTES: usize = 7;
const FOR_REMARKS: usize = 8;
/// These are kept for three headings and the last paragraph.
const KEPT: usize = 3 * 2 + 6;

/// The lines that are still free.
struct Room(usize);

impl Room {
    fn takes(&mut self, block: &Block) -> bool {
        let rest = self.0.checked_sub(text::height(block));
        self.0 = rest.unwrap_or(self.0);
        rest.is_some()
    }

    /// Takes from the front of `waiting` as many blocks as fit into `most` lines.
    fn take<'a>(&mut self, waiting: &mut Vec<Block<'a>>, most: usize) -> Vec<Block<'a>> {
        let mut share = Self(most.min(self.0));
        let fitting = waiting.iter().take_while(|block| share.takes(block) && self.takes(block)).count();
        waiting.drain(..fitting).collect()
    }
}

impl Report {
    pub fn in_brief(&self) -> Vec<Block<'_>> {
        if self.servers.is_empty() {
            return self.in_full();
        }
        let mut room = Room(LINES - KEPT);
        let mut warnings =
            Vec::from_iter(self.notes_of(Urgency::Warning).iter().map(|text| Block::Warning(printable(text, 600))));
        let mut blocks = room.take(&mut warnings, FOR_WARNINGS);
        let mut opening = self.worst_servers();
        let entries = self.entries();
        let why_none = self.why_no_findings().filter(|_| entries.is_empty());
        opening.extend(section(WHAT_TO_FIX, why_none.map(Block::Text)));
        blocks.extend(room.take(&mut opening, LINES));

        let [mut news, mut notes] = [self.news(), self.notes_of(Urgency::Pressing)]
            .map(|lines| Vec::from_iter(lines.into_iter().map(Block::Item)));
        let mut remarks = Vec::new();
        if entries.is_empty() {
            let flaws = self.tool_lists.iter().filter(|remark| remark.kind != tool_lists::Kind::Cost);
            remarks.extend(flaws.map(|remark| Block::Item(remark.text.clone())));
        }
        let (mut shown_news, mut shown_notes) = (room.take(&mut news, FOR_NEWS), room.take(&mut notes, FOR_NOTES));
        let (shown, others) = choose(entries, &mut room);
        shown_news.extend(room.take(&mut news, FOR_NEWS));
        blocks.extend(section(WHAT_TO_FIX, shown));
        blocks.extend(section(TOOL_LISTS, room.take(&mut remarks, FOR_REMARKS)));
        shown_notes.extend(room.take(&mut notes, FOR_NOTES));
        blocks.extend(section("What changed", shown_news));
        blocks.extend(section(NOTES, shown_notes));

        let mut left_out = Vec::new();
        if !others.is_empty() {
            let problems = tally(others.iter().map(|entry| entry.problem.as_str()));
            left_out.push(format!("{} ({problems})", counted(others.len(), "finding")));
        }
        let rest = [(warnings.len(), "warning"), (news.len(), "change"), (notes.len() + remarks.len(), "note")];
        left_out.extend(rest.into_iter().filter(|(count, _)| *count > 0).map(|(count, noun)| counted(count, noun)));
        blocks.push(self.last_paragraph(&left_out));
        blocks
    }

    /// The `most` servers that get a row at first sight, and the others. Both keep their order.
    pub(super) fn split_servers(&self, most: usize) -> [Vec<&ServerReport>; 2] {
        let mut places = Vec::from_iter(0..self.servers.len());
        let idle = Vec::from_iter(places.iter().copied().filter(|&place| self.servers[place].is_idle()).skip(ALIKE));
        places.sort_by_key(|place| idle.binary_search(place).is_ok());
        let others = places.split_off(places.len().min(most));
        [places, others].map(|mut places| {
            places.sort_unstable();
            places.into_iter().map(|place| &self.servers[place]).collect()
        })
    }

    fn worst_servers(&self) -> Vec<Block<'_>> {
        let [shown, others] = self.split_servers(SERVERS);
        let overview = Overview::of(shown);
        if overview.columns.len() == 1 && self.servers.iter().all(|server| server.turns == 0) {
            return vec![Block::Title(self.title())];
        }
        let mut blocks = Vec::from(self.table_of_servers(&overview));
        if !others.is_empty() {
            blocks.push(Block::Item(format!("{}.", more_servers(&others))));
        }
        blocks.push(Block::Text(overview.legend()));
        blocks
    }

    /// What `apply` has done, the trials, and the comparisons that show a clear difference.
    pub(super) fn news(&self) -> Vec<String> {
        let mut news = self.applied_lines();
        for trial in &self.trials {
            news.push(format!("{}, in a trial of new wording. {}", printable(&trial.server, 40), trial.conclusion));
        }
        let mut changes = Vec::from_iter(self.changes.iter().filter(|change| change.is_clear()));
        changes.sort_by_key(|change| change.of != Axis::Model);
        for change in changes {
            news.push(format!("{}: {}. {}", printable(&change.server, 40), change.title, change.conclusion));
        }
        news
    }

    fn last_paragraph(&self, left_out: &[String]) -> Block<'_> {
        let one = self.commands.about(Command::Report, &self.servers[0].server);
        let all = self.commands.line(Command::Report, "--all");
        let more = format!("`{one}` opens one server, and `{all}` shows everything.");
        Block::Aside(if left_out.is_empty() { more } else { format!("Left out: {}. {more}", series(left_out, "and")) })
    }
}

/// The entries that fit, in their order, and the others. Each kind of problem has its first before any has a second.
fn choose<'a>(entries: Vec<Entry>, room: &mut Room) -> (Vec<Block<'a>>, Vec<Entry>) {
    let height = |shown: &BTreeSet<usize>| shortened(&entries, shown).iter().map(text::height).sum::<usize>();
    let mut shown = BTreeSet::new();
    for round in 0..ALIKE {
        let mut seen = HashMap::<&str, Vec<usize>>::new();
        for (place, entry) in entries.iter().enumerate() {
            let earlier = seen.entry(&entry.problem).or_default();
            // One that comes after a like one is shown only if that is.
            if earlier.len() == round && earlier.iter().all(|other| shown.contains(other)) {
                shown.insert(place);
                if height(&shown) > room.0 {
                    shown.remove(&place);
                }
            }
            earlier.push(place);
        }
    }
    room.0 -= height(&shown);
    let blocks = shortened(&entries, &shown);
    (blocks, entries.into_iter().enumerate().filter(|(place, _)| !shown.contains(place)).map(|(_, it)| it).collect())
}

/// The entries at some places, with less evidence and no advice given twice.
fn shortened<'a>(entries: &[Entry], places: &BTreeSet<usize>) -> Vec<Block<'a>> {
    let (mut blocks, mut given) = (Vec::new(), HashSet::new());
    for (number, &place) in (1..).zip(places) {
        let mut entry = entries[place].clone();
        entry.phrasings.truncate(1);
        entry.descriptions.truncate(2);
        if !given.insert(&entries[place].advice) {
            entry.advice.clear();
        }
        blocks.push(Block::Entry(Some(number), Box::new(entry)));
    }
    blocks
}

pub(super) fn more_servers(others: &[&ServerReport]) -> String {
    let problems = tally(others.iter().map(|server| match &server.problem {
        Some(problem) => problem.as_str(),
        None if server.is_idle() => "without a call",
        None => "with no known problem",
    }));
    format!("{}: {problems}", counted(others.len(), "more server"))
}

/// "9 unused, 2 missed". Only the first few problems are named.
fn tally<'a>(problems: impl Iterator<Item = &'a str>) -> String {
    let mut counts: Vec<(&str, usize)> = Vec::new();
    for problem in problems {
        match counts.iter().position(|(known, _)| *known == problem) {
            Some(place) => counts[place].1 += 1,
            None if counts.len() < ALIKE => counts.push((problem, 1)),
            None if counts.len() == ALIKE => counts.push(("other", 1)),
            None => counts[ALIKE].1 += 1,
        }
    }
    Vec::from_iter(counts.iter().map(|(problem, count)| format!("{count} {problem}"))).join(", ")
}
