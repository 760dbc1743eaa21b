//! Replays summed by the hour of their turns, so that a scrape takes no longer as the store grows.

use std::collections::BTreeMap;

use anyhow::Result;

use super::change::Change;
use super::derived::Edit;
use super::rows::row;
use super::{Filter, Store};
use crate::routing::model::source::Source;
use crate::routing::stats::rates::Class;
use crate::routing::stats::tally::{Amount, Series, Tally, is_local};
use crate::routing::{HOUR, Millis};

/// The column `kind`: a series and a class.
type Kind = ((String, String, Source), Class);

/// What some edits add to each hour and kind: turns, their weight, and their weight in the correction rate.
fn differences(edits: &[Edit]) -> BTreeMap<(i64, Kind), (i64, f64, f64)> {
    let mut tallies = BTreeMap::new();
    for (turn, sign) in edits.iter().flat_map(|&(before, after)| [(before, -1), (after, 1)]) {
        let Some(turn) = turn.filter(|turn| turn.replays().next().is_some()) else { continue };
        for pair in turn.counted(&Filter::default()) {
            let (Some((class, amount)), Some(shadow)) = (pair.observation(), pair.shadow) else { continue };
            let kind = ((pair.server, shadow, pair.source), class);
            let (turns, weight, correction_weight) = tallies.entry((turn.at / HOUR, kind)).or_default();
            *turns += i64::from(sign);
            *weight += f64::from(sign) * amount.weight;
            *correction_weight += f64::from(sign) * amount.correction_weight;
        }
    }
    tallies
}

impl Change {
    pub(super) async fn add_tallies(&mut self, edits: &[Edit<'_>]) -> Result<()> {
        let (mut rows, mut lowered_hours) = (Vec::new(), Vec::new());
        for ((hour, kind), (turns, weight, correction_weight)) in differences(edits) {
            if (turns, weight, correction_weight) != (0, 0.0, 0.0) {
                rows.push(row![hour, serde_json::to_string(&kind)?, turns, weight, correction_weight]);
            }
            if turns < 0 {
                lowered_hours.push(hour);
            }
        }
        let upsert = "INSERT INTO tallies VALUES {rows} ON CONFLICT (hour, kind) DO UPDATE SET turns = tallies.turns + excluded.turns,
            weight = tallies.weight + excluded.weight, correction_weight = tallies.correction_weight + excluded.correction_weight";
        self.write(upsert, rows).await?;
        let (Some(first), Some(last)) = (lowered_hours.first(), lowered_hours.last()) else { return Ok(()) };
        self.run(format!("DELETE FROM tallies WHERE hour BETWEEN {first} AND {last} AND turns = 0")).await
    }
}

impl Store {
    /// The hour in which the period begins is counted from the rollups.
    pub async fn tallies(&self, since: Millis) -> Result<BTreeMap<Series, Tally>> {
        let (mut tallies, hour) = (BTreeMap::<Series, Tally>::new(), since.max(0) / HOUR);
        let sums = "SELECT kind, CAST(SUM(turns) AS BIGINT), SUM(weight), SUM(correction_weight) FROM tallies WHERE hour > $1 GROUP BY kind";
        let rows: Vec<(String, i64, f64, f64)> = sqlx::query_as(sums).bind(hour).fetch_all(&self.pool).await?;
        for (kind, turns, weight, correction_weight) in rows {
            let ((server, shadow, source), class): Kind = serde_json::from_str(&kind)?;
            let tally = tallies.entry(Series { server, shadow, source }).or_default();
            tally.add(class, Amount { turns: turns.unsigned_abs(), weight, correction_weight });
        }

        let end = (hour + 1).saturating_mul(HOUR);
        for block in self.blocks(&format!("last_at >= $1 AND first_at < {end}"), since.max(0)).await?.into_iter().rev()
        {
            self.rollup(block).await?.each_group(&Filter { since, ..Filter::default() }, |pair, members| {
                let turns = members.iter().filter(|turn| turn.at < end).count();
                if turns > 0
                    && let (Some((class, amount)), Some(shadow)) = (pair.observation(), pair.shadow)
                {
                    let series = Series { server: pair.server, shadow, source: pair.source };
                    tallies.entry(series).or_default().add(class, amount.times(turns));
                }
            });
        }
        tallies.iter_mut().for_each(|(series, tally)| tally.is_local = is_local(&series.shadow));
        Ok(tallies)
    }
}
