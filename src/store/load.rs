//! Reads the database for a draft.
//!
//! A rule is plain code that cannot await, so it runs on a blocking thread, where each read waits for its answer.

use std::collections::BTreeMap;
use std::panic::resume_unwind;
use std::sync::Arc;

use anyhow::{Error, Result};
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use super::rows::{listed, numbers, select_in};
use super::{Store, codec, connections};
use crate::routing::model::catalog::Catalog;
use crate::routing::model::records::connection::ConnectionRecord;
use crate::routing::model::records::{
    Changes, Context, Draft, Key, Lookup, Position, Reader, Scan, ServerEntry, TurnRecord,
};
use crate::routing::privacy::purging::Notice;
use crate::{hosts, system};

#[cfg(panic = "abort")]
compile_error!("a read that fails ends its rule by unwinding");

const AT_ONCE: usize = 2000;

/// Runs work that uses a [`Loader`]. The first read that fails ends the work, and gives the error.
pub(super) async fn on_blocking_thread<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> Result<T> {
    match tokio::task::spawn_blocking(work).await {
        Ok(outcome) => Ok(outcome),
        Err(ended) => Err(*ended.try_into_panic()?.downcast::<Error>().unwrap_or_else(|panic| resume_unwind(panic))),
    }
}

/// A failure unwinds to [`on_blocking_thread`], so that no rule ever takes what could not be read for absent.
fn wait<T>(read: impl Future<Output = Result<T>>) -> T {
    tokio::runtime::Handle::current().block_on(read).unwrap_or_else(|error| resume_unwind(Box::new(error)))
}

pub(super) struct Loader<'a> {
    store: &'a Store,
    db: &'a mut AnyConnection,
    /// The version of each turn that has been read.
    versions: BTreeMap<Key, i64>,
    last_key: Option<Key>,
    /// The servers as the rule was given them.
    servers: Option<BTreeMap<String, ServerEntry>>,
    have_servers_changed: bool,
}

impl<'a> Loader<'a> {
    pub fn new(store: &'a Store, db: &'a mut AnyConnection) -> Self {
        Self { store, db, versions: BTreeMap::new(), last_key: None, servers: None, have_servers_changed: false }
    }

    pub fn run<T>(&mut self, rule: impl FnOnce(&mut Draft) -> T) -> (T, Changes) {
        let store = self.store;
        let context =
            Context { now: system::now(), home: store.home_id(), key: store.key().ok(), hosts: hosts::traits };
        let mut draft = Draft::new(self, context);
        (rule(&mut draft), draft.finish())
    }

    /// Whether another change has overtaken what the rule read. If not, the turns that it read stay locked.
    pub fn has_conflict(&mut self, changes: &Changes) -> bool {
        if self.have_servers_changed {
            return true;
        } else if !self.store.is_shared() || changes.turns.is_empty() || self.versions.is_empty() {
            return false;
        }
        let keys = listed(&Vec::from_iter(self.versions.keys().copied()));
        let select = format!("SELECT key, version FROM turns WHERE key IN ({keys}) ORDER BY key FOR UPDATE");
        let found = wait(numbers(self.db, "key || ' ' || version", &select, Default::default()));
        BTreeMap::from_iter(found.as_chunks().0.iter().map(|&[key, version]| (key, version))) != self.versions
    }

    fn rows<T: for<'r> sqlx::FromRow<'r, sqlx::any::AnyRow> + Send + Unpin>(&mut self, select: &'static str) -> Vec<T> {
        wait(async { Ok(sqlx::query_as(select).fetch_all(&mut *self.db).await?) })
    }
}

impl Reader for Loader<'_> {
    fn lock(&mut self, names: &[i64]) {
        if !self.store.is_shared() || names.is_empty() {
            return;
        }
        // Advisory locks would do for a few names, but there may be thousands.
        let names = format!("ARRAY[{}]::BIGINT[]", listed(names));
        let lock = format!("INSERT INTO locks SELECT unnest({names}); DELETE FROM locks WHERE name = ANY ({names})");
        wait(async { Ok(sqlx::raw_sql(AssertSqlSafe(lock)).execute(&mut *self.db).await?) });
        // Whoever held one of the locks may have stored a catalogue.
        if let Some(given) = self.servers.take() {
            self.have_servers_changed |= self.servers() != given;
        }
    }

    fn new_keys(&mut self, count: usize) -> Vec<Key> {
        if count == 0 {
            return Vec::new();
        }
        let keys = wait(self.store.backend.new_keys(self.db, self.last_key, count));
        self.last_key = keys.last().copied();
        keys
    }

    fn turns(&mut self, keys: &[Key]) -> Vec<Arc<TurnRecord>> {
        wait(async {
            let mut turns = Vec::new();
            for keys in keys.chunks(AT_ONCE) {
                for row in codec::select_keys(keys).fetch_all(&mut *self.db).await? {
                    let turn = codec::turn_from(&row)?;
                    self.versions.insert(turn.key, row.try_get("version")?);
                    turns.push(turn.into());
                }
            }
            Ok(turns)
        })
    }

    /// One query serves all the scans that differ only in their tags and their starts.
    fn positions(&mut self, scans: &[Scan]) -> Vec<Vec<Position>> {
        let mut groups: BTreeMap<_, Vec<String>> = BTreeMap::new();
        for (number, scan @ Scan { tag, from: (at, key), to, limit }) in scans.iter().enumerate() {
            let group = groups.entry((scan.is_backward(), *to, i64::try_from(*limit).unwrap_or(i64::MAX)));
            group.or_default().push(format!("({number}, {tag}, {at}, {key})"));
        }
        let mut pages = vec![Vec::new(); scans.len()];
        for ((is_backward, (at, key), limit), starts) in groups {
            let (from, to, order) = if is_backward { ("<=", ">=", "DESC") } else { (">=", "<=", "ASC") };
            let page = format!(
                "(SELECT string_agg(column1 || ' ' || at || ' ' || turn, ' ') FROM (
                    SELECT at, turn FROM tags WHERE tag = column2
                    AND (at, turn) {from} (column3, column4) AND (at, turn) {to} ({at}, {key})
                    ORDER BY at {order}, turn {order} LIMIT {limit}) AS page)"
            );
            let found = wait(numbers(self.db, &page, &format!("VALUES {}", starts.join(", ")), Default::default()));
            for &[number, at, key] in found.as_chunks().0 {
                pages[number as usize].push((at, key));
            }
        }
        pages
    }

    fn connections(&mut self, lookup: &Lookup) -> Vec<ConnectionRecord> {
        wait(connections::find(self.db, lookup))
    }

    fn marks(&mut self, names: &[String]) -> Vec<(String, Option<Key>)> {
        wait(async {
            let rows = select_in(self.db, "SELECT mark, turn FROM marks WHERE mark", names).await?;
            rows.iter().map(|row| Ok((row.try_get(0)?, row.try_get(1)?))).collect()
        })
    }

    fn servers(&mut self) -> BTreeMap<String, ServerEntry> {
        let rows = self.rows("SELECT name, command, catalog, catalog_at, catalog_version FROM servers");
        let entry = |(name, command, catalog, catalog_at, catalog_version)| {
            (name, ServerEntry { command, catalog, catalog_at, catalog_version })
        };
        self.servers.insert(rows.into_iter().map(entry).collect()).clone()
    }

    fn catalog(&mut self, hash: &str) -> Option<Arc<Catalog>> {
        wait(self.store.read_catalog(self.db, hash))
    }

    fn aliases(&mut self) -> BTreeMap<(String, String), String> {
        let rows = self.rows("SELECT host, alias, server FROM aliases");
        rows.into_iter().map(|(host, alias, server)| ((host, alias), server)).collect()
    }

    fn builtins(&mut self) -> BTreeMap<(String, String), Key> {
        let rows = self.rows("SELECT host, name, turn FROM builtins ORDER BY name LIMIT 5000");
        rows.into_iter().map(|(host, name, turn)| ((host, name), turn)).collect()
    }

    fn purges(&mut self) -> Vec<Notice> {
        let notices: Vec<(String,)> = self.rows("SELECT notice FROM purges");
        wait(async { notices.iter().map(|(notice,)| Ok(serde_json::from_str(notice)?)).collect() })
    }
}
