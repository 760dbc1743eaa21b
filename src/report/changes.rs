//! Rates side by side: before and after a catalogue changed, and for two hosts.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::examples::Examples;
use crate::routing::model::lists::{Lists, are_related};
use crate::routing::model::local::Local;
use crate::routing::model::overlay::INSTRUCTIONS;
use crate::routing::model::skills;
use crate::routing::model::source::Source;
use crate::routing::model::text::printable;
use crate::routing::stats::counted::{CountedPair, Member};
use crate::routing::stats::estimate::{Evidence, Figure, Figures};
use crate::routing::stats::rates::Rate;
use crate::routing::{Millis, named};
use crate::system::{timestamp, to_the_minute};

const MOST_SHOWN: usize = 3;
/// A side needs this many turns in a rate before a difference is called clear.
const FEWEST_TURNS: u64 = 10;

named! {
    Axis { Catalog, Host }
}

named! {
    Direction { Lower, Higher, NoClearChange }
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub of: Axis,
    pub server: String,
    pub title: String,
    /// Before and after, or the two hosts.
    pub sides: [Side; 2],
    /// The second side against the first, for the rates that both have.
    pub directions: BTreeMap<Rate, Direction>,
    pub conclusion: String,
    pub edits: Vec<ToolEdit>,
}

#[derive(Debug, Serialize)]
pub struct Side {
    pub name: String,
    pub source: Option<Source>,
    pub rates: Figures,
}

/// A description is null where the tool is not listed.
#[derive(Debug, Serialize)]
pub struct ToolEdit {
    pub tool: String,
    pub before: Option<String>,
    pub after: Option<String>,
    pub schema_changed: bool,
    /// Whether the two lists were in use side by side, so that nothing was added or removed.
    #[serde(skip)]
    is_side_by_side: bool,
}

#[derive(Default)]
struct Slice {
    first_at: Millis,
    last_at: Millis,
    by_source: BTreeMap<Source, Evidence>,
    /// Whether a shadow that learns from examples judged any of the turns.
    has_learner: bool,
}

impl Slice {
    fn scored(&self, source: Source) -> u64 {
        self.by_source.get(&source).map_or(0, |evidence| evidence.tally.scored())
    }

    fn side(&self, name: &str, source: Option<Source>) -> Side {
        let source = source.or_else(|| self.by_source.keys().copied().max_by_key(|&source| self.scored(source)));
        let rates = source.and_then(|source| self.by_source.get(&source)).map(Evidence::figures).unwrap_or_default();
        Side { name: name.into(), source, rates }
    }
}

/// One server's turns, as one shadow judged them.
#[derive(Default)]
pub struct Slices {
    catalogs: BTreeMap<String, Slice>,
    hosts: BTreeMap<String, Slice>,
    has_trial: bool,
}

impl Slices {
    pub fn add(&mut self, pair: &CountedPair, turns: &[Member], lists: &Lists, is_of_shadow: bool) {
        // A trial has its own comparison, and its control arm did not have the catalogue that it is judged against.
        if pair.arm.is_some() {
            self.has_trial = true;
            return;
        }
        let wording = pair.catalog.as_ref().and_then(|hash| lists.then_and_now(hash)).map(|(then, _)| then.hash());
        for (slices, key) in [(&mut self.catalogs, wording), (&mut self.hosts, pair.host.as_deref())] {
            let Some(key) = key else { continue };
            let slice = slices.entry(key.into()).or_insert_with(|| Slice { first_at: Millis::MAX, ..Slice::default() });
            for turn in turns {
                slice.first_at = slice.first_at.min(turn.at);
                slice.last_at = slice.last_at.max(turn.at);
            }
            if is_of_shadow {
                slice.has_learner |=
                    pair.shadow.as_ref().is_some_and(|name| name.starts_with(<&str>::from(Local::Embedded)));
                slice.by_source.entry(pair.source).or_default().add_group(&pair.as_people_say(), turns);
            }
        }
    }

    /// The latest change first. Two programs that merely share a name are not compared.
    fn changes(&mut self, server: &str, lists: &Lists, examples: &Examples) -> Vec<Comparison> {
        for (current, _) in lists.current().into_iter().filter(|_| !self.has_trial) {
            let unused = || Slice { first_at: Millis::MAX, last_at: Millis::MAX, ..Slice::default() };
            self.catalogs.entry(current.hash().into()).or_insert_with(unused);
        }
        let mut versions: Vec<_> =
            self.catalogs.iter().filter_map(|(hash, slice)| Some((lists.then_and_now(hash)?, slice))).collect();
        versions.sort_by_key(|((then, now), slice)| Reverse((then.hash() == now.hash(), slice.last_at)));
        let mut changes = Vec::new();
        for (place, &((new, now), after)) in versions.iter().enumerate() {
            let older = &versions[place + 1..];
            let replaced = older.iter().find(|((_, successor), _)| successor.hash() == now.hash());
            let beside = || {
                let mut current = older.iter().filter(|((then, now), _)| then.hash() == now.hash());
                current.find(|((other, _), _)| after.first_at != Millis::MAX && are_related(other, new))
            };
            let Some(&((old, _), before)) = replaced.or_else(beside) else { continue };
            let is_side_by_side = replaced.is_none() || after.first_at < before.last_at;
            let title = match after.first_at {
                Millis::MAX => "The catalogue has changed, and has had no turn since".into(),
                _ if is_side_by_side => "Two catalogues were in use in the same period".into(),
                at => format!("The catalogue changed by {} UTC", to_the_minute(&timestamp(at))),
            };
            let names = if is_side_by_side { ["the first", "the second"] } else { ["before", "after"] };
            let mut change = compare(Axis::Catalog, server, title, [(names[0], before), (names[1], after)]);
            change.edits = edits([old, new], lists, is_side_by_side);
            if server == skills::SERVER {
                // Skills come and go with the project, and the host shortens their descriptions as it sees fit.
                let is_whole = |list: &Catalog, name: &str| {
                    list.tool(name).is_some_and(|skill| skill.is_described() && !skills::is_cut(skill))
                };
                change.edits.retain(|edit| is_whole(old, &edit.tool) && is_whole(new, &edit.tool));
                let has_turns = |slice: &Slice| slice.by_source.keys().any(|&own| slice.scored(own) >= FEWEST_TURNS);
                if change.edits.is_empty() || is_side_by_side || !has_turns(before) || !has_turns(after) {
                    continue;
                }
            }
            if before.has_learner && after.has_learner && is_taught_unevenly([old, new], examples) {
                change.directions.clear();
                change.conclusion =
                    "The rates cannot be compared, since `embedded` has examples for only one wording of a tool."
                        .into();
            }
            changes.push(change);
            if changes.len() == MOST_SHOWN {
                break;
            }
        }
        changes
    }

    pub fn compare(mut self, server: &str, lists: &Lists, examples: &Examples) -> Vec<Comparison> {
        let mut changes = self.changes(server, lists, examples);
        if self.has_trial {
            let caveat = " This leaves out the trial's turns. For what its overlay does, go by the trial.";
            changes.iter_mut().for_each(|change| change.conclusion += caveat);
        }
        let size = |slice: &Slice| slice.by_source.keys().map(|&source| slice.scored(source)).max().unwrap_or(0);
        let name = |id: &str| crate::hosts::find(id).map_or_else(|| printable(id, 40), |host| host.title.into());
        let mut hosts = Vec::from_iter(self.hosts.iter().filter(|(_, slice)| size(slice) >= FEWEST_TURNS));
        hosts.sort_by_key(|(_, slice)| Reverse(size(slice)));
        for &(id, slice) in hosts.iter().skip(1).take(MOST_SHOWN) {
            let (busiest, other) = (name(hosts[0].0), name(id));
            let title = format!("{other} beside {busiest}");
            changes.push(compare(Axis::Host, server, title, [(&busiest, hosts[0].1), (&other, slice)]));
        }
        changes
    }
}

/// A tool's misroutes are seldom seen while it has no examples, which would pass for a gain.
fn is_taught_unevenly([old, new]: [&Arc<Catalog>; 2], examples: &Examples) -> bool {
    let differs = |tool: &Tool| {
        old.tool(&tool.name).is_some_and(|before| examples.of(before).is_empty() != examples.of(tool).is_empty())
    };
    !examples.is_empty() && new.tools().iter().any(differs)
}

/// On a source that both have, if there is one.
fn compare(of: Axis, server: &str, heading: String, slices: [(&str, &Slice); 2]) -> Comparison {
    let shared = |&source: &Source| slices[0].1.scored(source).min(slices[1].1.scored(source));
    let source = slices[0].1.by_source.keys().copied().max_by_key(shared).filter(|source| shared(source) > 0);
    let sides = slices.map(|(name, slice)| slice.side(name, source));
    let both = |rate: Rate| Some((rate, (*sides[0].rates.get(&rate)?)?, (*sides[1].rates.get(&rate)?)?));
    let figures: Vec<_> = Rate::ALL.into_iter().filter_map(both).collect();
    let directions: BTreeMap<Rate, Direction> =
        figures.iter().map(|&(rate, first, second)| (rate, direction(first, second, figures.len()))).collect();
    let clear = directions.iter().filter(|(_, direction)| **direction != Direction::NoClearChange);
    let clear: Vec<String> =
        clear.map(|(&rate, direction)| format!("{} is {direction}", rate.definition().title)).collect();
    let mut conclusion = match of {
        _ if figures.iter().all(|(_, first, second)| first.of.min(second.of) < FEWEST_TURNS) => {
            format!("Too few turns to compare: each side needs {FEWEST_TURNS} that are scored.")
        }
        Axis::Host if clear.is_empty() => "No clear difference between the hosts.".into(),
        Axis::Catalog if clear.is_empty() => "No clear change.".into(),
        Axis::Catalog if sides[1].name == "after" => format!("After the change, {}.", clear.join(" and ")),
        Axis::Catalog | Axis::Host => format!("In {}, {}.", sides[1].name, clear.join(" and ")),
    };
    if let [Some(one), Some(other)] = [sides[0].source, sides[1].source]
        && one != other
    {
        let [one, other] = [one, other].map(Source::origin);
        conclusion += &format!(" One side has turns {one}, and the other turns {other}. That alone can move a rate.");
    }
    Comparison { of, server: server.into(), title: heading, sides, directions, conclusion, edits: Vec::new() }
}

/// By Newcombe's 95% interval for a difference, which is made of the two sides' own. It is widened so that all the `rates`
/// that are compared share one 5% risk.
fn direction(first: Figure, second: Figure, rates: usize) -> Direction {
    let z = |risk: f64| Normal::standard().inverse_cdf(1.0 - risk / 2.0);
    let widening = z(0.05 / rates as f64) / z(0.05);
    let is_above = |high: Figure, low: Figure| {
        high.ratio - low.ratio > widening * (high.ratio - high.low).hypot(low.high - low.ratio)
    };
    match first.of.min(second.of) >= FEWEST_TURNS {
        true if is_above(second, first) => Direction::Higher,
        true if is_above(first, second) => Direction::Lower,
        _ => Direction::NoClearChange,
    }
}

/// What has changed is decided without the restless parts, and the texts are shown whole.
fn edits(whole: [&Arc<Catalog>; 2], lists: &Lists, is_side_by_side: bool) -> Vec<ToolEdit> {
    let [old, new] = &whole.map(|catalog| lists.restless.left_out_of(catalog));
    let gone = old.tools().iter().filter(|tool| new.tool(&tool.name).is_none());
    let is_changed = |tool: &&Tool| old.tool(&tool.name).is_none_or(|before| !before.has_same_wording(tool));
    let mut edits = Vec::new();
    if !old.has_same_instructions(new) {
        let [before, after] = whole.map(|catalog| catalog.instructions().map(String::from));
        edits.push(ToolEdit { tool: INSTRUCTIONS.into(), before, after, schema_changed: false, is_side_by_side });
    }
    for Tool { name, .. } in new.tools().iter().filter(is_changed).chain(gone) {
        let both = old.tool(name).zip(new.tool(name));
        let schema_changed = both.is_some_and(|(before, after)| before.steady_schema() != after.steady_schema());
        let [before, after] = whole.map(|catalog| Some(catalog.tool(name)?.description.clone().unwrap_or_default()));
        edits.push(ToolEdit { tool: name.clone(), before, after, schema_changed, is_side_by_side });
    }
    edits
}

impl Comparison {
    /// A header, then each rate that a side has.
    pub fn rows(&self) -> Vec<Vec<String>> {
        let cell = |side: &Side, rate| {
            let cells = side.rates.get(&rate).copied().flatten().map(|figure| figure.cells());
            cells.map_or_else(|| "-".into(), |[value, turns, interval]| format!("{value} ({turns}; {interval})"))
        };
        let row = |rate| {
            let direction =
                self.directions.get(&rate).map(|direction| direction.to_string().replace('_', " ")).unwrap_or_default();
            vec![rate.definition().title.into(), cell(&self.sides[0], rate), cell(&self.sides[1], rate), direction]
        };
        let header = ["rate", &self.sides[0].name, &self.sides[1].name, "result"].map(String::from).to_vec();
        std::iter::once(header).chain(Rate::ALL.map(row).into_iter().filter(|row| row[1..3] != ["-", "-"])).collect()
    }
}

impl ToolEdit {
    pub fn summary(&self) -> &'static str {
        match (&self.before, &self.after) {
            (None, _) if self.is_side_by_side => "only in the second",
            (_, None) if self.is_side_by_side => "only in the first",
            (None, _) => "added",
            (_, None) => "removed",
            (before, after) if before == after => "schema changed",
            _ if self.schema_changed => "reworded, schema changed",
            _ => "reworded",
        }
    }

    /// Two lists that differ only in which tools they have are no edit of any text.
    pub fn has_diff(&self) -> bool {
        self.before != self.after && !(self.is_side_by_side && (self.before.is_none() || self.after.is_none()))
    }

    /// Runs of words, each with `-`, `+` or a space.
    pub fn words(&self) -> Vec<(char, String)> {
        if !self.has_diff() {
            return Vec::new();
        }
        let lines = |text: &Option<String>| {
            let words = text.as_deref().unwrap_or_default().split_whitespace().take(2000);
            words.map(|word| format!("{word}\n")).collect::<String>()
        };
        let (before, after) = (lines(&self.before), lines(&self.after));
        let patch = diffy::DiffOptions::new().set_context_len(2000).create_patch(&before, &after);
        let mut runs: Vec<(char, String)> = Vec::new();
        for line in patch.hunks().iter().flat_map(diffy::Hunk::lines) {
            let (mark, word) = match line {
                diffy::Line::Context(word) => (' ', word.trim_end()),
                diffy::Line::Delete(word) => ('-', word.trim_end()),
                diffy::Line::Insert(word) => ('+', word.trim_end()),
            };
            match runs.last_mut().filter(|run| run.0 == mark) {
                Some((_, words)) => *words += &format!(" {word}"),
                None => runs.push((mark, word.into())),
            }
        }
        runs
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::routing::stats::interval::wilson;

    fn figure(count: u64, of: u64) -> Figure {
        let ratio = count as f64 / of as f64;
        let (low, high) = wilson(ratio, of as f64);
        Figure { ratio, count, of, low, high, weighted: false }
    }

    /// Exactly, over every pair of outcomes.
    #[test]
    fn about_one_comparison_in_twenty_calls_any_of_its_equal_rates_different() {
        use statrs::distribution::{Binomial, Discrete};
        for (share, size, rates) in [(0.1, 100, 1), (0.3, 40, 1), (0.5, 200, 1), (0.3, 100, 4), (0.2, 200, 7)] {
            let chance = |count| Binomial::new(share, size).unwrap().pmf(count);
            let outcomes = (0..=size).flat_map(|one| (0..=size).map(move |other| (one, other)));
            let clear = outcomes.filter(|&(one, other)| {
                direction(figure(one, size), figure(other, size), rates) != Direction::NoClearChange
            });
            let false_alarms: f64 = clear.map(|(one, other)| chance(one) * chance(other)).sum();
            let false_alarms = 1.0 - (1.0 - false_alarms).powi(rates as i32);
            assert!((0.03..0.065).contains(&false_alarms), "{share} {size}: {false_alarms}");
        }
        assert_eq!(
            [direction(figure(30, 100), figure(5, 100), 7), direction(figure(0, 9), figure(9, 9), 1)],
            [Direction::Lower, Direction::NoClearChange]
        );
    }
}
