//! Turns in which the host began with one tool and ended with another, and nothing went wrong.

use std::collections::BTreeMap;

use super::Group;
use super::choices::{by_count, contrast};
use super::turns::Turns;
use crate::routing::judge::right::may_be_same;
use crate::routing::judge::verdict::Verdict;

/// For each first tool, its turns and how many of them ended with each other tool.
#[derive(Default)]
pub struct Onward(BTreeMap<String, (Turns, BTreeMap<String, u64>)>);

impl Onward {
    /// Leaves out the turns that did not go onward, and those that are behind a dispute or lacked an argument.
    pub fn add(&mut self, Group { pair, turns, misrouting, .. }: &Group) {
        let (Some(first), Some(last)) = (pair.calls.first(), pair.calls.last()) else { return };
        if misrouting.is_some() || pair.verdict == Some(Verdict::Deferred) || may_be_same(Some(first), Some(last)) {
            return;
        }
        let (first, last) = contrast(first, last);
        let (all, ends) = self.0.entry(first).or_default();
        all.add(pair, turns, 1.0);
        *ends.entry(last).or_default() += turns.len() as u64;
    }

    /// Each first tool followed by the tools that came after it, the commonest first, with its turns.
    pub fn each(&self) -> impl Iterator<Item = (Vec<String>, &Turns)> {
        self.0.iter().map(|(first, (turns, ends))| ([vec![first.clone()], by_count(ends.clone())].concat(), turns))
    }
}
