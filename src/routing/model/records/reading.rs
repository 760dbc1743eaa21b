//! What a step says that it needs, and how a draft reads the store.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::connection::ConnectionRecord;
use super::tags::Tag;
use super::{Key, Position, Scan, TurnRecord};
use crate::routing::Millis;
use crate::routing::model::catalog::Catalog;
use crate::routing::privacy::purging::Notice;

/// What [`super::Draft::load`] reads in bulk. A list that is too short costs further queries, and changes no outcome.
#[derive(Default)]
pub struct Needs {
    pub connections: Vec<String>,
    pub marks: Vec<String>,
    /// The most turns that the step will add.
    pub new_turns: usize,
    pub(super) locks: BTreeSet<i64>,
    /// For each tag, the first of the positions that are of interest, and how many those are.
    pub(super) places: BTreeMap<i64, (Position, usize)>,
}

impl Needs {
    /// Keeps other writers from looking for turns under a tag, or adding any, until this change is over.
    pub fn lock(&mut self, tag: Tag) {
        // No step can name these before it runs. Two changes that took several in different orders would deadlock.
        let tag = if let Tag::Uncatalogued(_) = tag { Tag::Uncatalogued("") } else { tag };
        self.locks.insert(tag.number());
    }

    /// Asks for the turns on either side of a position under a tag.
    pub fn near(&mut self, tag: Tag, position: Position) {
        let (first, count) = self.places.entry(tag.number()).or_insert((position, 0));
        *first = position.min(*first);
        *count += 1;
    }

    /// Asks for a tag's last turns. Under most tags those are all.
    pub fn latest(&mut self, tag: Tag) {
        self.near(tag, Scan::LAST);
    }
}

/// A key, and perhaps a time, by which the store narrows down its connections. The rule then decides among them.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Lookup {
    Ids(Vec<String>),
    /// An edge and its callers.
    Process(String),
    /// The connections that one process started.
    StartedBy(u32),
    /// The connections that are [`ConnectionRecord::showing`] a catalogue.
    Showing(String),
    /// The latest connections that are a [`ConnectionRecord::lister_of`] a server.
    ListsOf(String),
    /// A home's connections that were [`ConnectionRecord::open_until`] a time or later.
    OpenAfter(String, Millis),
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

/// The store as it was before the draft's changes. Every answer is true: a read that fails does not return.
/// An empty list costs no query.
pub trait Reader {
    /// Whoever else asks for one of these names waits until the change is over. They are sorted.
    fn lock(&mut self, names: &[i64]);
    /// Keys that no turn has had, in rising order.
    fn new_keys(&mut self, count: usize) -> Vec<Key>;
    fn turns(&mut self, keys: &[Key]) -> Vec<Arc<TurnRecord>>;
    /// For each scan, the first `limit` positions on its way, in any order.
    fn positions(&mut self, scans: &[Scan]) -> Vec<Vec<Position>>;
    /// At least the connections that a lookup is for.
    fn connections(&mut self, lookup: &Lookup) -> Vec<ConnectionRecord>;
    /// A mark names a hook's file that has been taken in, or a subagent with the turn that started it.
    fn marks(&mut self, names: &[String]) -> Vec<(String, Option<Key>)>;
    fn servers(&mut self) -> BTreeMap<String, ServerEntry>;
    fn catalog(&mut self, hash: &str) -> Option<Arc<Catalog>>;
    /// A host and its name for a wrapped server lead to `wrap`'s name.
    fn aliases(&mut self) -> BTreeMap<(String, String), String>;
    /// Each host's built-in tools, with the first turn that called each.
    fn builtins(&mut self) -> BTreeMap<(String, String), Key>;
    fn purges(&mut self) -> Vec<Notice>;
}
