//! Pairs that wait for the shadow. A worker leases them, so that each verdict is stored once.

use std::sync::Arc;

use anyhow::{Context, Result};
use sqlx::Row;

use super::totals::Counter;
use super::{Change, Store, parsed};
use crate::routing::catalog::Catalog;
use crate::routing::turn::Route;
use crate::routing::verdict::{Skip, Verdict};
use crate::routing::{MINUTE, Millis};
use crate::{hosts, system};

/// How long a worker that lives but hangs keeps its pairs. One that has died loses them at once.
const LEASE: Millis = 10 * MINUTE;

#[derive(Debug, Clone)]
pub struct Job {
    turn: i64,
    server: String,
    host: Option<String>,
    source: String,
    /// The turn's id, with its session's where the host named one: many sessions have a turn "1".
    pub name: String,
    pub route: Route,
    pub calls: Vec<String>,
    pub text: String,
    /// The text of the session's turn before this one.
    pub previous: Option<String>,
    pub catalog: Arc<Catalog>,
}

#[derive(Debug, Clone, PartialEq)]
pub struct Replay {
    pub shadow: String,
    pub chance: f64,
    pub pick: Option<String>,
    pub is_flaky: bool,
    pub result: Result<Verdict, Skip>,
}

impl Store {
    /// How many pairs wait for the shadow.
    pub async fn backlog(&self) -> Result<i64> {
        Ok(sqlx::query_scalar("SELECT COUNT(*) FROM pairs WHERE state = 'waiting'").fetch_one(&self.pool).await?)
    }

    /// Leases up to `most` of the oldest waiting pairs to the worker whose presence is `owner`.
    pub async fn claim(&self, owner: &str, most: i64) -> Result<Vec<Job>> {
        let any = sqlx::query("SELECT turn FROM pairs WHERE state = 'waiting' LIMIT 1");
        if any.fetch_optional(&self.pool).await?.is_none() {
            return Ok(Vec::new());
        }
        let owners = "SELECT DISTINCT lease_owner FROM pairs WHERE state = 'waiting' AND lease_owner IS NOT NULL";
        for dead in self.gone(sqlx::query_scalar(owners).fetch_all(&self.pool).await?) {
            self.release(&dead).await?;
        }
        let mut change = self.change().await?;
        let mut leased: Vec<(i64, String)> = sqlx::query_as(
            "UPDATE pairs SET lease_owner = $1, lease_until = $2 + $3 WHERE (turn, server) IN (
                 SELECT turn, server FROM pairs
                 WHERE state = 'waiting' AND (lease_owner IS NULL OR lease_owner = $1 OR lease_until < $2)
                 ORDER BY turn LIMIT $4)
             RETURNING turn, server",
        )
        .bind(owner)
        .bind(system::now())
        .bind(LEASE)
        .bind(most)
        .fetch_all(&mut *change.db)
        .await?;
        leased.sort();
        let mut jobs = Vec::new();
        for (turn, server) in leased {
            jobs.push(change.job(turn, server).await?);
        }
        change.commit().await?;
        Ok(jobs)
    }

    pub async fn release(&self, owner: &str) -> Result<()> {
        let release = sqlx::query("UPDATE pairs SET lease_owner = NULL WHERE state = 'waiting' AND lease_owner = $1");
        release.bind(owner).execute(&self.pool).await?;
        Ok(())
    }

    /// Stores the replays of pairs that `owner` still holds.
    pub async fn finish(&self, owner: &str, done: &[(Job, Replay)]) -> Result<()> {
        let mut change = self.change().await?;
        for (job, replay) in done {
            change.finish(owner, job, replay).await?;
        }
        change.commit().await
    }

    /// Notes whether a shadow answered when it was last asked.
    pub async fn note_shadow(&self, name: &str, problem: Option<&str>) -> Result<()> {
        let note = sqlx::query("INSERT INTO shadows VALUES ($1, $2) ON CONFLICT (name) DO UPDATE SET problem = $2");
        note.bind(name).bind(problem).execute(&self.pool).await?;
        Ok(())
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
                 SELECT text FROM turns AS before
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

    async fn finish(&mut self, owner: &str, job: &Job, replay: &Replay) -> Result<()> {
        let replays_counted: Option<i64> = sqlx::query_scalar(
            "UPDATE pairs SET state = 'done', lease_owner = NULL, replay_counted = replay_counted + 1
             WHERE turn = $1 AND server = $2 AND state = 'waiting' AND lease_owner = $3 RETURNING replay_counted",
        )
        .bind(job.turn)
        .bind(&job.server)
        .bind(owner)
        .fetch_optional(&mut *self.db)
        .await?;
        let Some(replays_counted) = replays_counted else { return Ok(()) };
        sqlx::query(
            "INSERT INTO replays (turn, server, shadow, at, chance, pick, verdict, skipped, flaky)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9)",
        )
        .bind(job.turn)
        .bind(&job.server)
        .bind(&replay.shadow)
        .bind(system::now())
        .bind(replay.chance)
        .bind(&replay.pick)
        .bind(replay.result.ok().map(|verdict| verdict.to_string()))
        .bind(replay.result.err().map(|skip| skip.to_string()))
        .bind(i64::from(replay.is_flaky))
        .execute(&mut *self.db)
        .await?;
        if replays_counted == 1 {
            self.count(job, replay);
        }
        Ok(())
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
            self.totals.add(Counter::Confusions, &[&job.server, &replay.shadow, chosen, picked], 1);
        }
    }
}
