//! Findings from the order of a turn's calls. A tool that is called before another is a step, unless it failed.

use std::collections::BTreeMap;

use super::choices::{contrast, groups_of, tool_in};
use super::turns::Turns;
use super::{Kind, Lead, by_count};
use crate::routing::judge::verdict::Verdict;
use crate::routing::model::operation::Choice;
use crate::routing::stats::counted::{CountedPair, Member};

/// A host recovers from a failed call now and then, so only a habit counts.
const ABANDONED_SHARE: f64 = 0.2;

/// Turns that began with one tool, and how many of them ended with each other tool.
#[derive(Default)]
struct Onward {
    turns: Turns,
    ends: BTreeMap<String, u64>,
}

#[derive(Default)]
pub struct Steps {
    /// How many turns began with each tool.
    first: BTreeMap<String, u64>,
    onward: BTreeMap<(Kind, String), Onward>,
}

impl Steps {
    /// A turn in which something went wrong is in a dispute's finding, and not in one of these.
    pub fn add(&mut self, pair: &CountedPair, turns: &[Member], is_disputed: bool) {
        let Some((first, last)) = pair.calls.first().zip(pair.calls.last()) else { return };
        for group in groups_of(&pair.calls[..1]) {
            *self.first.entry(group).or_default() += turns.len() as u64;
        }
        let kind = match pair.verdict {
            _ if is_disputed => return,
            Some(Verdict::Deferred) => Kind::Deferred,
            _ if Choice::parse(first).matches(Choice::parse(last)) => return,
            _ if pair
                .calls
                .iter()
                .filter(|tool| *tool == first)
                .eq(pair.failed_calls.iter().filter(|tool| *tool == first)) =>
            {
                Kind::Abandoned
            }
            Some(Verdict::Detour) => Kind::FirstStep,
            _ => return,
        };
        let (first, last) = if kind == Kind::Deferred { (tool_in(first), last.clone()) } else { contrast(first, last) };
        let onward = self.onward.entry((kind, first)).or_default();
        onward.turns.add(pair, turns, 1.0);
        if kind != Kind::Deferred {
            *onward.ends.entry(last).or_default() += turns.len() as u64;
        }
    }

    pub fn leads(self) -> Vec<Lead> {
        let counts = |((kind, tool), onward): &((Kind, String), Onward)| match kind {
            Kind::Abandoned => onward.turns.exceed(ABANDONED_SHARE, self.first[tool] as f64),
            _ => onward.turns.are_a_pattern(),
        };
        let lead = |((kind, tool), onward): ((Kind, String), Onward)| {
            Lead::new(kind, std::iter::once(tool).chain(by_count(onward.ends)), onward.turns)
        };
        self.onward.into_iter().filter(counts).map(lead).collect()
    }
}
