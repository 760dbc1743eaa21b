//! Turns in blocks of consecutive keys, each with its rollup.
//!
//! A change to a turn deletes its block's rollup in the same transaction, so a rollup is never out of date. It is made
//! again once the block has come to rest. Until then readers make their own, from the block's turns.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::{AnyConnection, AssertSqlSafe};

use super::backend::Role;
use super::change::Change;
use super::derived::Edit;
use super::rows::{listed, row};
use super::{Store, codec};
use crate::routing::model::records::{Key, TurnRecord};
use crate::routing::stats::rollup::Rollup;
use crate::routing::{Millis, SECOND};
use crate::system;

/// A change to this size needs a migration.
pub(super) const BLOCK: Key = 1024;
const BLOCKS_PER_CHANGE: usize = 16;
/// A monitor leaves a block alone for this long after a change, since more are likely to follow.
pub const REST: Millis = SECOND;

/// What can be known of a block without reading it.
#[derive(Clone, Copy)]
struct Summary {
    first_at: Millis,
    last_at: Millis,
    kept_from: Millis,
    /// It is 1 if any turn has spent text, and otherwise 0.
    has_spent_text: i64,
}

fn summaries<'a>(turns: impl IntoIterator<Item = &'a TurnRecord>) -> BTreeMap<i64, Summary> {
    let mut blocks = BTreeMap::new();
    for turn in turns {
        let empty = Summary { first_at: Millis::MAX, last_at: Millis::MIN, kept_from: Millis::MAX, has_spent_text: 0 };
        let block = blocks.entry(turn.key / BLOCK).or_insert(empty);
        block.first_at = block.first_at.min(turn.at);
        block.last_at = turn.calls.iter().map(|call| call.at).fold(block.last_at.max(turn.at), Millis::max);
        block.last_at = turn.reported.iter().map(|reported| reported.last_at).fold(block.last_at, Millis::max);
        block.kept_from = block.kept_from.min(turn.kept_from());
        block.has_spent_text |= i64::from(turn.has_spent_text());
    }
    blocks
}

impl Change {
    pub(super) async fn mark_stale(&mut self, edits: &[Edit<'_>]) -> Result<()> {
        let blocks = summaries(edits.iter().filter_map(|&(before, after)| after.or(before)));
        if blocks.is_empty() {
            return Ok(());
        }
        let widened = [("first_at", "<"), ("last_at", ">"), ("kept_from", "<"), ("has_spent_text", ">")].map(|(name, sign)| {
            format!("{name} = CASE WHEN excluded.{name} {sign} blocks.{name} THEN excluded.{name} ELSE blocks.{name} END")
        });
        let upsert = format!(
            "INSERT INTO blocks VALUES {{rows}} ON CONFLICT (number) DO UPDATE
             SET version = blocks.version + 1, changed_at = excluded.changed_at, is_stale = 1, {}",
            widened.join(", ")
        );
        let now = system::now();
        let rows = blocks.iter().map(|(&number, block)| {
            row![number, 1_i64, now, 1_i64, block.first_at, block.last_at, block.kept_from, block.has_spent_text]
        });
        self.write(&upsert, rows.collect()).await?;
        self.run(format!("DELETE FROM rollups WHERE block IN ({})", listed(&blocks.into_keys().collect::<Vec<_>>())))
            .await
    }
}

/// The turns that have keys in a range, in order.
pub(super) async fn turns_between(db: &mut AnyConnection, from: Key, until: Key) -> Result<Vec<TurnRecord>> {
    let rows = codec::select("key >= $1 AND key < $2 ORDER BY key").bind(from).bind(until).fetch_all(db).await?;
    rows.iter().map(codec::turn_from).collect()
}

impl Store {
    /// The blocks that meet a condition on one value, in order.
    pub(super) async fn blocks(&self, condition: &str, value: i64) -> Result<Vec<i64>> {
        let select = format!("SELECT number FROM blocks WHERE {condition} ORDER BY number");
        Ok(sqlx::query_scalar(AssertSqlSafe(select)).bind(value).fetch_all(&self.pool).await?)
    }

    pub(super) async fn turns_in(&self, block: i64) -> Result<Vec<TurnRecord>> {
        turns_between(&mut *self.pool.acquire().await?, block * BLOCK, (block + 1) * BLOCK).await
    }

    pub(super) async fn rollup(&self, block: i64) -> Result<Rollup> {
        let stored = sqlx::query_scalar("SELECT body FROM rollups WHERE block = $1").bind(block);
        // A rollup that cannot be read is no loss, since the turns hold all that it did.
        match stored.fetch_optional(&self.pool).await?.and_then(|body: Vec<u8>| codec::unpack(&body).ok()) {
            Some(rollup) => Ok(rollup),
            None => Ok(Rollup::of(&self.turns_in(block).await?)),
        }
    }

    /// Streams the rollups that hold anything from a time on, the latest block first.
    pub async fn each_rollup(&self, since: Millis, mut each: impl FnMut(&Rollup)) -> Result<()> {
        for block in self.blocks("last_at >= $1", since).await?.into_iter().rev() {
            each(&self.rollup(block).await?);
        }
        Ok(())
    }

    /// Streams the rollups that [`Self::each_rollup`] leaves out, as far as a span before `since`.
    pub async fn each_rollup_before(&self, since: Millis, span: Millis, mut each: impl FnMut(&Rollup)) -> Result<()> {
        for block in self.blocks(&format!("last_at >= $1 AND last_at < {since}"), since.saturating_sub(span)).await? {
            each(&self.rollup(block).await?);
        }
        Ok(())
    }

    /// Makes the rollups of the blocks that have not changed for a time. The last block is left, since it is still filling.
    pub async fn roll_up(&self, rest: Millis) -> Result<()> {
        let has_rested =
            format!("is_stale = 1 AND ABS($1 - changed_at) >= {rest} AND number < (SELECT MAX(number) FROM blocks)");
        for blocks in self.blocks(&has_rested, system::now()).await?.chunks(BLOCKS_PER_CHANGE) {
            self.roll_up_blocks(blocks).await?;
        }
        Ok(())
    }

    /// A block that changes meanwhile stays stale.
    pub(super) async fn roll_up_blocks(&self, blocks: &[i64]) -> Result<()> {
        let stale = format!(
            "SELECT number, version FROM blocks WHERE is_stale = 1 AND number IN ({}) ORDER BY number",
            listed(blocks)
        );
        let stale: Vec<(i64, i64)> =
            sqlx::query_as(AssertSqlSafe(stale)).persistent(false).fetch_all(&self.pool).await?;
        if stale.is_empty() {
            return Ok(());
        }
        let mut made = Vec::new();
        for (number, version) in stale {
            let turns = self.turns_in(number).await?;
            made.push((number, version, summaries(&turns).remove(&number), codec::pack(&Rollup::of(&turns))?));
        }
        let mut change = self.change(Role::Upkeep).await?;
        for (number, version, summary, body) in made {
            // A block without a summary has lost all of its turns.
            let Some(block) = summary else {
                change.run(format!("DELETE FROM blocks WHERE number = {number} AND version = {version}")).await?;
                continue;
            };
            let update =
                "UPDATE blocks SET is_stale = 0, first_at = $3, last_at = $4, kept_from = $5, has_spent_text = $6
                          WHERE number = $1 AND version = $2 AND is_stale = 1";
            let values = row![number, version, block.first_at, block.last_at, block.kept_from, block.has_spent_text];
            if sqlx::query_with(update, values).execute(&mut *change.db).await?.rows_affected() > 0 {
                change.write("INSERT INTO rollups VALUES {rows}", vec![row![number, body]]).await?;
            }
        }
        change.commit().await
    }
}
