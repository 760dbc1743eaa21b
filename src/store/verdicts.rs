//! Keeps a turn's verdicts true to its reading and its neighbours, and counts each of them once, when it has settled.

use std::collections::{BTreeMap, HashMap};

use anyhow::Result;
use sqlx::any::AnyRow;
use sqlx::{AssertSqlSafe, Row};

use super::threads::StoredThread;
use super::totals::Counter;
use super::{Change, Store, listed, parsed};
use crate::routing::Millis;
use crate::routing::assessment::{Assessment, Detail, Reading, assess};
use crate::routing::joining::SESSION_BREAK;
use crate::routing::text::bounded_name;
use crate::routing::verdict::{Skip, Verdict};
use crate::{hosts, system};

pub(super) const TURNS_AT_ONCE: usize = 200;

/// Why a turn's verdicts are worked out.
#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Occasion {
    /// The shadow has read the turn. Only live replay goes into the counters.
    Read { is_live: bool },
    /// The turn before another that has been read, or a turn whose reading has changed.
    Revisited,
    /// A turn further back, which a later one can only excuse.
    Recalled,
    /// Nothing more is waited for.
    Closed,
}

/// One of a turn's pairs, with the shadow's replay of it if there is one.
struct Judged {
    server: String,
    route: String,
    is_judgeable: bool,
    is_interrupted: bool,
    /// Whether the counters hold a replay of it already, or never will.
    is_counted: bool,
    is_legacy: bool,
    stored: Option<Assessment>,
    due_at: Option<Millis>,
}

impl Judged {
    fn read(row: &AnyRow) -> Result<Self> {
        let name = |column| row.try_get::<Option<&str>, _>(column);
        let (question, due_at): (Option<i64>, Option<Millis>) = (row.try_get("question")?, row.try_get("due_at")?);
        let stored = || {
            anyhow::Ok(Assessment {
                result: match name("verdict")? {
                    Some(verdict) => Ok(parsed(verdict)?),
                    None => Err(parsed(name("skipped")?.unwrap_or_default())?),
                },
                chance: row.try_get("chance")?,
                pick: row.try_get("pick")?,
                is_flaky: row.try_get::<i64, _>("flaky")? != 0,
                is_corrected: row.try_get::<i64, _>("corrected")? != 0,
                correction_weight: row.try_get("correction_weight")?,
                detail: name("detail")?.map(serde_json::from_str).transpose()?.unwrap_or_default(),
            })
        };
        Ok(Self {
            server: row.try_get("server")?,
            route: row.try_get("route")?,
            is_judgeable: name("state")? != Some("open") && name("pair_skipped")?.is_none(),
            is_interrupted: name("pair_skipped")? == Some(Skip::Interrupted.into()),
            is_counted: row.try_get::<i64, _>("replay_counted")? != 0 || (question.is_some() && due_at.is_none()),
            is_legacy: question == Some(1),
            stored: (question == Some(2)).then(stored).transpose()?,
            due_at,
        })
    }

    fn is_due(&self, occasion: Occasion) -> bool {
        match occasion {
            Occasion::Read { .. } => self.is_judgeable,
            Occasion::Revisited | Occasion::Closed => self.stored.is_some() || self.is_interrupted,
            Occasion::Recalled => {
                self.stored.as_ref().is_some_and(|stored| stored.result.is_ok_and(Verdict::may_change))
            }
        }
    }
}

/// A replay that is to be saved. `due_at` is set while the counters wait for its verdict to settle.
struct NewReplay {
    turn: i64,
    server: String,
    assessment: Assessment,
    due_at: Option<Millis>,
}

impl Store {
    /// Counts the verdicts that have waited until `time` for a later turn that might change them.
    pub async fn settle_verdicts(&self, time: Millis) -> Result<()> {
        let occasion = if time == Millis::MAX { Occasion::Closed } else { Occasion::Revisited };
        loop {
            let due =
                sqlx::query_as("SELECT DISTINCT turn, shadow FROM replays WHERE due_at <= $1 LIMIT $2").bind(time);
            let due: Vec<(i64, String)> = due.bind(TURNS_AT_ONCE as i64).fetch_all(&self.pool).await?;
            if due.is_empty() {
                return Ok(());
            }
            let mut change = self.change().await?;
            let mut by_shadow: BTreeMap<String, BTreeMap<i64, Occasion>> = BTreeMap::new();
            due.into_iter().for_each(|(turn, shadow)| _ = by_shadow.entry(shadow).or_default().insert(turn, occasion));
            for (shadow, turns) in by_shadow {
                change.judge(&turns, &shadow).await?;
            }
            change.commit().await?;
        }
    }
}

impl Change {
    pub(super) async fn save_reading(&mut self, turn: i64, shadow: &str, at: Millis, reading: &Reading) -> Result<()> {
        let save = sqlx::query(
            "INSERT INTO readings VALUES ($1, $2, $3, $4) ON CONFLICT (turn, shadow) DO UPDATE SET at = $3, reading = $4",
        );
        save.bind(turn).bind(shadow).bind(at).bind(serde_json::to_string(reading)?).execute(&mut *self.db).await?;
        Ok(())
    }

    pub(super) async fn readings(&mut self, turns: &[i64], shadow: &str) -> Result<HashMap<i64, Reading>> {
        let stored = format!("SELECT turn, reading FROM readings WHERE turn IN ({}) AND shadow = $1", listed(turns));
        let stored = sqlx::query_as(AssertSqlSafe(stored)).persistent(false).bind(shadow);
        let stored: Vec<(i64, String)> = stored.fetch_all(&mut *self.db).await?;
        stored.into_iter().map(|(turn, reading)| Ok((turn, serde_json::from_str(&reading)?))).collect()
    }

    /// Judges some turns, and the earlier turns that they may correct or excuse.
    pub(super) async fn judge_with_earlier(&mut self, turns: &[i64], shadow: &str, occasion: Occasion) -> Result<()> {
        self.read_conversations(turns).await?;
        let mut all: BTreeMap<i64, Occasion> = turns.iter().map(|turn| (*turn, occasion)).collect();
        for &turn in turns {
            for (distance, keys) in self.earlier_keys(turn).await?.into_iter().enumerate() {
                for key in keys {
                    let occasion = all.entry(key).or_insert(Occasion::Recalled);
                    if distance == 0 && *occasion == Occasion::Recalled {
                        *occasion = Occasion::Revisited;
                    }
                }
            }
        }
        self.judge(&all, shadow).await
    }

    async fn judge(&mut self, turns: &BTreeMap<i64, Occasion>, shadow: &str) -> Result<()> {
        let rows = format!(
            "SELECT pairs.turn, pairs.server, route, state, pairs.skipped AS pair_skipped, replay_counted, question, verdict,
                    replays.skipped, chance, pick, flaky, corrected, correction_weight, detail, replays.due_at
             FROM pairs LEFT JOIN replays ON replays.turn = pairs.turn AND replays.server = pairs.server AND shadow = $1
             WHERE pairs.turn IN ({})",
            listed(&turns.keys().copied().collect::<Vec<_>>())
        );
        let mut pairs: BTreeMap<i64, Vec<Judged>> = BTreeMap::new();
        for row in sqlx::query(AssertSqlSafe(rows)).persistent(false).bind(shadow).fetch_all(&mut *self.db).await? {
            pairs.entry(row.try_get("turn")?).or_default().push(Judged::read(&row)?);
        }
        pairs.retain(|turn, pairs| pairs.iter().any(|pair| pair.is_due(turns[turn])));
        let (mut keys, mut threads): (Vec<i64>, _) = (pairs.keys().copied().collect(), Vec::new());
        self.read_conversations(&keys).await?;
        for (&turn, pairs) in &pairs {
            let stored = self.thread(turn, pairs.iter().map(|pair| pair.server.clone()).collect()).await?;
            keys.extend(stored.thread.later.first().map(|next| next.key));
            threads.push(stored);
        }
        let (readings, mut replays) = (self.readings(&keys, shadow).await?, Vec::new());
        for stored in &threads {
            let turn = stored.row.key;
            replays.extend(self.judge_one(stored, &pairs[&turn], &readings, shadow, turns[&turn]).await?);
        }
        self.save_replays(shadow, &replays).await
    }

    /// Counts the verdicts that have settled, and returns the replays that have changed.
    async fn judge_one(
        &mut self,
        stored: &StoredThread,
        pairs: &[Judged],
        readings: &HashMap<i64, Reading>,
        shadow: &str,
        occasion: Occasion,
    ) -> Result<Vec<NewReplay>> {
        let (turn, interrupted) = (stored.row.key, Reading::new(1.0, Err(Skip::Interrupted)));
        let (next, mut settles_at) = (stored.thread.later.first(), stored.settles_at);
        let next_reading = next.and_then(|next| readings.get(&next.key));
        let now = system::now();
        if let Some(next) = next.filter(|_| next_reading.is_none())
            && self.is_yet_to_be_read(next.key).await?
        {
            settles_at = now + SESSION_BREAK;
        }

        let mut changes = Vec::new();
        for pair in pairs.iter().filter(|pair| pair.is_due(occasion)) {
            let reading = if pair.is_interrupted { Some(&interrupted) } else { readings.get(&turn) };
            let assessed = reading.map(|reading| assess(&stored.thread, reading, next_reading, &pair.server));
            // An interrupted turn is of interest only if it was corrected, and a failure does not undo an older verdict.
            let is_news = |new: &Assessment| {
                pair.stored.is_some()
                    || new.is_corrected
                    || new.result.is_ok()
                    || !(pair.is_interrupted || pair.is_legacy)
            };
            let Some(new) = assessed.or_else(|| pair.stored.clone()).filter(is_news) else { continue };
            let is_live = occasion == Occasion::Read { is_live: true } || pair.due_at.is_some();
            let is_settled =
                occasion == Occasion::Closed || settles_at <= now || !new.result.is_ok_and(Verdict::may_change);
            let is_to_count = is_live && !(pair.is_counted && pair.due_at.is_none());
            if is_to_count && is_settled {
                self.count(stored, pair, shadow, &new);
            }
            let due_at = (is_to_count && !is_settled).then_some(settles_at);
            if pair.stored.as_ref() != Some(&new) || pair.due_at != due_at {
                changes.push(NewReplay { turn, server: pair.server.clone(), assessment: new, due_at });
            }
        }
        Ok(changes)
    }

    async fn is_yet_to_be_read(&mut self, turn: i64) -> Result<bool> {
        let waiting =
            sqlx::query("SELECT turn FROM pairs WHERE turn = $1 AND state || '' <> 'done' LIMIT 1").bind(turn);
        Ok(waiting.fetch_optional(&mut *self.db).await?.is_some())
    }

    async fn save_replays(&mut self, shadow: &str, replays: &[NewReplay]) -> Result<()> {
        if replays.is_empty() {
            return Ok(());
        }
        let turns: Vec<i64> = replays.iter().map(|replay| replay.turn).collect();
        self.tally_turns(-1, &turns, shadow).await?;
        for NewReplay { turn, server, assessment: new, due_at } in replays {
            sqlx::query(
                "INSERT INTO replays (turn, server, shadow, at, chance, pick, verdict, skipped, flaky, corrected, correction_weight, detail, due_at, question)
                 VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $11, $12, $13, 2)
                 ON CONFLICT (turn, server, shadow) DO UPDATE SET at = $4, chance = $5, pick = $6, verdict = $7, skipped = $8,
                     flaky = $9, corrected = $10, correction_weight = $11, detail = $12, due_at = $13, question = 2",
            )
            .bind(turn)
            .bind(server)
            .bind(shadow)
            .bind(system::now())
            .bind(new.chance)
            .bind(new.pick.as_deref().map(bounded_name))
            .bind(new.result.ok().map(|verdict| verdict.to_string()))
            .bind(new.result.err().map(|skip| skip.to_string()))
            .bind(i64::from(new.is_flaky))
            .bind(i64::from(new.is_corrected))
            .bind(new.correction_weight)
            .bind((new.detail != Detail::default()).then(|| serde_json::to_string(&new.detail)).transpose()?)
            .bind(due_at)
            .execute(&mut *self.db)
            .await?;
        }
        let unrelated = replays.iter().filter(|replay| replay.assessment.result == Ok(Verdict::AgreeNone));
        let unrelated = listed(&unrelated.map(|replay| replay.turn).collect::<Vec<_>>());
        self.run(format!("UPDATE turns SET maybe_unrelated = 1 WHERE key IN ({unrelated})")).await?;
        self.tally_turns(1, &turns, shadow).await
    }

    fn count(&mut self, stored: &StoredThread, pair: &Judged, shadow: &str, assessed: &Assessment) {
        let verdict = match assessed.result {
            Ok(verdict) => verdict,
            Err(skip) => return self.totals.add(Counter::Skips, &[&pair.server, skip.into()], 1),
        };
        let (host, source) = (hosts::label(stored.row.host.as_deref()), stored.row.known.source);
        self.totals.add(Counter::Replays, &[&pair.server, host, source.into(), shadow, &pair.route, verdict.into()], 1);
        if let (Verdict::Disagree | Verdict::Detour, Some(chosen), Some(picked)) =
            (verdict, &assessed.detail.instead, &assessed.pick)
        {
            self.totals.add(Counter::Confusions, &[&pair.server, shadow, &chosen.tool, &bounded_name(picked)], 1);
        }
    }
}
