//! Forgetting by age. Each step looks before it writes, so it costs next to nothing while nothing is due.

use std::collections::HashSet;

use anyhow::Result;
use sqlx::AssertSqlSafe;

use super::backend::Role;
use super::rows::row;
use super::{Filter, Store};
use crate::routing::forgetting::{self, UNPAIRED};
use crate::routing::records::tags::Tag;
use crate::routing::records::{Draft, Key, TurnRecord};
use crate::routing::{DAY, Millis, purging};
use crate::system::{self, before};

impl Store {
    pub async fn expire(&self) -> Result<()> {
        let old = before(self.settings.retention);
        for block in self.blocks("kept_from < $1", old).await? {
            let is_due = |turn: &TurnRecord| forgetting::is_expired(turn, old);
            self.forget_in(block, is_due, |draft, keys| forgetting::expire(draft, keys, old)).await?;
        }
        let unrelated = before(self.settings.agree_none_retention);
        self.work_off(Tag::Unrelated, unrelated, |draft| forgetting::drop_unrelated_texts(draft, unrelated)).await?;
        if !self.settings.keep_text {
            for block in self.blocks("has_spent_text = $1", 1).await? {
                self.forget_in(block, TurnRecord::has_spent_text, forgetting::drop_spent_texts).await?;
            }
        }
        self.work_off(Tag::Unpaired, system::now() - UNPAIRED, forgetting::forget_unpaired).await?;
        self.expire_the_rest(old).await?;
        self.empty_log(50).await.map(drop)
    }

    /// The block is then summed up afresh, so that it is not read again until more in it is due.
    async fn forget_in(
        &self,
        block: i64,
        is_due: impl Fn(&TurnRecord) -> bool,
        forget: impl Fn(&mut Draft, &[Key]),
    ) -> Result<()> {
        let keys: Vec<Key> =
            self.turns_in(block).await?.iter().filter(|turn| is_due(turn)).map(|turn| turn.key).collect();
        if !keys.is_empty() {
            self.amend(Role::Upkeep, |draft| forget(draft, &keys)).await?;
        }
        self.roll_up_blocks(&[block]).await
    }

    /// A connection's row and a hook's mark are how a spool file is known to have been taken in, so they stay for a day at least.
    async fn expire_the_rest(&self, old: Millis) -> Result<()> {
        let (now, gone) = (system::now(), old.min(system::now() - DAY));
        let due = [
            format!("FROM answers WHERE at < {old}"),
            format!("FROM purges WHERE at < {}", system::now() - purging::NOTICE_LIFE),
            format!("FROM marks WHERE at < {}", now - DAY),
            format!(
                "FROM writers WHERE seen_at < {gone} AND (closed_at IS NOT NULL OR (home <> '' AND home NOT IN (SELECT id FROM homes WHERE seen_at >= {gone})))"
            ),
        ];
        let any =
            format!("SELECT 1 WHERE {}", due.each_ref().map(|rows| format!("EXISTS (SELECT 1 {rows})")).join(" OR "));
        if sqlx::query(AssertSqlSafe(any)).persistent(false).fetch_optional(&self.pool).await?.is_none() {
            return Ok(());
        }
        let others =
            [format!("FROM budgets WHERE day < {}", now / DAY - 1), format!("FROM homes WHERE seen_at < {gone}")];
        let mut change = self.change(Role::Upkeep).await?;
        change.run(due.iter().chain(&others).map(|rows| format!("DELETE {rows};")).collect()).await?;
        change.commit().await
    }

    /// It may read every rollup, so it is for a monitor's idle moments and for `purge`.
    pub async fn forget_unused_catalogs(&self) -> Result<()> {
        let unlisted = "SELECT hash FROM catalogs EXCEPT SELECT catalog FROM servers EXCEPT SELECT catalog FROM writers WHERE closed_at IS NULL";
        let mut unused: HashSet<String> =
            sqlx::query_scalar(unlisted).fetch_all(&self.pool).await?.into_iter().collect();
        let (mut rollups, all) = (self.rollups(Millis::MIN).await?, Filter { since: Millis::MIN, ..Filter::default() });
        while !unused.is_empty()
            && let Some(rollup) = rollups.next().await?
        {
            rollup.catalogs(&all).for_each(|hash| _ = unused.remove(hash));
        }
        if !unused.is_empty() {
            let mut change = self.change(Role::Alone).await?;
            let delete = format!("DELETE FROM catalogs WHERE hash IN (VALUES {{rows}}) AND hash IN ({unlisted})");
            change.write(&delete, unused.iter().map(|hash| row![hash]).collect()).await?;
            change.commit().await?;
            self.catalogs.clear();
        }
        Ok(())
    }
}
