//! Forgetting by age. Each step looks before it writes, so it costs next to nothing while nothing is due.

use anyhow::Result;

use super::{Change, Store, listed, tallies};
use crate::routing::{DAY, Millis};
use crate::system::{self, before};

pub(super) const TURNS_PER_CHANGE: usize = 500;

/// A turn whose pairs all have their verdicts, or have been skipped for good. Only a turn with no verdict at all
/// waits for a catalogue.
const IS_JUDGED: &str = "merged_into IS NULL AND EXISTS (SELECT 1 FROM pairs WHERE turn = turns.key)
    AND NOT EXISTS (SELECT 1 FROM pairs WHERE turn = turns.key AND (state <> 'done'
        OR (skipped = 'no_catalog' AND catalog IS NULL AND NOT EXISTS (SELECT 1 FROM replays WHERE turn = turns.key))))";

impl Store {
    pub async fn expire(&self) -> Result<()> {
        let old = before(self.settings.retention);
        let expired =
            "kept_from < $1 AND NOT EXISTS (SELECT 1 FROM pairs WHERE turn = turns.key AND state || '' = 'open')";
        while let Some((mut change, keys)) = self.due(expired, old).await? {
            change.delete_turns(&keys).await?;
            change.commit().await?;
        }
        let unrelated = "maybe_unrelated = 1 AND kept_from < $1";
        while let Some((mut change, keys)) = self.due(unrelated, before(self.settings.agree_none_retention)).await? {
            change.drop_unrelated_texts(&keys).await?;
            change.commit().await?;
        }
        // The turn that follows in its conversation may need these words to be judged itself.
        let judged = format!(
            "text IS NOT NULL AND key > $1 AND {IS_JUDGED} AND NOT EXISTS (SELECT 1 FROM pairs WHERE state || '' <> 'done' AND turn = (
                 SELECT key FROM turns AS later WHERE conversation = turns.conversation AND at >= turns.at AND key > turns.key ORDER BY at, key LIMIT 1))"
        );
        while !self.settings.keep_text
            && let Some((mut change, keys)) = self.due(&judged, 0).await?
        {
            change.drop_texts(&keys).await?;
            change.commit().await?;
        }
        self.expire_the_rest(old).await?;
        self.empty_log(50).await.map(drop)
    }

    /// Some turns that meet a condition, and the change in which they still do.
    async fn due(&self, condition: &str, value: i64) -> Result<Option<(Change, Vec<i64>)>> {
        let find = |most: usize| {
            sqlx::query_scalar(sqlx::AssertSqlSafe(format!("SELECT key FROM turns WHERE {condition} LIMIT {most}")))
                .bind(value)
        };
        if find(1).fetch_optional(&self.pool).await?.is_none() {
            return Ok(None);
        }
        let mut change = self.change().await?;
        let keys: Vec<i64> = find(TURNS_PER_CHANGE).fetch_all(&mut *change.db).await?;
        Ok((!keys.is_empty()).then_some((change, keys)))
    }

    /// A writer's row is how a spool file is known to have been taken in, so it stays for a day at least.
    async fn expire_the_rest(&self, old: Millis) -> Result<()> {
        let (now, gone) = (system::now(), old.min(system::now() - DAY));
        let old_answers = format!("FROM answers WHERE at < {old}");
        let old_writers = format!(
            "FROM writers WHERE seen_at < {gone} AND (closed_at IS NOT NULL OR (home <> '' AND home NOT IN (SELECT id FROM homes WHERE seen_at >= {gone})))"
        );
        let unpaired = format!("FROM host_turns WHERE paired = 0 AND ends_at < {}", now - super::hooked::UNPAIRED);
        let any = format!(
            "SELECT 1 WHERE EXISTS (SELECT 1 {old_answers}) OR EXISTS (SELECT 1 {old_writers}) OR EXISTS (SELECT 1 {unpaired})"
        );
        if sqlx::query(sqlx::AssertSqlSafe(any)).persistent(false).fetch_optional(&self.pool).await?.is_none() {
            return Ok(());
        }
        let mut change = self.change().await?;
        let budgets = format!("FROM budgets WHERE day < {}", now / DAY - 1);
        change
            .run(format!(
                "DELETE {old_answers}; DELETE {old_writers}; DELETE {budgets}; DELETE FROM homes WHERE seen_at < {gone}"
            ))
            .await?;
        change.forget_unpaired().await?;
        change.commit().await
    }

    /// It reads every pair, so it is for a monitor's idle moments and for `purge`.
    pub async fn forget_unused_catalogs(&self) -> Result<()> {
        let unused = "SELECT hash FROM catalogs EXCEPT SELECT catalog FROM servers
                      EXCEPT SELECT catalog FROM writers WHERE closed_at IS NULL";
        if sqlx::query(unused).fetch_optional(&self.pool).await?.is_some() {
            let mut change = self.change().await?;
            change
                .run(format!("DELETE FROM catalogs WHERE hash IN ({unused} EXCEPT SELECT DISTINCT catalog FROM pairs)"))
                .await?;
            change.commit().await?;
            self.catalogs.clear();
        }
        Ok(())
    }
}

impl Change {
    /// Each goes with every other account of the same turn. The counters stay.
    pub(super) async fn delete_turns(&mut self, keys: &[i64]) -> Result<()> {
        let family = format!(
            "WITH told AS (SELECT COALESCE(merged_into, key) AS key FROM turns WHERE key IN ({0}))
             SELECT key FROM told UNION SELECT key FROM turns WHERE merged_into IN (SELECT key FROM told)
             UNION SELECT key FROM turns WHERE key IN ({0})",
            listed(keys)
        );
        let family: Vec<i64> =
            sqlx::query_scalar(sqlx::AssertSqlSafe(family)).persistent(false).fetch_all(&mut *self.db).await?;
        if family.is_empty() {
            return Ok(());
        }
        let keys = listed(&family);
        tallies::adjust(-1, &format!("pairs.turn IN ({keys})")).persistent(false).execute(&mut *self.db).await?;
        let parts = ["replays", "readings", "builtins", "leases", "labels", "pairs", "calls", "host_turns"];
        let parts: String = parts.iter().map(|table| format!("DELETE FROM {table} WHERE turn IN ({keys}); ")).collect();
        self.run(format!("{parts}DELETE FROM turns WHERE key IN ({keys}); DELETE FROM tallies WHERE turns = 0")).await
    }

    /// With the quotes of the same words. A pair that had yet to be replayed never will be.
    pub(super) async fn drop_texts(&mut self, keys: &[i64]) -> Result<()> {
        let keys = listed(keys);
        self.run(format!(
            "UPDATE turns SET text = NULL, reply = NULL, text_dropped = 1 WHERE key IN ({keys}) AND text IS NOT NULL;
             UPDATE turns SET text = NULL, text_dropped = 1 WHERE merged_into IN ({keys}) AND text IS NOT NULL;
             UPDATE pairs SET state = 'done', skipped = 'no_text' WHERE turn IN ({keys}) AND state || '' = 'waiting';
             DELETE FROM leases WHERE turn IN ({keys})"
        ))
        .await
    }

    /// Of the turns that every shadow, for every server, has found to be `agree_none`, and nobody has labelled.
    async fn drop_unrelated_texts(&mut self, keys: &[i64]) -> Result<()> {
        let unrelated = format!(
            "UPDATE turns SET maybe_unrelated = 0 WHERE key IN ({}) RETURNING CASE WHEN {IS_JUDGED}
                 AND NOT EXISTS (SELECT 1 FROM pairs WHERE turn = turns.key AND route = 'called')
                 AND NOT EXISTS (SELECT 1 FROM replays WHERE turn = turns.key AND (verdict <> 'agree_none' OR corrected = 1))
                 AND NOT EXISTS (SELECT 1 FROM labels WHERE turn = turns.key) THEN key END",
            listed(keys)
        );
        let unrelated: Vec<Option<i64>> =
            sqlx::query_scalar(sqlx::AssertSqlSafe(unrelated)).persistent(false).fetch_all(&mut *self.db).await?;
        self.drop_texts(&unrelated.into_iter().flatten().collect::<Vec<_>>()).await
    }
}
