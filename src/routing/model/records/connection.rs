//! One connection between a host and a wrapped server, as it is stored. Each caller of a proxy has one too.

use std::collections::BTreeMap;

use super::Key;
use super::tags::number_for;
use crate::routing::model::hiding::Hiding;
use crate::routing::stats::trial::Arm;
use crate::routing::{Millis, stored};

/// A call whose ending was dropped would be waited for until its connection closes. An edge follows half as many.
const MOST_RUNNING: usize = 8192;
const MOST_SESSIONS: usize = 1000;
const MOST_LISTINGS: usize = 8;
/// Only this many of a server's latest connections are compared.
pub const MOST_LISTERS: usize = 100;
/// The id begins so where it was no host that asked for the list, but the `catalog` command.
pub const ASKED: &str = "catalog-";
/// The `open_until` of a connection that has not been closed.
pub const OPEN: Millis = Millis::MAX;

#[derive(Debug, Clone, Default, PartialEq)]
pub struct ConnectionRecord {
    /// The edge's id. A caller has its proxy's id with a dot and its own number.
    pub id: String,
    pub server: String,
    pub host: Option<String>,
    pub home: String,
    /// The number of the last event that was taken in, and how many before it never came.
    pub last_seq: i64,
    pub dropped: i64,
    pub opened_at: Millis,
    pub seen_at: Millis,
    pub closed_at: Option<Millis>,
    pub catalog: Option<String>,
    /// The process that started the edge, and whether hooks have been seen to descend from it too.
    pub parent: Option<u32>,
    pub parent_runs_hooks: bool,
    pub hidden: Vec<Hiding>,
    pub arm: Option<Arm>,
    pub progress: Progress,
}

stored! {
    /// The turns that a connection's next events may belong to, and what tells its lists from other connections'.
    Progress {
        /// When the host first listed or called the server's tools. Earlier releases did not note it.
        listed_at: Option<Millis>,
        /// For each call that has not ended, by its number: its turn, and its place among that turn's calls.
        running: BTreeMap<i64, (Key, usize)>,
        /// The latest turn with words in each session, by a hash of the session's name.
        latest: BTreeMap<i64, Key>,
        /// A hash of the folder in which the edge was started.
        folder: Option<String>,
        /// The last catalogues that it listed, and when, if it has listed more than one.
        listings: Vec<(String, Millis)>,
        has_called: bool,
        /// Its list lacks tools that the server is known to have, as a gateway's does while it starts.
        is_list_in_doubt: bool,
        /// It began with a part of its list, which has been forgotten. `listed_at` says when the rest came.
        has_grown: bool,
    }
}

/// The id of the process that a connection belongs to.
pub fn process_of(id: &str) -> &str {
    id.split_once('.').map_or(id, |(process, _)| process)
}

impl ConnectionRecord {
    pub fn is_caller(&self) -> bool {
        process_of(&self.id) != self.id
    }

    /// The hashes of the last catalogues that it listed, and when, the oldest first.
    pub fn listings(&self) -> Vec<(String, Millis)> {
        match &self.catalog {
            _ if self.progress.is_list_in_doubt => Vec::new(),
            Some(only) if self.progress.listings.is_empty() => vec![(only.clone(), self.opened_at)],
            _ => self.progress.listings.clone(),
        }
    }

    pub fn set_catalog(&mut self, hash: &str, at: Millis) {
        if self.catalog.as_ref().is_some_and(|known| known != hash) {
            let mut listings = self.listings();
            listings.push((hash.into(), at));
            self.progress.listings = listings.split_off(listings.len().saturating_sub(MOST_LISTINGS));
        }
        if self.catalog.replace(hash.into()).is_none() {
            self.progress.listed_at.get_or_insert(at);
        }
    }

    /// The hash of the catalogue that the host had at a time, or else of the first that is still known.
    pub fn catalog_at(&self, time: Millis) -> Option<&str> {
        let listings = &self.progress.listings;
        let listing = listings.iter().rfind(|(_, at)| *at <= time).or(listings.first());
        listing.map(|(hash, _)| hash.as_str()).or(self.catalog.as_deref())
    }

    pub fn has_listed_by(&self, time: Millis) -> bool {
        self.progress.listed_at.map_or(self.catalog.is_some(), |listed| listed <= time)
    }

    pub fn was_open(&self, from: Millis, to: Millis) -> bool {
        self.opened_at <= to && self.open_until() >= from
    }

    pub fn is_asked(&self) -> bool {
        self.id.starts_with(ASKED)
    }
}

/// The store keeps each of these in a column, and only compares it with a key. A change to one needs a migration.
impl ConnectionRecord {
    pub fn open_until(&self) -> Millis {
        self.closed_at.unwrap_or(OPEN)
    }

    /// The connection's catalogue, while it is open.
    pub fn showing(&self) -> Option<&str> {
        if self.closed_at.is_none() { self.catalog.as_deref() } else { None }
    }

    /// The connection's server, once that has listed its tools.
    pub fn lister_of(&self) -> Option<&str> {
        self.catalog.is_some().then_some(&self.server)
    }

    /// When an edge last wrote. The record of a lost file has no server.
    pub fn traffic_at(&self) -> Option<Millis> {
        (!self.server.is_empty() && !self.is_asked()).then_some(self.seen_at)
    }
}

impl Progress {
    pub fn latest(&self, session: Option<&str>) -> Option<Key> {
        self.latest.get(&number_for(&[session.unwrap_or_default()])).copied()
    }

    pub fn begin_turn(&mut self, session: Option<&str>, turn: Key) {
        self.latest.insert(number_for(&[session.unwrap_or_default()]), turn);
        if self.latest.len() > MOST_SESSIONS {
            let oldest = self.latest.values().min().copied();
            self.latest.retain(|_, turn| Some(*turn) != oldest);
        }
    }

    pub fn begin_call(&mut self, number: i64, turn: Key, place: usize) {
        self.has_called = true;
        self.running.insert(number, (turn, place));
        if self.running.len() > MOST_RUNNING {
            self.running.pop_first();
        }
    }
}
