//! Turns for readers: in groups for figures, and singly for the readers that list or quote them.

use std::collections::{BTreeSet, HashMap};
use std::sync::Arc;

use anyhow::Result;
use sqlx::AssertSqlSafe;

use super::rows::listed;
use super::{Filter, Store, codec};
use crate::routing::judge::conversation::Thread;
use crate::routing::judge::threads::Threads;
use crate::routing::model::records::{Draft, Key, TurnRecord};
use crate::routing::stats::counted::{CountedPair, Member};

pub(super) const AT_ONCE: usize = 1000;

impl Store {
    /// Streams groups of turns from the rollups, each once for every shadow that has replayed it.
    pub async fn each_group(&self, filter: &Filter, mut each: impl FnMut(CountedPair, &[Member])) -> Result<()> {
        self.each_rollup(filter.since, |rollup| rollup.each_group(filter, &mut each)).await
    }

    /// Numbers that differ after any change to the turns, to the servers' catalogues or to the dismissals.
    pub async fn change_marks(&self) -> Result<Vec<i64>> {
        let marks = "SELECT 1, COUNT(*), CAST(COALESCE(SUM(version + changed_at), 0) AS BIGINT) FROM blocks
            UNION ALL SELECT 2, COUNT(*), CAST(COALESCE(SUM(catalog_at), 0) AS BIGINT) FROM servers
            UNION ALL SELECT 3, COUNT(*), CAST(COALESCE(SUM(turns + last_turn), 0) AS BIGINT) FROM dismissals ORDER BY 1";
        let rows: Vec<(i32, i64, i64)> = sqlx::query_as(marks).fetch_all(&self.pool).await?;
        Ok(rows.into_iter().flat_map(|(_, count, sum)| [count, sum]).collect())
    }

    /// Streams pairs, oldest first, each once for every shadow that has replayed it.
    pub async fn each_pair(
        &self,
        filter: &Filter,
        each: impl FnMut(&TurnRecord, CountedPair) -> Result<()>,
    ) -> Result<()> {
        let mut turns = BTreeSet::new();
        self.each_group(filter, |_, members| turns.extend(members.iter().map(|turn| (turn.at, turn.key)))).await?;
        self.each_pair_of(&turns.into_iter().map(|(_, key)| key).collect::<Vec<_>>(), filter, each).await
    }

    /// Streams the pairs of some turns, in the order in which their keys are given.
    pub async fn each_pair_of(
        &self,
        keys: &[Key],
        filter: &Filter,
        mut each: impl FnMut(&TurnRecord, CountedPair) -> Result<()>,
    ) -> Result<()> {
        self.each_turn_of(keys, |turn| turn.counted(filter).into_iter().try_for_each(|pair| each(turn, pair))).await
    }

    /// Streams some turns, in the order in which their keys are given.
    pub async fn each_turn_of(&self, keys: &[Key], mut each: impl FnMut(&TurnRecord) -> Result<()>) -> Result<()> {
        for keys in keys.chunks(AT_ONCE) {
            let turns = self.turns(keys).await?;
            keys.iter().filter_map(|key| turns.get(key)).try_for_each(&mut each)?;
        }
        Ok(())
    }

    pub(super) async fn turns(&self, keys: &[Key]) -> Result<HashMap<Key, TurnRecord>> {
        let rows = codec::select_keys(keys).fetch_all(&self.pool).await?;
        rows.iter().map(|row| codec::turn_from(row).map(|turn| (turn.key, turn))).collect()
    }

    /// The words of those of some turns that have any.
    pub async fn texts(&self, keys: &[Key]) -> Result<HashMap<Key, String>> {
        let mut texts = HashMap::new();
        for keys in keys.chunks(AT_ONCE) {
            let select = format!("SELECT key, text FROM turns WHERE key IN ({}) AND text IS NOT NULL", listed(keys));
            texts.extend(
                sqlx::query_as::<_, (Key, String)>(AssertSqlSafe(select))
                    .persistent(false)
                    .fetch_all(&self.pool)
                    .await?,
            );
        }
        Ok(texts)
    }

    /// For turns on the wire, the keys of the turns that they count as: their hosts' reports, or else themselves.
    pub async fn counted_as(&self, keys: &[Key]) -> Result<Vec<Key>> {
        let mut counted = Vec::new();
        for keys in keys.chunks(AT_ONCE) {
            counted.extend(self.turns(keys).await?.values().map(|turn| turn.merged_into.unwrap_or(turn.key)));
        }
        Ok(counted)
    }

    /// Each of some turns among its neighbours.
    pub async fn threads(&self, keys: &[Key]) -> Result<HashMap<Key, (Arc<TurnRecord>, Thread)>> {
        let keys = keys.to_vec();
        let work = move |draft: &mut Draft| {
            let turns = draft.turns(&keys);
            let mut threads = Threads::load(draft, &turns);
            turns.iter().map(|turn| (turn.key, (turn.clone(), threads.thread(draft, turn)))).collect()
        };
        self.read(work).await
    }
}
