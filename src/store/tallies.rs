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
use crate::routing::rates::{Amount, Class, Series, Tally};
use crate::routing::{HOUR, Millis};

const CLASS: &str = "server, shadow, source, verdict, called, watched, correction, blind";

fn sums(sign: i64, condition: &str) -> String {
    format!(
        "SELECT pairs.at / {HOUR} AS hour, pairs.server AS server, shadow, source, COALESCE(verdict, '') AS verdict,
                CAST(CASE WHEN route = 'called' THEN 1 ELSE 0 END AS BIGINT) AS called, watched,
                CASE WHEN correction_weight > 0 THEN corrected ELSE -1 END AS correction,
                CASE WHEN chance > 0 THEN 0 ELSE 1 END AS blind,
                {sign} * COUNT(*) AS turns, {sign} * SUM(CASE WHEN chance > 0 THEN 1 / chance ELSE 0.0 END) AS weight,
                {sign} * SUM(correction_weight) AS correction_weight
         FROM pairs JOIN turns ON key = pairs.turn
         JOIN replays ON replays.turn = pairs.turn AND replays.server = pairs.server
         WHERE question = 2 AND {condition} GROUP BY 1, 2, 3, 4, 5, 6, 7, 8, 9"
    )
}

/// With a `sign` of 1 it adds the replays that meet the condition, and with -1 it takes them out.
pub fn adjust<'a>(sign: i64, condition: &str) -> Query<'a, Any, AnyArguments> {
    sqlx::query(AssertSqlSafe(format!(
        "INSERT INTO tallies {} ON CONFLICT (hour, {CLASS})
         DO UPDATE SET turns = tallies.turns + excluded.turns, weight = tallies.weight + excluded.weight,
                       correction_weight = tallies.correction_weight + excluded.correction_weight",
        sums(sign, condition)
    )))
}

impl Change {
    pub(super) async fn tally_pair(&mut self, sign: i64, turn: i64, server: &str) -> Result<()> {
        adjust(sign, "pairs.turn = $1 AND pairs.server = $2").bind(turn).bind(server).execute(&mut *self.db).await?;
        Ok(())
    }

    pub(super) async fn tally_turns(&mut self, sign: i64, turns: &[i64], shadow: &str) -> Result<()> {
        let sums = adjust(sign, &format!("pairs.turn IN ({}) AND shadow = $1", super::listed(turns)));
        sums.persistent(false).bind(shadow).execute(&mut *self.db).await?;
        Ok(())
    }
}

impl Store {
    /// The hour in which the period begins is counted afresh.
    pub async fn tallies(&self, since: Millis) -> Result<BTreeMap<Series, Tally>> {
        let query = format!(
            "SELECT server, shadow, source, verdict, called, watched, correction,
                    CAST(SUM(turns) AS BIGINT), SUM(weight), SUM(correction_weight)
             FROM (SELECT * FROM tallies WHERE hour > $2 AND turns > 0 UNION ALL {}) AS hours GROUP BY {CLASS}",
            sums(1, &format!("pairs.at >= $1 AND pairs.at < ($2 + 1) * {HOUR}"))
        );
        let query = sqlx::query_as(AssertSqlSafe(query)).bind(since.max(0)).bind(since.max(0) / HOUR);
        let rows: Vec<(_, _, String, String, i64, i64, i64, i64, _, _)> = query.fetch_all(&self.pool).await?;
        let mut tallies: BTreeMap<Series, Tally> = BTreeMap::new();
        for (server, shadow, source, verdict, called, watched, correction, turns, weight, correction_weight) in rows {
            let class = Class {
                verdict: (!verdict.is_empty()).then(|| parsed(&verdict)).transpose()?,
                is_called: called != 0,
                is_watched: watched != 0,
                correction: (correction >= 0).then_some(correction == 1),
            };
            let tally = tallies.entry(Series { server, shadow, source: parsed(&source)? }).or_default();
            tally.add(class, Amount { turns: turns.unsigned_abs(), weight, correction_weight });
        }
        Ok(tallies)
    }
}
