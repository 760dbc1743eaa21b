//! Pairs that wait for the shadow. A worker leases them, so that each verdict is stored once.

use std::sync::Arc;

use anyhow::{Context, Result};
use sqlx::any::AnyArguments;
use sqlx::query::Query;
use sqlx::{Any, AssertSqlSafe, Row};

use super::totals::Counter;
use super::{Change, Filter, Store, parsed, tallies};
use crate::config::ShadowSettings;
use crate::routing::catalog::Catalog;
use crate::routing::text::bounded_name;
use crate::routing::turn::Route;
use crate::routing::verdict::{Skip, Verdict};
use crate::routing::{Millis, SECOND};
use crate::{hosts, system};

/// A worker renews its leases while it works. One that has died loses them after this long, and to its own home at once.
pub const LEASE: Millis = 20 * SECOND;

#[derive(Debug, Clone)]
pub struct Job {
    pub turn: i64,
    server: String,
    host: Option<String>,
    source: String,
    /// The turn's id, with its session's where the host named one: many sessions have a turn "1".
    pub name: String,
    pub route: Route,
    pub calls: Vec<String>,
    pub text: String,
    /// The text of the session's turn before this one. Empty if that has been dropped.
    pub previous: Option<String>,
    pub catalog: Arc<Catalog>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Replay {
    pub shadow: String,
    pub chance: f64,
    pub pick: Option<String>,
    pub best: Option<String>,
    pub is_flaky: bool,
    pub result: Result<Verdict, Skip>,
}

/// The pairs that one worker is to replay.
#[derive(Debug, Clone)]
pub struct Assignment {
    /// The id of the worker's presence.
    pub owner: String,
    pub shadow: String,
    /// A pair stops waiting once each of these has replayed it.
    pub all_shadows: Vec<String>,
    /// Stored pairs in place of those that wait. Their replays stay out of the counters.
    pub stored: Option<Filter>,
    /// A stored pair that the shadow failed on or left out before this time is put to it again.
    pub begun: Millis,
}

const HAS_TEXT: &str = "EXISTS (SELECT 1 FROM turns WHERE key = pairs.turn AND text IS NOT NULL)";

impl Assignment {
    /// A query over `todo`, the pairs that the shadow has yet to replay. It takes further values from `$4` on.
    fn query(&self, rest: &str) -> Query<'_, Any, AnyArguments> {
        let scope = if self.stored.is_some() {
            &format!("state <> 'open' AND skipped IS NULL AND {HAS_TEXT}")
        } else {
            "state = 'waiting'"
        };
        let stands =
            self.stored.as_ref().map(|_| format!("AND (replays.skipped IS NULL OR replays.at >= {})", self.begun));
        let (filter, stands) = (self.stored.clone().unwrap_or_default(), stands.unwrap_or_default());
        let todo = format!(
            "WITH todo AS (SELECT turn, server FROM pairs WHERE {scope} AND at + 0 >= $2 AND ($3 IS NULL OR server = $3)
                 AND NOT EXISTS (SELECT 1 FROM replays WHERE turn = pairs.turn AND server = pairs.server AND shadow = $1 {stands}))
             {rest}"
        );
        sqlx::query(AssertSqlSafe(todo)).bind(self.shadow.as_str()).bind(filter.since).bind(filter.server)
    }
}

impl Store {
    /// How many pairs wait for the shadow.
    pub async fn backlog(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT COUNT(*) FROM pairs WHERE state = 'waiting'").fetch_one(&self.pool).await?)
    }

    pub async fn backlog_of(&self, work: &Assignment) -> Result<i64> {
        Ok(work.query("SELECT COUNT(*) FROM todo").fetch_one(&self.pool).await?.try_get(0)?)
    }

    /// Leases up to `most` of the assignment's oldest pairs, of the turns that came `after` a given one.
    pub async fn claim(&self, work: &Assignment, after: i64, most: i64) -> Result<Vec<Job>> {
        if work.query("SELECT turn FROM todo LIMIT 1").fetch_optional(&self.pool).await?.is_none() {
            return Ok(Vec::new());
        }
        let owners = sqlx::query_scalar("SELECT DISTINCT owner FROM leases WHERE home = $1").bind(self.home_id());
        for dead in self.gone(owners.fetch_all(&self.pool).await?) {
            self.release(&dead).await?;
        }
        let (now, mut change) = (self.clock().await?, self.change().await?);
        // A lease that ends too far ahead was taken before the clock stepped back.
        let lease = work.query(
            "INSERT INTO leases SELECT turn, server, $1, $4, $5 + $6, $9 FROM todo WHERE turn > $8 AND NOT EXISTS (
                 SELECT 1 FROM leases
                 WHERE turn = todo.turn AND server = todo.server AND shadow = $1 AND owner <> $4 AND until BETWEEN $5 AND $5 + 4 * $6)
             ORDER BY turn LIMIT $7
             ON CONFLICT (turn, server, shadow) DO UPDATE SET owner = $4, until = $5 + $6, home = $9
             RETURNING turn, server",
        );
        let mut jobs = Vec::new();
        for row in lease
            .bind(&work.owner)
            .bind(now)
            .bind(LEASE)
            .bind(most)
            .bind(after)
            .bind(self.home_id())
            .fetch_all(&mut *change.db)
            .await?
        {
            jobs.push(change.job(row.try_get(0)?, row.try_get(1)?).await?);
        }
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

    /// Stores the replays of pairs that the worker still holds.
    pub async fn finish(&self, work: &Assignment, done: &[(Job, Replay)]) -> Result<()> {
        let mut change = self.change().await?;
        for (job, replay) in done {
            change.finish(work, job, replay).await?;
        }
        change.commit().await
    }

    /// Ends the wait of pairs that each of `shadows` has replayed, as after a shadow was taken off the list.
    pub async fn end_waits(&self, shadows: &[String]) -> Result<()> {
        let mut change = self.change().await?;
        let waiting =
            "SELECT DISTINCT turn, server FROM pairs JOIN replays USING (turn, server) WHERE state = 'waiting'";
        for (turn, server) in sqlx::query_as(waiting).fetch_all(&mut *change.db).await? as Vec<(i64, String)> {
            change.end_wait(turn, &server, shadows).await?;
        }
        change.commit().await
    }

    /// For when a shadow takes every stored pair, so that none stands for others any more.
    pub async fn end_sampling(&self, shadow: &str, filter: &Filter) -> Result<()> {
        let mut change = self.change().await?;
        let pairs = format!("pairs.at >= $2 AND ($3 IS NULL OR pairs.server = $3) AND {HAS_TEXT}");
        let unweight = format!(
            "UPDATE replays SET chance = 1
             WHERE shadow = $1 AND skipped IS NULL AND (turn, server) IN (SELECT turn, server FROM pairs WHERE {pairs})"
        );
        let tally = |sign| tallies::adjust(sign, &format!("shadow = $1 AND {pairs}"));
        for query in [tally(-1), sqlx::query(AssertSqlSafe(unweight)), tally(1)] {
            query.bind(shadow).bind(filter.since).bind(&filter.server).execute(&mut *change.db).await?;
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
    async fn job(&mut self, turn: i64, server: String) -> Result<Job> {
        let row = sqlx::query(
            "SELECT COALESCE(host_session || ' ', '') || id AS name, host, source, text, route, calls, catalog, (
                 SELECT COALESCE(text, CASE WHEN text_dropped = 1 THEN '' END) FROM turns AS before
                 WHERE session = this.session AND merged_into IS NULL AND id <> this.id
                   AND (before.at, before.key) < (this.at, this.key)
                 ORDER BY before.at DESC, before.key DESC LIMIT 1) AS previous
             FROM pairs JOIN turns AS this ON this.key = turn WHERE turn = $1 AND server = $2",
        );
        let row = row.bind(turn).bind(&server).fetch_one(&mut *self.db).await?;
        let catalog = self.catalogs.get(&mut self.db, row.try_get("catalog")?).await?;
        Ok(Job {
            turn,
            server,
            host: row.try_get("host")?,
            source: row.try_get("source")?,
            name: row.try_get("name")?,
            route: parsed(row.try_get("route")?)?,
            calls: serde_json::from_str(row.try_get("calls")?)?,
            text: row.try_get("text")?,
            previous: row.try_get("previous")?,
            catalog: catalog.context("a waiting turn's catalogue is missing from the store")?,
        })
    }

    async fn end_wait(&mut self, turn: i64, server: &str, shadows: &[String]) -> Result<()> {
        let replayed =
            sqlx::query_scalar("SELECT shadow FROM replays WHERE turn = $1 AND server = $2").bind(turn).bind(server);
        let replayed: Vec<String> = replayed.fetch_all(&mut *self.db).await?;
        if shadows.iter().all(|shadow| replayed.contains(shadow)) {
            let done = sqlx::query("UPDATE pairs SET state = 'done' WHERE turn = $1 AND server = $2");
            done.bind(turn).bind(server).execute(&mut *self.db).await?;
        }
        Ok(())
    }

    async fn finish(&mut self, work: &Assignment, job: &Job, replay: &Replay) -> Result<()> {
        let held: Option<i64> = sqlx::query_scalar(
            "DELETE FROM leases WHERE turn = $1 AND server = $2 AND owner = $3
             RETURNING (SELECT replay_counted FROM pairs WHERE turn = $1 AND server = $2)",
        )
        .bind(job.turn)
        .bind(&job.server)
        .bind(&work.owner)
        .fetch_optional(&mut *self.db)
        .await?;
        let Some(replay_counted) = held else { return Ok(()) };
        let tally = |sign| tallies::adjust(sign, "pairs.turn = $1 AND pairs.server = $2 AND shadow = $3");
        if work.stored.is_some() {
            for query in [tally(-1), sqlx::query("DELETE FROM replays WHERE turn = $1 AND server = $2 AND shadow = $3")]
            {
                query.bind(job.turn).bind(&job.server).bind(&replay.shadow).execute(&mut *self.db).await?;
            }
        }
        sqlx::query(
            "INSERT INTO replays (turn, server, shadow, at, chance, pick, verdict, skipped, flaky, best)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
        )
        .bind(job.turn)
        .bind(&job.server)
        .bind(&replay.shadow)
        .bind(system::now().max(work.begun))
        .bind(replay.chance)
        .bind(replay.pick.as_deref().map(bounded_name))
        .bind(replay.result.ok().map(|verdict| verdict.to_string()))
        .bind(replay.result.err().map(|skip| skip.to_string()))
        .bind(i64::from(replay.is_flaky))
        .bind(replay.best.as_deref().map(bounded_name))
        .execute(&mut *self.db)
        .await?;
        tally(1).bind(job.turn).bind(&job.server).bind(&replay.shadow).execute(&mut *self.db).await?;
        if replay.result == Ok(Verdict::AgreeNone) {
            sqlx::query("UPDATE turns SET maybe_unrelated = 1 WHERE key = $1")
                .bind(job.turn)
                .execute(&mut *self.db)
                .await?;
        }
        if replay_counted == 0 && work.stored.is_none() {
            self.count(job, replay);
        }
        self.end_wait(job.turn, &job.server, &work.all_shadows).await
    }

    fn count(&mut self, job: &Job, replay: &Replay) {
        let verdict = match replay.result {
            Ok(verdict) => verdict,
            Err(skip) => return self.totals.add(Counter::Skips, &[&job.server, skip.into()], 1),
        };
        let host = hosts::label(job.host.as_deref());
        self.totals.add(
            Counter::Replays,
            &[&job.server, host, &job.source, &replay.shadow, job.route.into(), verdict.into()],
            1,
        );
        if let (Verdict::Disagree | Verdict::Detour, Some(chosen), Some(picked)) =
            (verdict, job.calls.first(), &replay.pick)
        {
            self.totals.add(Counter::Confusions, &[&job.server, &replay.shadow, chosen, &bounded_name(picked)], 1);
        }
    }
}
