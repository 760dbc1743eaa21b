//! Forgetting by age. Each step looks before it writes, so it costs next to nothing while nothing is due.

use std::collections::HashSet;
use std::fs;
use std::time::{Duration, UNIX_EPOCH};

use anyhow::Result;
use sqlx::{AnyConnection, AssertSqlSafe};

use super::backend::Role;
use super::rows::row;
use super::{Store, rescue};
use crate::config::{StoreSettings, excluded_turns};
use crate::routing::model::records::connection::OPEN;
use crate::routing::model::records::tags::Tag;
use crate::routing::model::records::{Draft, Key, TurnRecord};
use crate::routing::privacy::forgetting::{self, UNPAIRED};
use crate::routing::privacy::purging;
use crate::routing::privacy::retention::{LONGEST_REPRIEVE, Periods, Policy, Retention};
use crate::routing::{DAY, Millis};
use crate::{spool, system};

/// It is absent until a monitor has run.
async fn noted(db: &mut AnyConnection) -> Result<Option<Retention>> {
    let body = sqlx::query_scalar("SELECT body FROM notes WHERE name = 'retention'").fetch_optional(db).await?;
    Ok(body.map(|body: String| serde_json::from_str(&body)).transpose()?)
}

impl Store {
    /// For the home's monitor alone. It returns whether any words went, whose traces are then left to [`Store::wipe`].
    pub async fn expire(&self, speaks_for_home: bool) -> Result<bool> {
        let now = self.clock().await?;
        let (retention, is_news) = self.note_monitor(now, speaks_for_home).await?;
        let (time, periods) = (retention.time(now).min(system::now()), retention.periods());
        // These cost more, so they are done only as often as the note changes, every few minutes.
        if is_news {
            excluded_turns::tidy(&self.home, system::now());
            self.expire_files(time.saturating_sub(periods.turns));
            if retention.doubted.is_none() && self.origin().await?.1 <= now {
                self.bring_back_from_future(now).await?;
            }
        }
        self.expire_at(time, &periods).await
    }

    /// What was set aside as damaged holds words too, and none that is newer than the file.
    fn expire_files(&self, old: Millis) {
        let old = UNIX_EPOCH + Duration::from_millis(old.max(0).unsigned_abs());
        for file in rescue::files_aside(&self.home).into_iter().chain(spool::broken(&self.home.spool())) {
            if file.metadata().and_then(|file| file.modified()).is_ok_and(|time| time < old)
                && let Err(error) = fs::remove_file(&file)
            {
                tracing::warn!("{} is past its retention, and cannot be deleted: {error}", file.display());
            }
        }
    }

    /// Turns that came in while the clock was years ahead would otherwise stay for good.
    async fn bring_back_from_future(&self, now: Millis) -> Result<()> {
        let is_due = |turn: &TurnRecord| turn.kept_from() > now + LONGEST_REPRIEVE;
        let date = move |draft: &mut Draft, keys: &[Key]| {
            for &key in keys {
                draft.turn_mut(key).into_iter().for_each(|turn| turn.kept_from = Some(now));
            }
        };
        self.forget_in(self.blocks("last_at > $1", now + LONGEST_REPRIEVE).await?, is_due, date).await.map(drop)
    }

    pub(super) async fn retention(&self) -> Result<Option<Retention>> {
        noted(&mut *self.pool.acquire().await?).await
    }

    /// Whether words are kept for longer than some monitor asks, because another does.
    pub async fn is_retention_disputed(&self) -> Result<bool> {
        Ok(self.retention().await?.is_some_and(|retention| retention.is_disputed()))
    }

    /// It also returns whether the note has changed.
    async fn note_monitor(&self, now: Millis, speaks_for_home: bool) -> Result<(Retention, bool)> {
        let StoreSettings { retention: turns, agree_none_retention: unrelated, keep_text, .. } = self.settings;
        let periods = Periods { turns, unrelated, keeps_text: keep_text };
        let own =
            Policy { home: self.home_id().into(), variables: StoreSettings::retention_variables(), periods, at: 0 };
        let known = self.retention().await?;
        let mut retention = match &known {
            Some(known) => known.clone(),
            None => Retention { believed: now.min(self.earliest().await?), ..Retention::default() },
        };
        retention.note(now, system::uptime(), &own, speaks_for_home);
        if known.as_ref() == Some(&retention) {
            return Ok((retention, false));
        }
        let mut change = self.change(Role::Alone).await?;
        // Another monitor may have come in between.
        if let Some(latest) = noted(&mut change.db).await? {
            retention = latest;
            retention.note(now, system::uptime(), &own, speaks_for_home);
        }
        let save = "INSERT INTO notes VALUES {rows} ON CONFLICT (name) DO UPDATE SET body = excluded.body";
        change.write(save, vec![row!["retention", serde_json::to_string(&retention)?]]).await?;
        change.commit().await.map(|()| (retention, true))
    }

    /// The time of the oldest turn or event, which is all that a store's first monitor can check its clock against.
    async fn earliest(&self) -> Result<Millis> {
        let spooled =
            spool::waiting(&self.home.spool()).iter().filter_map(|file| spool::time_of(file)).find(|&at| at > 0);
        let stored: Option<i64> = sqlx::query_scalar("SELECT MIN(kept_from) FROM blocks").fetch_one(&self.pool).await?;
        Ok(spooled.into_iter().chain(stored).min().unwrap_or(Millis::MAX))
    }

    pub(super) async fn expire_at(&self, now: Millis, periods: &Periods) -> Result<bool> {
        let [old, unrelated, unpaired] =
            [periods.turns, periods.unrelated, UNPAIRED].map(|span| now.saturating_sub(span).max(0));
        let is_due = |turn: &TurnRecord| forgetting::is_expired(turn, old);
        let expire = move |draft: &mut Draft, keys: &[Key]| forgetting::expire(draft, keys, old);
        let mut has_forgotten = self.forget_in(self.blocks("kept_from < $1", old).await?, is_due, expire).await?;
        has_forgotten |= self.work_off(Tag::Unrelated, unrelated, forgetting::drop_unrelated_texts).await?;
        if !periods.keeps_text {
            let blocks = self.blocks("has_spent_text = $1", 1).await?;
            has_forgotten |= self.forget_in(blocks, TurnRecord::has_spent_text, forgetting::drop_spent_texts).await?;
        }
        has_forgotten |= self.work_off(Tag::Unpaired, unpaired, forgetting::forget_unpaired).await?;
        self.expire_the_rest(now, old).await?;
        self.empty_log(50).await?;
        Ok(has_forgotten)
    }

    /// Each block is then summed up afresh, so that it is not read again until more in it is due.
    async fn forget_in(
        &self,
        blocks: Vec<i64>,
        is_due: impl Fn(&TurnRecord) -> bool,
        forget: impl Fn(&mut Draft, &[Key]) + Copy + Send + Sync + 'static,
    ) -> Result<bool> {
        let mut has_forgotten = false;
        for block in blocks {
            let keys = Vec::from_iter(self.turns_in(block).await?.into_iter().filter(&is_due).map(|turn| turn.key));
            self.amend_turns(&keys, forget).await?;
            self.roll_up_blocks(&[block]).await?;
            has_forgotten |= !keys.is_empty();
        }
        Ok(has_forgotten)
    }

    /// A connection's row and a hook's mark are how a spool file is known to have been taken in, so they stay for a day at least.
    async fn expire_the_rest(&self, now: Millis, old: Millis) -> Result<()> {
        let gone = old.min(now - DAY);
        let due = [
            format!("FROM answers WHERE at < {old}"),
            format!("FROM purges WHERE at < {}", now - purging::NOTICE_LIFE),
            format!("FROM marks WHERE at < {}", now - DAY),
            format!(
                "FROM writers WHERE seen_at < {gone} AND (open_until < {OPEN} OR (home <> '' AND home NOT IN (SELECT id FROM homes WHERE seen_at >= {gone})))"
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
        let unlisted = "SELECT hash FROM catalogs EXCEPT SELECT catalog FROM servers EXCEPT SELECT showing FROM writers WHERE showing IS NOT NULL";
        let mut unused: HashSet<String> =
            sqlx::query_scalar(unlisted).fetch_all(&self.pool).await?.into_iter().collect();
        let mut blocks = self.blocks("last_at >= $1", Millis::MIN).await?;
        while !unused.is_empty()
            && let Some(block) = blocks.pop()
        {
            self.rollup(block).await?.catalogs().for_each(|hash| _ = unused.remove(hash));
        }
        self.forget_unused_examples(&unused).await?;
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
