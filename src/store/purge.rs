//! Forgetting on request, so that neither the store's files nor the spool's hold what was forgotten.

use std::collections::BTreeMap;
use std::sync::Arc;

use anyhow::{Context, Error, Result};
use sqlx::AssertSqlSafe;

use super::Store;
use super::backend::{self, Role};
use super::change::Change;
use super::fault::Fault;
pub use super::rescue::kept_aside;
use super::rows::row;
use crate::config::{blackouts, excluded_turns, pause};
use crate::routing::Millis;
use crate::routing::assemble::reported::ABANDONED;
use crate::routing::model::hook::ArgumentKey;
use crate::routing::model::records::Key;
use crate::routing::model::records::connection::OPEN;
use crate::routing::privacy::blackout::Blackout;
pub use crate::routing::privacy::purging::PurgeScope;
use crate::routing::privacy::purging::{self, Notice};
use crate::{spool, system};

/// Few enough that the change fits into the room that a full disk has in reserve.
const TURNS_WITHOUT_ROOM: usize = 20;
const ROWS_WITHOUT_ROOM: i64 = 50;
const TURNS_AT_ONCE: usize = 1000;
/// Of the purged turns, only this many of the latest are taken to be under way, since each costs the edges a look.
const MOST_UNDER_WAY: usize = 100;

impl Store {
    /// The turns in the scope, the spool's among them. Each has a key for every record of it.
    pub async fn to_purge(&self, scope: &PurgeScope) -> Result<Vec<Vec<Key>>> {
        self.catch_up(false).await?;
        let (matches, mut keys) = (scope.matcher(), BTreeMap::new());
        for block in self.blocks("first_at < $1", scope.before.unwrap_or(Millis::MAX)).await? {
            let turns = self.turns_in(block).await?;
            for turn in turns.iter().filter(|turn| matches(turn)) {
                keys.entry(turn.merged_into.unwrap_or(turn.key)).or_insert_with(Vec::new).push(turn.key);
            }
        }
        Ok(keys.into_values().collect())
    }

    /// Returns how many turns went.
    pub async fn purge(&self, scope: &PurgeScope) -> Result<usize> {
        if self.is_shared() {
            let notice = serde_json::to_string(&Notice::of(scope, system::now(), system::unique_id()))?;
            let mut change = self.change(Role::Alone).await?;
            if *scope == PurgeScope::default() {
                change.run("DELETE FROM purges".into()).await?;
            }
            change.write("INSERT INTO purges VALUES {rows}", vec![row![system::now(), notice]]).await?;
            change.commit().await?;
        }
        // The waiting turns that are whole are counted among the deleted, and the others never become turns.
        self.catch_up(false).await?;
        if self.is_shared() || backend::has_room(&self.home) {
            self.take_traces(Millis::MAX).await?;
        }
        self.purge_spans(scope).await?;
        let turns = self.to_purge(scope).await?;
        let keys = turns.concat();
        self.silence(scope, &keys).await?;
        let blackouts = self.blackouts_of(scope, &keys, self.key()?).await?;
        if self.is_shared() {
            let shared = serde_json::to_string(&self.blackouts_of(scope, &keys, &self.team_key().await?).await?)?;
            let add = sqlx::query("INSERT INTO notes VALUES ($1, $2)");
            add.bind(format!("blackouts {}", system::unique_id())).bind(shared).execute(&self.pool).await?;
        }
        let (mut rest, mut most) = (keys.as_slice(), TURNS_AT_ONCE);
        while let Some(keys) = rest.chunks(most).next() {
            let (these, scope) = (keys.to_vec(), scope.clone());
            match self.amend(Role::Alone, move |draft| purging::purge(draft, &these, &scope)).await {
                Err(error) if most > TURNS_WITHOUT_ROOM && Fault::of(&error) == Some(Fault::DiskFull) => {
                    most = TURNS_WITHOUT_ROOM
                }
                purged => rest = purged.map(|()| &rest[keys.len()..])?,
            }
            if most == TURNS_WITHOUT_ROOM {
                self.empty_log(1000).await?;
            }
        }
        // A block's summary still tells when its deleted turns were.
        for blocks in self.blocks("is_stale = $1", 1).await?.chunks(1) {
            self.empty_log(1000).await?;
            self.roll_up_blocks(blocks).await?;
        }
        // An answer's name is a hash of its text, and would confirm a guess.
        self.delete_piecemeal("answers", "question", "1 = 1").await?;
        self.delete_piecemeal(
            "marks",
            "mark",
            "turn IS NOT NULL AND NOT EXISTS (SELECT 1 FROM turns WHERE key = marks.turn)",
        )
        .await?;
        if scope.is_whole() {
            let traffic = self.activity().await?.traffic.into_iter().filter(|(_, traffic)| traffic.turns > 0);
            let in_use: Vec<String> = traffic.map(|((_, server), _)| server).collect();
            let mut change = self.change(Role::Alone).await?;
            change.forget_servers(scope.server.as_deref(), &in_use).await?;
            change.commit().await?;
        }
        self.forget_unused_catalogs().await?;
        spool::delete_unreadable(&self.home.spool())?;
        if *scope == PurgeScope::default() {
            self.delete_piecemeal("examples", "wording", "1 = 1").await?;
            super::rescue::files_aside(&self.home).into_iter().try_for_each(std::fs::remove_file)?;
        }
        let compacted = self.compact().await;
        blackouts::add(&self.home, blackouts).with_context(|| {
            format!("the turns are deleted, but `import` could bring them back: {}", self.home.blackouts().display())
        })?;
        compacted.map(|()| turns.len())
    }

    /// Keeps the further calls of the turns that are under way from bringing their words back.
    async fn silence(&self, scope: &PurgeScope, keys: &[Key]) -> Result<()> {
        let turns = self.turns(&keys[keys.len().saturating_sub(TURNS_AT_ONCE)..]).await?;
        let under_way = keys.iter().rev().filter_map(|key| turns.get(key)).filter(|turn| {
            let last_at = turn.reported.as_ref().map_or(turn.identity.last_at, |reported| reported.last_at);
            let is_live = !turn.identity.source.traits().is_whole;
            is_live && turn.home == self.home_id() && last_at > system::before(ABANDONED) && scope.takes_words_of(turn)
        });
        let note = |turn| excluded_turns::note_purged(&self.home, turn, scope.text.as_deref());
        if let Err(error) = under_way.take(MOST_UNDER_WAY).try_for_each(note) {
            system::notice(format!("a turn that is under way may quote its words again: {error}"));
        }
        Ok(())
    }

    /// Deletes a table's rows in changes that fit into the room that a full disk has in reserve.
    pub(super) async fn delete_piecemeal(&self, table: &str, key: &str, condition: &str) -> Result<()> {
        let some = format!("SELECT {key} FROM {table} WHERE {condition} LIMIT $1");
        let delete: Arc<str> = format!("DELETE FROM {table} WHERE {key} IN ({some})").into();
        let mut most = i64::MAX;
        loop {
            self.empty_log(1000).await?;
            match sqlx::query(AssertSqlSafe(delete.clone())).bind(most).execute(&self.pool).await.map_err(Error::from) {
                Err(error) if most > ROWS_WITHOUT_ROOM && Fault::of(&error) == Some(Fault::DiskFull) => {
                    most = ROWS_WITHOUT_ROOM
                }
                Ok(deleted) if deleted.rows_affected() == most.unsigned_abs() => {}
                deleted => return deleted.map(drop),
            }
        }
    }

    /// What `import` and late posts leave out: this home's pauses and purges, and a team's purges. Each comes with the key of its hashes.
    pub async fn blackouts(&self) -> Result<Vec<(ArgumentKey, Vec<Blackout>)>> {
        let mut own = blackouts::load(&self.home)?;
        own.extend(pause::last(&self.home));
        let mut shared = Vec::new();
        let purges = sqlx::query_scalar::<_, String>("SELECT body FROM notes WHERE name LIKE 'blackouts %'");
        for purge in purges.fetch_all(&self.pool).await? {
            shared.extend(serde_json::from_str::<Vec<Blackout>>(&purge)?);
        }
        Ok(vec![(self.key()?.clone(), own), (self.team_key().await?, shared)])
    }

    pub(super) async fn team_key(&self) -> Result<ArgumentKey> {
        Ok(ArgumentKey(self.origin().await?.0))
    }

    async fn blackouts_of(&self, scope: &PurgeScope, keys: &[Key], secret: &ArgumentKey) -> Result<Vec<Blackout>> {
        let mut blackouts = Vec::from_iter(Blackout::of_scope(scope, secret, system::now()));
        if !blackouts.is_empty() && scope.session.is_none() {
            return Ok(blackouts);
        }
        for keys in keys.chunks(TURNS_AT_ONCE) {
            blackouts.extend(self.turns(keys).await?.values().filter_map(|turn| Blackout::of_turn(turn, secret)));
        }
        Ok(blackouts)
    }
}

impl Change {
    /// Forgets one server, or all. One that is still connected keeps its catalogue, which its edge would not send again,
    /// and so does one that has had a turn meanwhile.
    async fn forget_servers(&mut self, server: Option<&str>, in_use: &[String]) -> Result<()> {
        for sql in [
            &format!("DELETE FROM writers WHERE ($1 IS NULL OR server = $1) AND open_until < {OPEN}"),
            "DELETE FROM dismissals WHERE $1 IS NULL OR server = $1",
            "DELETE FROM aliases WHERE $1 IS NULL OR server = $1",
        ] {
            sqlx::query(AssertSqlSafe(sql)).bind(server).execute(&mut *self.db).await?;
        }
        let unconnected =
            "SELECT name FROM servers WHERE ($1 IS NULL OR name = $1) AND name NOT IN (SELECT server FROM writers)";
        let names: Vec<String> = sqlx::query_scalar(unconnected).bind(server).fetch_all(&mut *self.db).await?;
        let unused = names.iter().filter(|name| !in_use.contains(name)).map(|name| row![name]).collect();
        self.write("DELETE FROM servers WHERE name IN (VALUES {rows})", unused).await
    }
}
