//! A store in memory, for tests of pure code. It has everything loaded, so a draft of it never lacks anything.

use std::sync::Arc;

use super::{Context, Draft, HostTraits, Key, Snapshot, TurnRecord};
use crate::routing::Millis;
use crate::routing::stats::totals::Counter;

/// Every host spells a tool as Claude Code does, and `lossy` tells of no call that fails.
fn hosts(id: &str) -> Option<HostTraits> {
    ["terminal", "lossy"]
        .contains(&id)
        .then_some(HostTraits { misses_failed_calls: id == "lossy", ..HostTraits::COMMON })
}

#[derive(Default)]
pub struct Memory {
    snapshot: Snapshot,
    totals: Vec<(Counter, i64)>,
}

impl Memory {
    pub fn amend<T>(&mut self, now: Millis, work: impl Fn(&mut Draft) -> T) -> T {
        let (outcome, changes) = loop {
            let mut draft = Draft::new(&self.snapshot, Context { now, home: "", key: None, hosts });
            let outcome = work(&mut draft);
            let (changes, lacking) = draft.finish();
            if !lacking.is_unfinished {
                break (outcome, changes);
            }
            let stored = &mut self.snapshot;
            stored.answered.extend(lacking.lookups);
            lacking.scans.iter().for_each(|scan| stored.cover(scan.tag, super::Scan::FIRST, super::Scan::LAST));
            let last = stored.free_keys.last().or(stored.turns.keys().max()).copied().unwrap_or(0);
            stored.free_keys.extend((last + 1..).take(lacking.keys));
        };
        let stored = &mut self.snapshot;
        for (before, after) in changes.turns {
            let key: Key = before.as_ref().or(after.as_ref()).unwrap().key;
            stored.free_keys.retain(|free| *free > key);
            stored.turns.remove(&key);
            stored.index.retain(|(_, (_, own))| *own != key);
            // What is not written as JSON is stored beside it.
            if let Some(after) = after.map(Arc::unwrap_or_clone) {
                let mut read: TurnRecord = serde_json::from_str(&serde_json::to_string(&after).unwrap()).unwrap();
                (read.key, read.identity.text, read.reply_end) = (key, after.identity.text, after.reply_end);
                stored.add_turn(read.into());
            }
        }
        for (name, command) in changes.servers {
            stored.servers.entry(name).or_default().command = command;
        }
        for (name, listings) in changes.listings {
            let server = stored.servers.entry(name).or_default();
            for (hash, at, is_new) in listings {
                (server.catalog, server.catalog_at) = (Some(hash), at);
                server.catalog_version += i64::from(is_new);
            }
        }
        stored.connections.extend(changes.connections);
        stored.catalogs.extend(changes.catalogs);
        stored.aliases.extend(changes.aliases);
        stored.marks.extend(changes.marks);
        self.totals.extend(changes.totals.sorted().into_iter().map(|total| (total.counter, total.value)));
        outcome
    }

    /// The turns that are measured, oldest first.
    pub fn turns(&self) -> Vec<&TurnRecord> {
        let mut turns: Vec<_> =
            self.snapshot.turns.values().map(AsRef::as_ref).filter(|turn| !turn.pairs.is_empty()).collect();
        turns.sort_by_key(|turn| (turn.at, turn.key));
        turns
    }

    pub fn total(&self, counter: Counter) -> i64 {
        self.totals.iter().filter(|total| total.0 == counter).map(|total| total.1).sum()
    }
}
