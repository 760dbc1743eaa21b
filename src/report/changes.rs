//! Rates side by side: before and after a catalogue changed, and for two hosts, agents or models.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::sync::Arc;

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, Normal};

use super::models;
use super::slices::{Setting, Slice, Slices};
use crate::routing::model::catalog::{Catalog, Tool};
use crate::routing::model::examples::Examples;
use crate::routing::model::lists::{Lists, are_related};
use crate::routing::model::overlay::INSTRUCTIONS;
use crate::routing::model::skills;
use crate::routing::model::source::Source;
use crate::routing::model::text::{MAX_NAME, printable};
use crate::routing::stats::estimate::{Figure, Figures};
use crate::routing::stats::rates::Rate;
use crate::routing::stats::totals::OTHER;
use crate::routing::{Millis, named};
use crate::system::{timestamp, to_the_minute};

pub(super) const MOST_SHOWN: usize = 3;
/// A side needs this many turns in a rate before a difference is called clear.
pub(super) const FEWEST_TURNS: u64 = 10;
/// The rates of one comparison share this risk of standing out by chance.
const RISK: f64 = 0.05;
/// A comparison is narrowed to one model or agent only if that leaves one in so many of its smaller side's turns.
const MOST_NARROWING: u64 = 5;

named! {
    Axis { Catalog, Host, Agent, Model }
}

named! {
    Direction { Lower, Higher, NoClearChange }
}

#[derive(Debug, Serialize)]
pub struct Comparison {
    pub of: Axis,
    pub server: String,
    pub title: String,
    /// Before and after, or the two hosts, agents or models.
    pub sides: [Side; 2],
    /// The second side against the first, for the rates that both have.
    pub directions: BTreeMap<Rate, Direction>,
    pub conclusion: String,
    pub edits: Vec<ToolEdit>,
}

#[derive(Debug, Clone, Serialize)]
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

pub fn of_server(slices: &Slices, server: &str, lists: &Lists, examples: &Examples) -> Vec<Comparison> {
    let all = slices.all();
    let mut changes = models::compare(&all, server, lists);
    for mut change in of_catalogs(slices, server, lists, examples) {
        if slices.has_trial {
            change.conclusion += " This leaves out the trial's turns. For what its overlay does, go by the trial.";
        }
        changes.push(change);
    }
    for axis in [Axis::Host, Axis::Agent] {
        let size = |slice: &Slice| slice.busiest(|setting| setting.source).map_or(0, |(_, part)| part.size());
        let mut named = Vec::from_iter(all.named(axis));
        named.retain(|(name, slice)| *name != OTHER && size(slice) >= FEWEST_TURNS);
        named.sort_by_cached_key(|(_, slice)| Reverse(size(slice)));
        for (name, slice) in named.iter().skip(1).take(MOST_SHOWN) {
            let (busiest, other) = (name_on(axis, named[0].0), name_on(axis, name));
            let title = format!("{}{other} beside {busiest}", if axis == Axis::Agent { "The agent " } else { "" });
            changes.push(compare(axis, server, title, [&busiest, &other], [named[0].1.clone(), slice.clone()]));
        }
    }
    changes
}

pub(super) fn name_on(axis: Axis, name: &str) -> String {
    match crate::hosts::find(name) {
        Some(host) if axis == Axis::Host => host.title.into(),
        // A cloud's names for two models differ only at their ends.
        _ => printable(name, if axis == Axis::Model { MAX_NAME } else { 60 }),
    }
}

/// The latest change first. Two programs that merely share a name are not compared.
fn of_catalogs(slices: &Slices, server: &str, lists: &Lists, examples: &Examples) -> Vec<Comparison> {
    let mut catalogs = slices.all().named(Axis::Catalog);
    for (current, _) in lists.current().into_iter().filter(|_| !slices.has_trial) {
        catalogs.entry(current.hash()).or_default();
    }
    let mut versions: Vec<_> =
        catalogs.iter().filter_map(|(hash, slice)| Some((lists.then_and_now(hash)?, slice))).collect();
    versions.sort_by_cached_key(|((then, now), slice)| Reverse((then.hash() == now.hash(), slice.last_at())));
    let mut changes = Vec::new();
    for (place, &((new, now), after)) in versions.iter().enumerate() {
        let (older, began) = (&versions[place + 1..], after.first_at());
        let replaced = older.iter().find(|((_, successor), _)| successor.hash() == now.hash());
        let beside = || {
            let mut current = older.iter().filter(|((then, now), _)| then.hash() == now.hash());
            current.find(|((other, _), _)| began != Millis::MAX && are_related(other, new))
        };
        let Some(&((old, _), before)) = replaced.or_else(beside) else { continue };
        let is_side_by_side = replaced.is_none() || began < before.last_at();
        let title = match began {
            Millis::MAX => "The catalogue has changed, and has had no turn since".into(),
            _ if is_side_by_side => "Two catalogues were in use in the same period".into(),
            at => format!("The catalogue changed by {} UTC", to_the_minute(&timestamp(at))),
        };
        let names = if is_side_by_side { ["the first", "the second"] } else { ["before", "after"] };
        let mut change = compare(Axis::Catalog, server, title, names, [before.clone(), after.clone()]);
        change.edits = edits([old, new], lists, is_side_by_side);
        if server == skills::SERVER {
            // Skills come and go with the project, and the host shortens their descriptions as it sees fit.
            let is_whole = |list: &Catalog, name: &str| {
                list.tool(name).is_some_and(|skill| skill.is_described() && !skills::is_cut(skill))
            };
            change.edits.retain(|edit| is_whole(old, &edit.tool) && is_whole(new, &edit.tool));
            if change.edits.is_empty() || is_side_by_side || before.size().min(after.size()) < FEWEST_TURNS {
                continue;
            }
        }
        if before.has_learner() && after.has_learner() && is_taught_unevenly([old, new], examples) {
            change.directions.clear();
            change.conclusion =
                "The rates cannot be compared, since `embedded` has examples for only one wording of a tool.".into();
        }
        changes.push(change);
        if changes.len() == MOST_SHOWN {
            break;
        }
    }
    changes
}

/// A tool's misroutes are seldom seen while it has no examples, which would pass for a gain.
fn is_taught_unevenly([old, new]: [&Arc<Catalog>; 2], examples: &Examples) -> bool {
    let differs = |tool: &Tool| {
        old.tool(&tool.name).is_some_and(|before| examples.of(before).is_empty() != examples.of(tool).is_empty())
    };
    !examples.is_empty() && new.tools().iter().any(differs)
}

/// On a source, a model and an agent that both have, as far as there are such. The conclusion says what else differs.
fn compare(of: Axis, server: &str, title: String, names: [&str; 2], slices: [Slice; 2]) -> Comparison {
    let source = |setting: &Setting| setting.source;
    let apart = || slices.each_ref().map(|slice| slice.busiest(source).map(|(_, part)| part).unwrap_or_default());
    let mut slices = Slice::shared(&slices, source).unwrap_or_else(apart);
    let mut remarks = Vec::new();
    for axis in [Axis::Model, Axis::Agent].into_iter().filter(|axis| *axis != of) {
        remarks.extend(hold(axis, &mut slices));
    }
    let mut comparison = Comparison::new(of, server, title, [0, 1].map(|side| slices[side].side(names[side])), RISK);
    if let [Some(one), Some(other)] = comparison.sides.each_ref().map(|side| side.source)
        && one != other
    {
        let [one, other] = [one, other].map(Source::origin);
        remarks.push(format!(" One side has turns {one}, and the other turns {other}. That alone can move a rate."));
    }
    comparison.conclusion.extend(remarks);
    comparison
}

/// Narrows two slices to one model or agent if they have several. It gives the sentence that says so, or that it cannot.
fn hold(axis: Axis, slices: &mut [Slice; 2]) -> Option<String> {
    let mut names = slices[0].named(axis);
    names.extend(slices[1].named(axis));
    let size = Slice::smaller(slices);
    if names.len() < 2 || size < FEWEST_TURNS {
        return None;
    }
    let usual = |slice: &Slice| slice.busiest(|setting| setting.on(axis))?.0.map(|name| name_on(axis, name));
    let is_enough = |parts: &[Slice; 2]| Slice::smaller(parts) >= FEWEST_TURNS.max(size / MOST_NARROWING);
    if let Some(parts) = Slice::shared(slices, |setting| setting.on(axis)).filter(is_enough) {
        *slices = parts;
        let held = usual(&slices[0]).map_or_else(|| format!("no known {axis}"), |name| format!("the {axis} {name}"));
        return Some(format!(" This counts only the turns with {held}."));
    }
    Some(match slices.each_ref().map(usual) {
        [Some(first), Some(second)] if first != second => {
            format!(" The {axis} differs too ({second} against {first}), and that alone can move a rate.")
        }
        _ => format!(" The turns are of several {axis}s, and their mix alone can move a rate."),
    })
}

impl Comparison {
    /// All of its rates share the `risk` of standing out by chance.
    pub(super) fn new(of: Axis, server: &str, title: String, sides: [Side; 2], risk: f64) -> Self {
        let both = |rate: Rate| Some((rate, (*sides[0].rates.get(&rate)?)?, (*sides[1].rates.get(&rate)?)?));
        // How often the shadow is unsure says nothing of how a model routes.
        let rates = Rate::ALL.into_iter().filter(|rate| of != Axis::Model || *rate != Rate::Unsure);
        let figures: Vec<_> = rates.filter_map(both).collect();
        let risk = risk / figures.len() as f64;
        let directions = figures.iter().map(|&(rate, first, second)| (rate, direction(first, second, risk))).collect();
        let (conclusion, edits) = Default::default();
        let mut new = Self { of, server: server.into(), title, sides, directions, conclusion, edits };
        let in_words = |(rate, direction): (Rate, Direction)| format!("{} is {direction}", rate.definition().title);
        let (clear, second) = (Vec::from_iter(new.clear_rates().map(in_words)).join(" and "), &new.sides[1].name);
        new.conclusion = match of {
            _ if figures.iter().all(|(_, first, second)| first.of.min(second.of) < FEWEST_TURNS) => {
                format!("Too few turns to compare: each side needs {FEWEST_TURNS} that are scored.")
            }
            Axis::Catalog if clear.is_empty() => "No clear change.".into(),
            _ if clear.is_empty() => format!("No clear difference between the {of}s."),
            Axis::Catalog if second == "after" => format!("After the change, {clear}."),
            Axis::Model => format!("With {second}, {clear}."),
            _ => format!("In {second}, {clear}."),
        };
        new
    }

    pub(super) fn clear_rates(&self) -> impl Iterator<Item = (Rate, Direction)> {
        let all = self.directions.iter().map(|(&rate, &direction)| (rate, direction));
        all.filter(|(_, direction)| *direction != Direction::NoClearChange)
    }

    pub fn is_clear(&self) -> bool {
        self.clear_rates().next().is_some()
    }
}

/// By Newcombe's interval for a difference, which is made of the two sides' own 95% intervals, and widened to the `risk`.
fn direction(first: Figure, second: Figure, risk: f64) -> Direction {
    let z = |risk: f64| Normal::standard().inverse_cdf(1.0 - risk / 2.0);
    let widening = z(risk) / z(0.05);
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
                direction(figure(one, size), figure(other, size), RISK / f64::from(rates)) != Direction::NoClearChange
            });
            let false_alarms: f64 = clear.map(|(one, other)| chance(one) * chance(other)).sum();
            let false_alarms = 1.0 - (1.0 - false_alarms).powi(rates);
            assert!((0.03..0.065).contains(&false_alarms), "{share} {size}: {false_alarms}");
        }
        assert_eq!(
            [direction(figure(30, 100), figure(5, 100), RISK / 7.0), direction(figure(0, 9), figure(9, 9), RISK)],
            [Direction::Lower, Direction::NoClearChange]
        );
    }
}
