//! A pair's life: open while its turn goes on, then counted, then waiting for the shadow or skipped.

use anyhow::Result;
use sqlx::Row;

use super::totals::Counter;
use super::{Change, Store};
use crate::hosts;
use crate::routing::Millis;
use crate::routing::turn::Route;
use crate::routing::verdict::Skip;

const PAIRS_PER_CHANGE: i64 = 2000;

pub(super) struct NewPair<'a> {
    pub turn: i64,
    pub server: &'a str,
    pub at: Millis,
    pub catalog: Option<&'a str>,
    pub route: Route,
    pub calls: &'a [&'a str],
    pub due_at: Millis,
}

impl Store {
    /// Ends the turns that are due by `time`.
    pub async fn settle(&self, time: Millis) -> Result<()> {
        let due = || sqlx::query("SELECT turn FROM pairs WHERE state = 'open' AND due_at <= $1 LIMIT 1").bind(time);
        while due().fetch_optional(&self.pool).await?.is_some() {
            let mut change = self.change().await?;
            change.settle(time).await?;
            change.commit().await?;
        }
        Ok(())
    }
}

impl Change {
    pub(super) async fn insert_pair(&mut self, pair: NewPair<'_>) -> Result<()> {
        sqlx::query(
            "INSERT INTO pairs (turn, server, at, catalog, route, calls, due_at, state)
             VALUES ($1, $2, $3, $4, $5, $6, $7, 'open')",
        )
        .bind(pair.turn)
        .bind(pair.server)
        .bind(pair.at)
        .bind(pair.catalog)
        .bind(pair.route.to_string())
        .bind(serde_json::to_string(pair.calls)?)
        .bind(pair.due_at)
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }

    pub(super) async fn set_due(&mut self, turn: i64, due_at: Millis) -> Result<()> {
        sqlx::query("UPDATE pairs SET due_at = $2 WHERE turn = $1")
            .bind(turn)
            .bind(due_at)
            .execute(&mut *self.db)
            .await?;
        Ok(())
    }

    /// Gives the pairs of changed turns their calls and routes. One that changes is open again and loses its verdict.
    pub(super) async fn refresh_stale(&mut self) -> Result<()> {
        for turn in std::mem::take(&mut self.stale) {
            let calls: Vec<(i64, Option<String>, String)> = sqlx::query_as(
                "SELECT turn, server, tool FROM calls
                 WHERE turn IN (SELECT key FROM turns WHERE merged_into = $1 UNION ALL SELECT $1) ORDER BY key",
            )
            .bind(turn)
            .fetch_all(&mut *self.db)
            .await?;
            let servers = sqlx::query_scalar("SELECT server FROM pairs WHERE turn = $1").bind(turn);
            for server in servers.fetch_all(&mut *self.db).await? as Vec<String> {
                let here = calls.iter().filter(|call| call.1.as_ref() == Some(&server));
                let (own, merged): (Vec<_>, Vec<_>) = here.partition(|call| call.0 == turn);
                // The host's own account decides. The wire speaks where that names no call to this server.
                let tools: Vec<&str> =
                    if own.is_empty() { merged } else { own }.iter().map(|call| call.2.as_str()).collect();
                self.update_pair(turn, &server, Route::of(tools.len(), calls.len()), &tools).await?;
            }
        }
        Ok(())
    }

    async fn update_pair(&mut self, turn: i64, server: &str, route: Route, calls: &[&str]) -> Result<()> {
        let changed = sqlx::query(
            "UPDATE pairs SET route = $3, calls = $4, state = 'open', skipped = NULL, lease_owner = NULL
             WHERE turn = $1 AND server = $2 AND (route <> $3 OR calls <> $4)",
        );
        let changed = changed.bind(turn).bind(server).bind(route.to_string()).bind(serde_json::to_string(calls)?);
        if changed.execute(&mut *self.db).await?.rows_affected() > 0 {
            let replays = sqlx::query("DELETE FROM replays WHERE turn = $1 AND server = $2").bind(turn).bind(server);
            replays.execute(&mut *self.db).await?;
        }
        Ok(())
    }

    async fn settle(&mut self, time: Millis) -> Result<()> {
        let due = sqlx::query(
            "SELECT turn, server, catalog, route, calls, counted, source, host, COALESCE(LENGTH(text), 0) AS length
             FROM pairs JOIN turns ON key = turn WHERE state = 'open' AND due_at <= $1 LIMIT $2",
        );
        for row in due.bind(time).bind(PAIRS_PER_CHANGE).fetch_all(&mut *self.db).await? {
            let server: &str = row.try_get("server")?;
            let calls: Vec<String> = serde_json::from_str(row.try_get("calls")?)?;
            let choice = calls.first().map(String::as_str);
            let catalog = self.catalog_for(server, row.try_get("catalog")?, choice).await?;
            // A shadow could never agree with the choice of a tool that it is not shown.
            let explains =
                catalog.as_ref().is_some_and(|catalog| choice.is_none_or(|tool| catalog.tool(tool).is_some()));
            let skipped = match (row.try_get::<i64, _>("length")?, explains) {
                (0, _) => Some(Skip::NoText),
                (_, false) => Some(Skip::NoCatalog),
                (_, true) => None,
            };
            sqlx::query(
                "UPDATE pairs SET state = $3, skipped = $4, catalog = $5, counted = 1 WHERE turn = $1 AND server = $2",
            )
            .bind(row.try_get::<i64, _>("turn")?)
            .bind(server)
            .bind(if skipped.is_some() { "done" } else { "waiting" })
            .bind(skipped.map(|skip| skip.to_string()))
            .bind(catalog.as_ref().map(|catalog| catalog.hash()))
            .execute(&mut *self.db)
            .await?;
            if row.try_get::<i64, _>("counted")? == 0 {
                let host = hosts::label(row.try_get("host")?);
                self.totals.add(Counter::Turns, &[server, host, row.try_get("source")?, row.try_get("route")?], 1);
                if let Some(skip) = skipped {
                    self.totals.add(Counter::Skips, &[server, skip.into()], 1);
                }
            }
        }
        Ok(())
    }
}
