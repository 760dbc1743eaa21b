//! Loads what pure code has asked for into a snapshot.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::Result;
use foldhash::HashMap;
use sqlx::{AnyConnection, AssertSqlSafe, Row};

use super::rows::{listed, numbers, parse_numbers};
use super::{Store, codec, connections};
use crate::routing::model::records::{Key, Lacking, Lookup, Position, Scan, ServerEntry, Snapshot, TurnRecord};

const AT_ONCE: usize = 2000;
/// A tag with no more turns than this is loaded whole, together with the others like it.
const SMALL_TAG: usize = 24;
/// A larger one is read in pages. Each holds this many turns more than were asked for, and more if scans crowd together.
const SPARE_TURNS: usize = 24;
const LARGEST_PAGE: usize = 10_000;

/// Turns that have been read, each with its version.
#[derive(Default)]
pub struct Loaded(HashMap<Key, (i64, Arc<TurnRecord>)>);

fn pairs_of(numbers: Vec<i64>) -> Vec<(i64, i64)> {
    numbers.as_chunks().0.iter().map(|&[first, second]| (first, second)).collect()
}

pub(super) struct Loader<'a> {
    store: &'a Store,
    db: &'a mut AnyConnection,
    pub snapshot: Snapshot,
    versions: HashMap<Key, i64>,
    /// Whether anything has been found that the last draft did not have.
    has_news: bool,
}

impl<'a> Loader<'a> {
    pub fn new(store: &'a Store, db: &'a mut AnyConnection) -> Self {
        Self { store, db, snapshot: Snapshot::default(), versions: HashMap::default(), has_news: false }
    }

    /// It returns false if all that was lacking has turned out to be empty.
    pub async fn load(&mut self, lacking: Lacking) -> Result<bool> {
        let mut lookups: Vec<Lookup> = lacking.lookups.into_iter().collect();
        lookups.sort();
        let (mut locks, mut keys, mut ids, mut marks) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for lookup in &lookups {
            match lookup {
                Lookup::Lock(name) => locks.push(*name),
                Lookup::Turn(key) => keys.push(*key),
                Lookup::Connection(id) => ids.push(id.as_str()),
                Lookup::Mark(name) => marks.push(name.as_str()),
                other => self.look_up(other).await?,
            }
        }
        self.store.backend.lock_names(self.db, &locks).await?;
        if self.store.is_shared() && !locks.is_empty() {
            // Whoever held one of the locks may have stored a catalogue.
            self.load_servers().await?;
        }
        let found = connections::with_ids(self.db, &ids).await?;
        self.add_connections(found);
        self.load_marks(&marks).await?;
        keys.extend(self.scan_all(lacking.scans).await?);
        self.load_turns(keys).await?;
        let after = self.snapshot.free_keys.last().copied();
        self.snapshot.free_keys.extend(self.store.backend.new_keys(self.db, after, lacking.keys).await?);
        self.snapshot.answered.extend(lookups);
        Ok(std::mem::take(&mut self.has_news))
    }

    /// On PostgreSQL, locks the turns that were read. It returns false if another change has written one of them since.
    pub async fn lock_unchanged(&mut self) -> Result<bool> {
        if !self.store.is_shared() || self.versions.is_empty() {
            return Ok(true);
        }
        let keys: Vec<Key> = self.versions.keys().copied().collect();
        let lock = format!("SELECT key, version FROM turns WHERE key IN ({}) ORDER BY key FOR UPDATE", listed(&keys));
        let found = self.versions_in(&lock).await?;
        Ok(found.len() == keys.len() && found.iter().all(|(key, version)| self.versions[key] == *version))
    }

    async fn versions_in(&mut self, rows: &str) -> Result<Vec<(Key, i64)>> {
        let found = numbers("key || ' ' || version", rows).persistent(false).fetch_one(&mut *self.db).await?;
        Ok(pairs_of(parse_numbers(found)?))
    }

    /// The turns that were read, so that they need not be read again if they stay the same.
    pub fn into_turns(self) -> Loaded {
        let turns =
            self.snapshot.into_turns().filter_map(|turn| Some((turn.key, (*self.versions.get(&turn.key)?, turn))));
        Loaded(turns.collect())
    }

    pub async fn reuse(&mut self, Loaded(turns): &Loaded) -> Result<()> {
        let select = format!(
            "SELECT key, version FROM turns WHERE key IN ({})",
            listed(&turns.keys().copied().collect::<Vec<_>>())
        );
        for (key, version) in if turns.is_empty() { Vec::new() } else { self.versions_in(&select).await? } {
            if let Some((_, turn)) = turns.get(&key).filter(|(known, _)| *known == version) {
                self.versions.insert(key, version);
                self.snapshot.add_turn(turn.clone());
            }
        }
        Ok(())
    }

    async fn look_up(&mut self, lookup: &Lookup) -> Result<()> {
        let (db, snapshot) = (&mut *self.db, &mut self.snapshot);
        let found = match lookup {
            Lookup::Servers => return self.load_servers().await,
            Lookup::Catalog(hash) => {
                let catalog = self.store.catalogs.get(db, Some(hash)).await?;
                catalog.map(|catalog| snapshot.catalogs.insert(hash.clone(), catalog)).into_iter().count()
            }
            Lookup::Aliases => {
                let rows = sqlx::query_as("SELECT host, alias, server FROM aliases").fetch_all(db).await?;
                snapshot.aliases.extend(rows.into_iter().map(|(host, alias, server)| ((host, alias), server)));
                snapshot.aliases.len()
            }
            Lookup::Builtins => {
                let rows = sqlx::query_as("SELECT host, name, turn FROM builtins ORDER BY name LIMIT 5000")
                    .fetch_all(db)
                    .await?;
                snapshot.builtins.extend(rows.into_iter().map(|(host, name, turn)| ((host, name), turn)));
                snapshot.builtins.len()
            }
            Lookup::Purges => {
                let notices: Vec<String> = sqlx::query_scalar("SELECT notice FROM purges").fetch_all(db).await?;
                snapshot.purges =
                    notices.iter().map(|notice| serde_json::from_str(notice)).collect::<Result<_, _>>()?;
                notices.len()
            }
            other => {
                let found = connections::matching(db, other).await?;
                self.add_connections(found);
                0
            }
        };
        self.has_news |= found > 0;
        Ok(())
    }

    async fn load_servers(&mut self) -> Result<()> {
        let rows = sqlx::query_as("SELECT name, command, catalog, catalog_at, catalog_version FROM servers");
        let entry = |(name, command, catalog, catalog_at, catalog_version)| {
            (name, ServerEntry { command, catalog, catalog_at, catalog_version })
        };
        let servers = rows.fetch_all(&mut *self.db).await?.into_iter().map(entry).collect();
        self.has_news |= self.snapshot.servers != servers;
        self.snapshot.servers = servers;
        Ok(())
    }

    fn add_connections(&mut self, found: Vec<connections::ConnectionRecord>) {
        for connection in found {
            self.snapshot.connections.entry(connection.id.clone()).or_insert_with(|| {
                self.has_news = true;
                connection.into()
            });
        }
    }

    async fn load_marks(&mut self, names: &[&str]) -> Result<()> {
        for row in super::rows::select_in(self.db, "SELECT mark, turn FROM marks WHERE mark", names).await? {
            self.snapshot.marks.insert(row.try_get(0)?, row.try_get(1)?);
            self.has_news = true;
        }
        Ok(())
    }

    async fn load_turns(&mut self, mut keys: Vec<Key>) -> Result<()> {
        keys.retain(|&key| !self.snapshot.has_turn(key));
        keys.sort_unstable();
        keys.dedup();
        for keys in keys.chunks(AT_ONCE) {
            let select = format!("SELECT {}, version FROM turns WHERE key IN ({})", codec::TURN_COLUMNS, listed(keys));
            for row in sqlx::query(AssertSqlSafe(select)).persistent(false).fetch_all(&mut *self.db).await? {
                let turn = codec::turn_from(&row)?;
                self.versions.insert(turn.key, row.try_get(4)?);
                self.snapshot.add_turn(turn.into());
                self.has_news = true;
            }
        }
        Ok(())
    }

    /// Returns the keys of the turns that the scans come to.
    async fn scan_all(&mut self, scans: Vec<Scan>) -> Result<Vec<Key>> {
        let mut groups: BTreeMap<(i64, bool), Vec<Scan>> = BTreeMap::new();
        scans.into_iter().for_each(|scan| groups.entry((scan.tag, scan.is_backward())).or_default().push(scan));
        let mut tags: Vec<i64> = groups.keys().map(|(tag, _)| *tag).collect();
        tags.dedup();
        let mut keys = Vec::new();
        for tags in tags.chunks(AT_ONCE).filter(|tags| tags.len() > 4) {
            keys.extend(self.read_small_tags(tags).await?);
        }
        for scans in groups.into_values() {
            keys.extend(self.scan_along(scans).await?);
        }
        Ok(keys)
    }

    /// Most tags, such as a turn's id or a short conversation, have few turns or none.
    async fn read_small_tags(&mut self, tags: &[i64]) -> Result<Vec<Key>> {
        let wanted: Vec<String> = tags.iter().map(|tag| format!("({tag})")).collect();
        let sizes = format!(
            "SELECT column1 AS tag, (SELECT COUNT(*) FROM (SELECT 1 FROM tags WHERE tag = column1 LIMIT {}) AS head) AS size
             FROM (VALUES {}) AS wanted",
            SMALL_TAG + 1,
            wanted.join(", ")
        );
        let sizes = numbers("tag || ' ' || size", &sizes).persistent(false).fetch_one(&mut *self.db).await?;
        let mut used = Vec::new();
        for (tag, size) in pairs_of(parse_numbers(sizes)?).into_iter().filter(|(_, size)| *size <= SMALL_TAG as i64) {
            self.snapshot.cover(tag, Scan::FIRST, Scan::LAST);
            used.extend((size > 0).then_some(tag));
        }
        let select = format!("SELECT turn FROM tags WHERE tag IN ({})", listed(&used));
        parse_numbers(numbers("turn", &select).persistent(false).fetch_one(&mut *self.db).await?)
    }

    /// Serves scans that go the same way along one tag. One page often serves many of them.
    async fn scan_along(&mut self, mut scans: Vec<Scan>) -> Result<Vec<Key>> {
        let is_backward = scans[0].is_backward();
        // Positions compare in the order in which the scans come to them.
        let rank = |(at, key): Position| if is_backward { (!at, !key) } else { (at, key) };
        scans.sort_by_key(|scan| rank(scan.from));
        for place in (1..scans.len()).rev() {
            let (next, scan) = (scans[place], &mut scans[place - 1]);
            if rank(scan.to) >= rank(next.from) && rank(scan.to) < rank(next.to) {
                scan.to = next.to;
            }
        }
        let (mut keys, mut page, mut spare) = (Vec::new(), Vec::<Position>::new(), SPARE_TURNS);
        for scan in scans {
            let reach = self.snapshot.reach(&scan);
            let ahead = page.len() - page.partition_point(|&position| rank(position) < rank(scan.from));
            if reach.is_some_and(|reach| rank(reach) >= rank(scan.to) || ahead > scan.limit) {
                continue;
            }
            spare = if reach.is_some() && !page.is_empty() { (4 * spare).min(LARGEST_PAGE) } else { SPARE_TURNS };
            let (from, size) = (reach.unwrap_or(scan.from), scan.limit.min(LARGEST_PAGE) + spare);
            page = self.page(Scan { from, limit: size, ..scan }).await?;
            page.sort_unstable_by_key(|&position| rank(position));
            // A full page may have ended too early, which only running the work again can show.
            self.has_news |= page.len() == size;
            self.snapshot.cover(scan.tag, from, page.get(size - 1).copied().unwrap_or(scan.to));
            keys.extend(page.iter().map(|(_, key)| key));
        }
        Ok(keys)
    }

    /// The positions come in no order.
    async fn page(&mut self, scan: Scan) -> Result<Vec<Position>> {
        let order = if scan.is_backward() { "at DESC, turn DESC" } else { "at, turn" };
        let (low, high) = (scan.from.min(scan.to), scan.from.max(scan.to));
        let page = numbers(
            "at || ' ' || turn",
            &format!(
                "SELECT at, turn FROM tags WHERE tag = $1 AND (at, turn) >= ($2, $3) AND (at, turn) <= ($4, $5) ORDER BY {order} LIMIT $6"
            ),
        );
        let page = page.bind(scan.tag).bind(low.0).bind(low.1).bind(high.0).bind(high.1).bind(scan.limit as i64);
        Ok(pairs_of(parse_numbers(page.fetch_one(&mut *self.db).await?)?))
    }
}
