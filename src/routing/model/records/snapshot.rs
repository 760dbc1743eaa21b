//! The part of the store that has been loaded.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::RangeInclusive;
use std::sync::Arc;

use foldhash::{HashMap, HashSet};

use super::connection::ConnectionRecord;
use super::tags::Tag;
use super::{Key, TurnRecord};
use crate::routing::Millis;
use crate::routing::model::catalog::Catalog;
use crate::routing::privacy::purging::Notice;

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

/// Something other than a scan that pure code may ask for.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Lookup {
    /// Whoever else asks for this name waits until the change is over, so that two do not each begin the same turn.
    Lock(i64),
    Turn(Key),
    Connection(String),
    /// An edge and its callers, as far as they are one host's.
    Callers {
        process: String,
        host: String,
    },
    /// The connections that one process started.
    StartedBy(u32),
    /// The open connections that have listed a catalogue.
    Showing(String),
    /// A server's latest connections that have listed any.
    ListsOf(String),
    /// A home's connections that were open after a time.
    OpenAfter {
        home: String,
        time: Millis,
    },
    Servers,
    Catalog(String),
    Aliases,
    Builtins,
    Mark(String),
    Purges,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ServerEntry {
    pub command: Option<String>,
    /// The hash of its latest catalogue.
    pub catalog: Option<String>,
    pub catalog_at: Millis,
    /// How many different wordings it has had.
    pub catalog_version: i64,
}

#[derive(Debug, Default)]
pub struct Snapshot {
    /// The lookups that have been made, whether or not they found anything.
    pub answered: HashSet<Lookup>,
    pub(super) turns: HashMap<Key, Arc<TurnRecord>>,
    pub(super) index: BTreeSet<(i64, Position)>,
    /// For each tag, the stretches of which every turn is loaded. Each maps its start to its end.
    covered: HashMap<i64, BTreeMap<Position, Position>>,
    pub connections: BTreeMap<String, Arc<ConnectionRecord>>,
    pub servers: BTreeMap<String, ServerEntry>,
    pub catalogs: HashMap<String, Arc<Catalog>>,
    /// What a host calls a wrapped server: the host and its name lead to `wrap`'s name.
    pub aliases: BTreeMap<(String, String), String>,
    /// Each host's built-in tools, with the first turn that called each.
    pub builtins: BTreeMap<(String, String), Key>,
    /// The hook files that have been taken in, and the turn that started each subagent.
    pub marks: HashMap<String, Option<Key>>,
    pub purges: Vec<Notice>,
    /// Keys that new turns may take, in rising order.
    pub free_keys: Vec<Key>,
}

impl Snapshot {
    pub fn has_turn(&self, key: Key) -> bool {
        self.turns.contains_key(&key)
    }

    pub fn add_turn(&mut self, turn: Arc<TurnRecord>) {
        self.index.extend(turn.tags().into_iter().map(|(tag, at)| (tag, (at, turn.key))));
        self.turns.insert(turn.key, turn);
    }

    pub fn into_turns(self) -> impl Iterator<Item = Arc<TurnRecord>> {
        self.turns.into_values()
    }

    /// Notes that every turn between two positions under a tag has been loaded.
    pub fn cover(&mut self, tag: i64, one: Position, other: Position) {
        let (stretches, mut start, mut end) = (self.covered.entry(tag).or_default(), one.min(other), one.max(other));
        while let Some((&from, &to)) = stretches.range(..=end).next_back().filter(|(_, to)| **to >= start) {
            stretches.remove(&from);
            (start, end) = (start.min(from), end.max(to));
        }
        stretches.insert(start, end);
    }

    /// How far a scan can go before it leaves what is loaded, if it starts within that.
    pub fn reach(&self, scan: &Scan) -> Option<Position> {
        let (start, end) = self.covered.get(&scan.tag)?.range(..=scan.from).next_back()?;
        (*end >= scan.from).then_some(if scan.is_backward() { *start } else { *end })
    }
}
