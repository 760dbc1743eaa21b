//! Turns that wait for a shadow. A worker leases them, so that each reading is stored once.

use std::collections::BTreeMap;

use anyhow::Result;
use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe, Row};

use super::questions::Builtins;
use super::verdicts::{Occasion, TURNS_AT_ONCE};
use super::{Change, Filter, Store, listed};
use crate::config::ShadowSettings;
use crate::routing::assessment::Reading;
use crate::routing::conversation::Thread;
use crate::routing::question::Server;
use crate::routing::{Millis, SECOND};
use crate::system;

/// A worker renews its leases while it works. One that has died loses them after this long, and to its own home at once.
pub const LEASE: Millis = 20 * SECOND;

#[derive(Debug, Clone)]
pub struct Job {
    /// What decides whether the turn is sampled. Many sessions have a turn "1", and many callers a session "main".
    pub name: String,
    pub thread: Thread,
    pub servers: Vec<Server>,
    pub builtin: Vec<String>,
}

impl Job {
    pub fn key(&self) -> i64 {
        self.thread.turn.key
    }
}

#[derive(Debug, Clone)]
pub enum Scope {
    Waiting,
    /// Stored turns that the shadow has no verdict on. Their replays stay out of the counters.
    Stored(Filter),
    /// Turns since a time on which an earlier release has a verdict from this shadow.
    Outdated(Millis),
}

/// The turns that one worker is to put to its shadow.
#[derive(Debug, Clone)]
pub struct Assignment {
    /// The id of the worker's presence.
    pub owner: String,
    pub shadow: String,
    /// A pair stops waiting once each of these has replayed it.
    pub all_shadows: Vec<String>,
    pub scope: Scope,
    /// A stored turn that the shadow failed on or left out before this time is put to it again.
    pub begun: Millis,
}

const IS_JUDGEABLE: &str =
    "state <> 'open' AND skipped IS NULL AND EXISTS (SELECT 1 FROM turns WHERE key = pairs.turn AND text IS NOT NULL)";

impl Assignment {
    fn filter(&self) -> Filter {
        match &self.scope {
            Scope::Waiting => Filter::default(),
            Scope::Stored(filter) => filter.clone(),
            Scope::Outdated(since) => Filter { since: *since, ..Filter::default() },
        }
    }

    /// A query over `todo`, the turns that the shadow has yet to read. It takes further values from `$5` on.
    fn query(&self, after: i64, rest: &str) -> Query<'_, Any, AnyArguments> {
        let replay = "SELECT 1 FROM replays WHERE turn = pairs.turn AND server = pairs.server AND shadow = $1";
        let is_untried = format!(
            "NOT EXISTS (SELECT 1 FROM readings WHERE turn = pairs.turn AND shadow = $1 AND at >= {})",
            self.begun
        );
        let wanted = match self.scope {
            Scope::Waiting => format!("state = 'waiting' AND NOT EXISTS ({replay})"),
            Scope::Stored(_) => format!(
                "{IS_JUDGEABLE} AND {is_untried} AND NOT EXISTS ({replay} AND question = 2 AND verdict IS NOT NULL)"
            ),
            Scope::Outdated(_) => format!("EXISTS ({replay} AND question = 1) AND {IS_JUDGEABLE} AND {is_untried}"),
        };
        let todo = format!(
            "WITH todo AS (SELECT turn FROM pairs WHERE turn > $4 AND {wanted} AND at + 0 >= $2 AND ($3 IS NULL OR server || '' = $3)
                 AND NOT EXISTS (SELECT 1 FROM pairs AS other WHERE other.turn = pairs.turn AND other.state || '' = 'open'))
             {rest}"
        );
        let Filter { since, server, .. } = self.filter();
        sqlx::query(AssertSqlSafe(todo)).bind(self.shadow.as_str()).bind(since).bind(server).bind(after)
    }
}

impl Store {
    /// How many turns wait for a shadow.
    pub async fn backlog(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT COUNT(DISTINCT turn) FROM pairs WHERE state = 'waiting'")
            .fetch_one(&self.pool)
            .await?)
    }

    pub async fn backlog_of(&self, work: &Assignment) -> Result<i64> {
        Ok(work.query(0, "SELECT COUNT(DISTINCT turn) FROM todo").fetch_one(&self.pool).await?.try_get(0)?)
    }

    /// Leases up to `most` of the assignment's oldest turns, of those that came `after` a given one.
    pub async fn claim(&self, work: &Assignment, after: i64, most: i64) -> Result<Vec<Job>> {
        if work.query(after, "SELECT turn FROM todo LIMIT 1").fetch_optional(&self.pool).await?.is_none() {
            return Ok(Vec::new());
        }
        let owners = sqlx::query_scalar("SELECT DISTINCT owner FROM leases WHERE home = $1").bind(self.home_id());
        for dead in self.gone(owners.fetch_all(&self.pool).await?) {
            self.release(&dead).await?;
        }
        let (now, mut change) = (self.clock().await?, self.change().await?);
        // A lease that ends too far ahead was taken before the clock stepped back.
        let lease = work.query(
            after,
            "INSERT INTO leases SELECT turn, $1, $5, $6 + $7, $9 FROM todo WHERE NOT EXISTS (
                 SELECT 1 FROM leases WHERE turn = todo.turn AND shadow = $1 AND owner <> $5 AND until BETWEEN $6 AND $6 + 4 * $7)
             GROUP BY turn ORDER BY turn LIMIT $8
             ON CONFLICT (turn, shadow) DO UPDATE SET owner = $5, until = $6 + $7, home = $9
             RETURNING turn",
        );
        let lease = lease.bind(&work.owner).bind(now).bind(LEASE).bind(most).bind(self.home_id());
        let rows = lease.fetch_all(&mut *change.db).await?;
        let jobs = change.jobs(&rows.iter().map(|row| row.try_get(0)).collect::<Result<Vec<i64>, _>>()?).await?;
        change.commit().await?;
        Ok(jobs)
    }

    pub async fn renew(&self, owner: &str) -> Result<()> {
        let renew = sqlx::query("UPDATE leases SET until = $2 WHERE owner = $1").bind(owner);
        renew.bind(self.clock().await? + LEASE).execute(&self.pool).await?;
        Ok(())
    }

    pub async fn release(&self, owner: &str) -> Result<()> {
        sqlx::query("DELETE FROM leases WHERE owner = $1").bind(owner).execute(&self.pool).await?;
        Ok(())
    }

    /// Stores the readings of the turns that the worker still holds, by their keys.
    pub async fn finish(&self, work: &Assignment, done: &[(i64, Reading)]) -> Result<()> {
        let mut change = self.change().await?;
        let keys: Vec<i64> = done.iter().map(|(turn, _)| *turn).collect();
        let leases = format!("DELETE FROM leases WHERE turn IN ({}) AND owner = $1 RETURNING turn", listed(&keys));
        let leases = sqlx::query_scalar(AssertSqlSafe(leases)).persistent(false).bind(&work.owner);
        let held: Vec<i64> = leases.fetch_all(&mut *change.db).await?;
        for (turn, reading) in done.iter().filter(|(turn, _)| held.contains(turn)) {
            change.save_reading(*turn, &work.shadow, system::now().max(work.begun), reading).await?;
        }
        change
            .judge_with_earlier(&held, &work.shadow, Occasion::Read { is_live: matches!(work.scope, Scope::Waiting) })
            .await?;
        change
            .end_waits(&format!("turn IN ({}) AND state || '' = 'waiting'", listed(&held)), &work.all_shadows)
            .await?;
        change.commit().await
    }

    /// Ends the wait of pairs that each of `shadows` has replayed, as after a shadow was taken off the list.
    pub async fn end_waits(&self, shadows: &[String]) -> Result<()> {
        let mut change = self.change().await?;
        change.end_waits("state = 'waiting'", shadows).await?;
        change.commit().await
    }

    /// For a range of turns that the shadow has now read every one of, so that none of them stands for others any more.
    /// Later turns keep their weights, which leaves the rates true if the work is stopped.
    pub async fn end_sampling(&self, work: &Assignment, turns: std::ops::Range<i64>) -> Result<()> {
        let (mut change, filter) = (self.change().await?, work.filter());
        let sampled = format!(
            "SELECT DISTINCT turn FROM pairs WHERE turn >= $4 AND turn < $5 AND at + 0 >= $2 AND ($3 IS NULL OR server = $3) AND {IS_JUDGEABLE}
             AND EXISTS (SELECT 1 FROM replays WHERE turn = pairs.turn AND server = pairs.server AND shadow = $1 AND question = 2 AND chance < 1)"
        );
        let sampled =
            sqlx::query_scalar(AssertSqlSafe(sampled)).bind(&work.shadow).bind(filter.since).bind(&filter.server);
        let sampled: Vec<i64> = sampled.bind(turns.start).bind(turns.end).fetch_all(&mut *change.db).await?;
        for turns in sampled.chunks(TURNS_AT_ONCE) {
            for (turn, reading) in
                change.readings(turns, &work.shadow).await?.into_iter().filter(|(_, reading)| reading.answer.is_ok())
            {
                change.save_reading(turn, &work.shadow, system::now(), &Reading { chance: 1.0, ..reading }).await?;
            }
            change.judge_with_earlier(turns, &work.shadow, Occasion::Revisited).await?;
            change.conversations = Default::default();
        }
        change.commit().await
    }

    /// Notes whether a shadow answered when it was last asked.
    pub async fn note_shadow(&self, name: &str, problem: Option<&str>) -> Result<()> {
        let note = sqlx::query(
            "INSERT INTO shadows VALUES ($1, $2)
             ON CONFLICT (name) DO UPDATE SET problem = $2 WHERE shadows.problem IS DISTINCT FROM $2",
        );
        note.bind(name).bind(problem).execute(&self.pool).await?;
        Ok(())
    }

    /// The first problem that one of these shadows has.
    pub async fn any_shadow_problem(&self, shadows: &ShadowSettings) -> Result<Option<String>> {
        for model in shadows.models() {
            if let Some(problem) = self.shadow_problem(&model.to_string()).await?.flatten() {
                return Ok(Some(problem));
            }
        }
        Ok(None)
    }

    /// Absent for a shadow that has never been asked; else its problem, if it has one.
    pub async fn shadow_problem(&self, name: &str) -> Result<Option<Option<String>>> {
        Ok(sqlx::query_scalar("SELECT problem FROM shadows WHERE name = $1")
            .bind(name)
            .fetch_optional(&self.pool)
            .await?)
    }
}

impl Change {
    /// They come in the order of their keys.
    async fn jobs(&mut self, turns: &[i64]) -> Result<Vec<Job>> {
        self.read_conversations(turns).await?;
        let all = format!("SELECT turn, server, catalog FROM pairs WHERE turn IN ({})", listed(turns));
        let mut pairs: BTreeMap<i64, Vec<_>> = BTreeMap::new();
        for (turn, server, catalog) in
            sqlx::query_as(AssertSqlSafe(all)).persistent(false).fetch_all(&mut *self.db).await?
        {
            pairs.entry(turn).or_default().push((server, catalog));
        }
        let (mut jobs, builtins) = (Vec::new(), self.builtins().await?);
        for (turn, pairs) in pairs {
            jobs.push(self.job(turn, &pairs, &builtins).await?);
        }
        Ok(jobs)
    }

    async fn job(&mut self, turn: i64, pairs: &[(String, Option<String>)], builtins: &Builtins) -> Result<Job> {
        let stored = self.thread(turn, pairs.iter().map(|(server, _)| server.clone()).collect()).await?;
        let row = &stored.row;
        let name =
            [&row.caller, &row.session, &row.known.id, &row.known.text].map(|part| part.as_deref().unwrap_or_default());
        Ok(Job {
            // A turn that its host did not name is told from its twins by its place in the store.
            name: format!("{} {}", name.join(" "), if row.known.id.is_some() { 0 } else { turn }),
            servers: self.visible_servers(&stored, pairs).await?,
            builtin: builtins.of(&stored.row)?,
            thread: stored.thread,
        })
    }

    /// Ends the wait of those pairs that meet a condition and that every one of `shadows` has replayed.
    async fn end_waits(&mut self, condition: &str, shadows: &[String]) -> Result<()> {
        let replayed = |number| {
            format!(
                " AND EXISTS (SELECT 1 FROM replays WHERE turn = pairs.turn AND server = pairs.server AND shadow = ${number})"
            )
        };
        let by_all: String = (1..=shadows.len()).map(replayed).collect();
        let done = sqlx::query(AssertSqlSafe(format!("UPDATE pairs SET state = 'done' WHERE {condition}{by_all}")));
        shadows.iter().fold(done.persistent(false), Query::bind).execute(&mut *self.db).await?;
        Ok(())
    }
}
