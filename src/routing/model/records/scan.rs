//! Walks along a tag, and the part of the store's index of tags that a draft has.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;

use foldhash::HashMap;

use super::Key;
use super::tags::Tag;
use crate::routing::Millis;

/// A scan looks at no more turns than this, unless it says otherwise.
const MOST_SCANNED: usize = 5000;

/// A turn's place under a tag.
pub type Position = (Millis, Key);

/// A walk along one tag. It goes backwards if `from` lies after `to`, and includes both.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Scan {
    pub tag: i64,
    pub from: Position,
    pub to: Position,
    /// The most turns to look at.
    pub limit: usize,
}

impl Scan {
    pub const FIRST: Position = (Millis::MIN, Key::MIN);
    pub const LAST: Position = (Millis::MAX, Key::MAX);

    pub fn between(tag: Tag, from: Position, to: Position) -> Self {
        Self { tag: tag.number(), from, to, limit: MOST_SCANNED }
    }

    pub fn all(tag: Tag) -> Self {
        Self::between(tag, Self::FIRST, Self::LAST)
    }

    pub fn during(tag: Tag, times: RangeInclusive<Millis>) -> Self {
        Self::between(tag, (*times.start(), Key::MIN), (*times.end().max(times.start()), Key::MAX))
    }

    pub fn until(tag: Tag, time: Millis) -> Self {
        Self::during(tag, Millis::MIN..=time)
    }

    pub fn backwards(self) -> Self {
        Self { from: self.to, to: self.from, ..self }
    }

    pub fn limit(self, limit: usize) -> Self {
        Self { limit, ..self }
    }

    pub fn is_backward(&self) -> bool {
        self.from > self.to
    }
}

#[derive(Default)]
pub(super) struct Index {
    entries: BTreeSet<(i64, Position)>,
    /// For each tag, the stretches of which every turn is loaded. Each maps its start to its end.
    covered: HashMap<i64, BTreeMap<Position, Position>>,
}

impl Index {
    /// Replaces a turn's entries. Both lists are sorted.
    pub fn replace(&mut self, key: Key, old: &[(i64, Millis)], new: &[(i64, Millis)]) {
        for &(tag, at) in old.iter().filter(|entry| new.binary_search(entry).is_err()) {
            self.entries.remove(&(tag, (at, key)));
        }
        for &(tag, at) in new.iter().filter(|entry| old.binary_search(entry).is_err()) {
            self.entries.insert((tag, (at, key)));
        }
    }

    /// Notes that every turn between two positions under a tag has been loaded.
    pub fn cover(&mut self, tag: i64, one: Position, other: Position) {
        let (stretches, mut start, mut end) = (self.covered.entry(tag).or_default(), one.min(other), one.max(other));
        while let Some((&from, &to)) = stretches.range(..=end).next_back().filter(|(_, to)| **to >= start) {
            stretches.remove(&from);
            start = start.min(from);
            end = end.max(to);
        }
        stretches.insert(start, end);
    }

    /// How far a scan can go before it ends or leaves what is loaded, if it starts within that.
    pub fn reach(&self, scan: &Scan) -> Option<Position> {
        let (&start, &end) = self.covered.get(&scan.tag)?.range(..=scan.from).next_back()?;
        (end >= scan.from).then_some(scan.to.clamp(start, end))
    }

    /// The positions on a scan's way, in its order.
    pub fn along(&self, scan: Scan) -> impl Iterator<Item = Position> {
        let mut entries = self.entries.range((scan.tag, scan.from.min(scan.to))..=(scan.tag, scan.from.max(scan.to)));
        let next = move || if scan.is_backward() { entries.next_back() } else { entries.next() };
        std::iter::from_fn(next).map(|(_, position)| *position)
    }
}
