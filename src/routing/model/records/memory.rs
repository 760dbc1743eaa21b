//! A store in memory, for tests of pure code.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::connection::ConnectionRecord;
use super::scan::Index;
use super::{Changes, Context, Draft, HostTraits, Key, Lookup, Position, Reader, Scan, ServerEntry, TurnRecord};
use crate::routing::Millis;
use crate::routing::model::catalog::Catalog;
use crate::routing::privacy::purging::Notice;
use crate::routing::stats::totals::Counter;

/// Every host spells a tool as Claude Code does, and `lossy` tells of no call that fails.
fn hosts(id: &str) -> Option<HostTraits> {
    ["terminal", "lossy"]
        .contains(&id)
        .then_some(HostTraits { misses_failed_calls: id == "lossy", ..HostTraits::COMMON })
}

#[derive(Default)]
pub struct Memory {
    turns: BTreeMap<Key, Arc<TurnRecord>>,
    index: Index,
    last_key: Key,
    servers: BTreeMap<String, ServerEntry>,
    /// The connections, catalogues, aliases and marks of all changes so far.
    written: Changes,
    totals: Vec<(Counter, i64)>,
}

impl Memory {
    pub fn amend<T>(&mut self, now: Millis, rule: impl FnOnce(&mut Draft) -> T) -> T {
        let mut draft = Draft::new(self, Context { now, home: "", key: None, hosts });
        let outcome = rule(&mut draft);
        let servers = draft.server_names().into_iter().map(|name| (name.clone(), draft.server(&name))).collect();
        let changes = draft.finish();
        self.servers = servers;
        for (before, after) in changes.turns {
            if let Some(before) = before {
                self.index.replace(before.key, &before.tags(), &[]);
                self.turns.remove(&before.key);
            }
            // What is not written as JSON is stored beside it.
            if let Some(after) = after.map(Arc::unwrap_or_clone) {
                let mut read: TurnRecord = serde_json::from_str(&serde_json::to_string(&after).unwrap()).unwrap();
                (read.key, read.identity.text, read.reply_end) = (after.key, after.identity.text, after.reply_end);
                self.index.replace(read.key, &[], &read.tags());
                self.turns.insert(read.key, read.into());
            }
        }
        self.written.connections.extend(changes.connections);
        self.written.catalogs.extend(changes.catalogs);
        self.written.aliases.extend(changes.aliases);
        self.written.marks.extend(changes.marks);
        self.totals.extend(changes.totals.sorted().into_iter().map(|total| (total.counter, total.value)));
        outcome
    }

    /// The turns that are measured, oldest first.
    pub fn turns(&self) -> Vec<&TurnRecord> {
        let mut turns: Vec<_> = self.turns.values().map(AsRef::as_ref).filter(|turn| !turn.pairs.is_empty()).collect();
        turns.sort_by_key(|turn| turn.at);
        turns
    }

    pub fn total(&self, counter: Counter) -> i64 {
        self.totals.iter().filter(|total| total.0 == counter).map(|total| total.1).sum()
    }
}

impl Reader for Memory {
    fn lock(&mut self, _: &[i64]) {}

    fn new_keys(&mut self, count: usize) -> Vec<Key> {
        let first = self.last_key + 1;
        self.last_key += count as Key;
        (first..=self.last_key).collect()
    }

    fn turns(&mut self, keys: &[Key]) -> Vec<Arc<TurnRecord>> {
        keys.iter().filter_map(|key| self.turns.get(key)).cloned().collect()
    }

    fn positions(&mut self, scans: &[Scan]) -> Vec<Vec<Position>> {
        scans.iter().map(|&scan| self.index.along(scan).take(scan.limit).collect()).collect()
    }

    fn connections(&mut self, _: &Lookup) -> Vec<ConnectionRecord> {
        self.written.connections.values().cloned().map(Arc::unwrap_or_clone).collect()
    }

    fn marks(&mut self, names: &[String]) -> Vec<(String, Option<Key>)> {
        names.iter().filter_map(|name| Some((name.clone(), *self.written.marks.get(name)?))).collect()
    }

    fn servers(&mut self) -> BTreeMap<String, ServerEntry> {
        self.servers.clone()
    }

    fn catalog(&mut self, hash: &str) -> Option<Arc<Catalog>> {
        self.written.catalogs.get(hash).cloned()
    }

    fn aliases(&mut self) -> BTreeMap<(String, String), String> {
        self.written.aliases.clone()
    }

    fn builtins(&mut self) -> BTreeMap<(String, String), Key> {
        BTreeMap::new()
    }

    fn purges(&mut self) -> Vec<Notice> {
        Vec::new()
    }
}
