//! Replays summed by the hour, so that a scrape takes no longer as the store grows.
//!
//! Whatever changes a replay, its pair's `watched` or its turn's `source` takes the replay out of the sums first, and
//! puts it back in after.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe};

use super::{Change, Store, parsed};
use crate::routing::rates::{Series, Tally};
use crate::routing::{HOUR, Millis};

fn sums(sign: i64, condition: &str) -> String {
    format!(
        "SELECT pairs.at / {HOUR} AS hour, pairs.server AS server, shadow, source, COALESCE(verdict, '') AS verdict, watched,
                CASE WHEN chance > 0 THEN 0 ELSE 1 END AS blind,
                {sign} * COUNT(*) AS turns, {sign} * SUM(CASE WHEN chance > 0 THEN 1 / chance ELSE 0.0 END) AS weight
         FROM pairs JOIN turns ON key = pairs.turn
         JOIN replays ON replays.turn = pairs.turn AND replays.server = pairs.server
         WHERE {condition} GROUP BY 1, 2, 3, 4, 5, 6, 7"
    )
}

/// With a `sign` of 1 it adds the replays that meet the condition, and with -1 it takes them out.
pub fn adjust<'a>(sign: i64, condition: &str) -> Query<'a, Any, AnyArguments> {
    sqlx::query(AssertSqlSafe(format!(
        "INSERT INTO tallies {} ON CONFLICT (hour, server, shadow, source, verdict, watched, blind)
         DO UPDATE SET turns = tallies.turns + excluded.turns, weight = tallies.weight + excluded.weight",
        sums(sign, condition)
    )))
}

impl Change {
    pub(super) async fn tally_pair(&mut self, sign: i64, turn: i64, server: &str) -> Result<()> {
        adjust(sign, "pairs.turn = $1 AND pairs.server = $2").bind(turn).bind(server).execute(&mut *self.db).await?;
        Ok(())
    }
}

impl Store {
    /// The hour in which the period begins is counted afresh.
    pub async fn tallies(&self, since: Millis) -> Result<BTreeMap<Series, Tally>> {
        let query = format!(
            "SELECT server, shadow, source, verdict, watched, CAST(SUM(turns) AS BIGINT), SUM(weight)
             FROM (SELECT * FROM tallies WHERE hour > $2 AND turns > 0 UNION ALL {}) AS hours
             GROUP BY server, shadow, source, verdict, watched, blind",
            sums(1, &format!("pairs.at >= $1 AND pairs.at < ($2 + 1) * {HOUR}"))
        );
        let rows: Vec<(_, _, String, String, i64, i64, f64)> = sqlx::query_as(AssertSqlSafe(query))
            .bind(since.max(0))
            .bind(since.max(0) / HOUR)
            .fetch_all(&self.pool)
            .await?;
        let mut tallies: BTreeMap<Series, Tally> = BTreeMap::new();
        for (server, shadow, source, verdict, watched, turns, weight) in rows {
            let tally = tallies.entry(Series { server, shadow, source: parsed(&source)? }).or_default();
            let verdict = (!verdict.is_empty()).then(|| parsed(&verdict)).transpose()?;
            tally.add_weighted(verdict, weight, watched != 0, turns.unsigned_abs());
        }
        Ok(tallies)
    }
}
