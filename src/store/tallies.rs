//! Replays summed by the hour of their turns, so that a scrape takes no longer as the store grows.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::AssertSqlSafe;

use super::change::Change;
use super::rows::row;
use super::{Filter, Store, parsed};
use crate::routing::model::records::TurnRecord;
use crate::routing::model::turn::{Route, Source};
use crate::routing::stats::rates::{Amount, Class, Series, Tally, is_local};
use crate::routing::{HOUR, Millis};

const CLASS: &str = "server, shadow, source, verdict, called, watched, correction, blind";

/// An hour, a server, a shadow, a source, a class, and whether the turns had no chance of being sampled.
type Row<'a> = (i64, &'a str, &'a str, Source, Class, bool);

/// What one change adds to each row: turns, their weight, and their weight in the correction rate.
#[derive(Default)]
pub(super) struct Tallies<'a>(BTreeMap<Row<'a>, (i64, f64, f64)>);

impl<'a> Tallies<'a> {
    /// With a `sign` of 1 it adds the turn's replays, and with -1 it takes them out.
    pub fn add(&mut self, turn: &'a TurnRecord, sign: i32) {
        for pair in &turn.pairs {
            for replay in pair.replays.iter().filter(|replay| !replay.is_outdated()) {
                let found = &replay.assessment;
                let class = Class {
                    verdict: found.result.ok(),
                    is_called: turn.route(&pair.server) == Route::Called,
                    is_watched: pair.is_watched && !found.detail.lacks_silent_turns,
                    correction: (found.correction_weight > 0.0).then_some(found.is_corrected),
                };
                let amount = Amount::of_one(found.chance, found.correction_weight);
                let row =
                    (turn.at / HOUR, &*pair.server, &*replay.shadow, turn.identity.source, class, amount.weight <= 0.0);
                let sums = self.0.entry(row).or_default();
                sums.0 += i64::from(sign);
                sums.1 += f64::from(sign) * amount.weight;
                sums.2 += f64::from(sign) * amount.correction_weight;
            }
        }
    }
}

impl Change {
    pub(super) async fn add_tallies(&mut self, Tallies(tallies): Tallies<'_>) -> Result<()> {
        let emptied = tallies.iter().filter(|(_, sums)| sums.0 < 0).map(|(row, _)| row.0);
        let emptied = emptied.clone().min().zip(emptied.max());
        let rows = tallies.into_iter().filter(|(_, sums)| *sums != (0, 0.0, 0.0));
        let rows = rows.map(|((hour, server, shadow, source, class, is_blind), (turns, weight, correction_weight))| {
            let (source, verdict): (&str, &str) = (source.into(), class.verdict.map_or("", Into::into));
            let (called, watched, correction) =
                (class.is_called, class.is_watched, class.correction.map_or(-1, i64::from));
            row![
                hour,
                server,
                shadow,
                source,
                verdict,
                called,
                watched,
                correction,
                is_blind,
                turns,
                weight,
                correction_weight
            ]
        });
        let upsert = format!(
            "INSERT INTO tallies VALUES {{rows}} ON CONFLICT (hour, {CLASS}) DO UPDATE SET turns = tallies.turns + excluded.turns,
             weight = tallies.weight + excluded.weight, correction_weight = tallies.correction_weight + excluded.correction_weight"
        );
        self.write(&upsert, rows.collect()).await?;
        let Some((first, last)) = emptied else { return Ok(()) };
        self.run(format!("DELETE FROM tallies WHERE hour BETWEEN {first} AND {last} AND turns = 0")).await
    }
}

impl Store {
    /// The hour in which the period begins is counted from the rollups.
    pub async fn tallies(&self, since: Millis) -> Result<BTreeMap<Series, Tally>> {
        let (mut tallies, hour) = (BTreeMap::<Series, Tally>::new(), since.max(0) / HOUR);
        let sums = format!(
            "SELECT server, shadow, source, verdict, called, watched, correction, CAST(SUM(turns) AS BIGINT), SUM(weight),
                    SUM(correction_weight)
             FROM tallies WHERE hour > $1 AND turns > 0 GROUP BY {CLASS}"
        );
        let rows: Vec<(_, _, String, String, i64, i64, i64, i64, _, _)> =
            sqlx::query_as(AssertSqlSafe(sums)).bind(hour).fetch_all(&self.pool).await?;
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

        let mut rollups =
            self.rollups_where(&format!("last_at >= $1 AND first_at / {HOUR} <= $1 / {HOUR}"), since.max(0)).await?;
        while let Some(rollup) = rollups.next().await? {
            rollup.each_group(&Filter { since, ..Filter::default() }, |pair, members| {
                let turns = members.iter().filter(|turn| turn.at / HOUR <= hour).count();
                if let Some(((class, amount), shadow)) = pair.observation().zip(pair.shadow).filter(|_| turns > 0) {
                    let series = Series { server: pair.server, shadow, source: pair.source };
                    tallies.entry(series).or_default().add(class, amount.times(turns));
                }
            });
        }
        tallies.iter_mut().for_each(|(series, tally)| tally.is_local = is_local(&series.shadow));
        Ok(tallies)
    }
}
