//! A pair's life: open while its turn goes on, then counted, then waiting for the shadow or skipped.

use anyhow::Result;
use sqlx::Row;

use super::totals::Counter;
use super::turns::TurnRow;
use super::{Change, Store, parsed};
use crate::hosts;
use crate::routing::Millis;
use crate::routing::conversation::Step;
use crate::routing::turn::{Route, Source};
use crate::routing::verdict::{Ended, Skip};

const PAIRS_PER_CHANGE: i64 = 2000;

/// A call's turn, server, tool, time, writer and mishap.
type CallRow = (i64, Option<String>, String, Millis, Option<String>, Option<String>);

pub(super) struct NewPair<'a> {
    pub turn: i64,
    pub server: &'a str,
    pub at: Millis,
    pub catalog: Option<&'a str>,
    pub route: Route,
    pub calls: &'a [&'a str],
    pub due_at: Millis,
    /// Whether a turn without a call would have been seen in this one's place.
    pub is_watched: bool,
    pub is_unfinished: bool,
    /// History stays out of the counters, which tell what is happening now.
    pub is_history: bool,
    pub has_text: bool,
}

impl<'a> NewPair<'a> {
    /// For a turn that has just been stored, and is due at once.
    pub fn new(turn: &TurnRow, server: &'a str, route: Route, calls: &'a [&'a str]) -> Self {
        let (at, has_text) = (turn.known.last_at, turn.had_text());
        Self {
            turn: turn.key,
            server,
            at,
            catalog: None,
            route,
            calls,
            due_at: 0,
            is_watched: false,
            is_unfinished: false,
            is_history: false,
            has_text,
        }
    }
}

/// The host's own account of a turn decides. The wire adds the calls to servers that it leaves out, and how calls ended.
fn steps_of(turn: i64, calls: &[CallRow]) -> Result<Vec<Step>> {
    let (own, merged): (Vec<&CallRow>, Vec<&CallRow>) = calls.iter().partition(|call| call.0 == turn);
    let added = merged.iter().filter(|call| own.iter().all(|told| told.1 != call.1));
    let step = |call: &&CallRow| {
        let twins: Vec<_> = merged
            .iter()
            .filter(|seen| call.0 == turn && (&seen.1, &seen.2) == (&call.1, &call.2))
            .map(|seen| &seen.5)
            .collect();
        let on_wire =
            twins.first().filter(|first| twins.iter().all(|other| other == *first)).and_then(|mishap| mishap.as_ref());
        Ok(Step {
            mishap: call.5.as_ref().or(on_wire).map(|name| parsed(name)).transpose()?,
            ..Step::new(call.1.as_deref(), &call.2)
        })
    };
    own.iter().chain(added).map(step).collect()
}

impl Store {
    /// Ends the turns that only wait to have been idle for long enough.
    pub async fn settle_wire_turns(&self) -> Result<()> {
        self.settle(crate::system::now() + crate::routing::joining::IDLE).await
    }

    /// When the next open turn ends or the next verdict settles, if nothing else happens.
    pub async fn next_due(&self) -> Result<Millis> {
        let next = sqlx::query_as(
            "SELECT (SELECT MIN(due_at) FROM pairs WHERE state = 'open'), (SELECT MIN(due_at) FROM replays WHERE due_at IS NOT NULL)",
        );
        let (turn, verdict): (Option<Millis>, Option<Millis>) = next.fetch_one(&self.pool).await?;
        Ok(turn.into_iter().chain(verdict).min().unwrap_or(Millis::MAX))
    }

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
    /// Adds the pair, or brings it up to date. One that changes is open again and loses its verdict.
    pub(super) async fn put_pair(&mut self, pair: NewPair<'_>) -> Result<()> {
        let calls = serde_json::to_string(pair.calls)?;
        let stored: (String, String, i64, Option<String>, String, i64) = sqlx::query_as(
            "INSERT INTO pairs (turn, server, at, catalog, route, calls, due_at, watched, unfinished, counted, replay_counted, state)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10, $10, 'open')
             ON CONFLICT (turn, server) DO UPDATE SET due_at = $7, catalog = COALESCE(pairs.catalog, $4)
             RETURNING route, calls, unfinished, skipped, state, watched",
        )
        .bind(pair.turn)
        .bind(pair.server)
        .bind(pair.at)
        .bind(pair.catalog)
        .bind(pair.route.to_string())
        .bind(&calls)
        .bind(pair.due_at)
        .bind(i64::from(pair.is_watched))
        .bind(i64::from(pair.is_unfinished))
        .bind(i64::from(pair.is_history))
        .fetch_one(&mut *self.db)
        .await?;
        let (route, stored_calls, unfinished, skipped, state, watched) = stored;
        if (watched != 0) != pair.is_watched {
            self.tally_pair(-1, pair.turn, pair.server).await?;
            let flip = sqlx::query("UPDATE pairs SET watched = 1 - watched WHERE turn = $1 AND server = $2");
            flip.bind(pair.turn).bind(pair.server).execute(&mut *self.db).await?;
            self.tally_pair(1, pair.turn, pair.server).await?;
        }
        let text_changed = state != "open" && pair.has_text == (skipped.as_deref() == Some(Skip::NoText.into()));
        if route == pair.route.to_string()
            && stored_calls == calls
            && (unfinished != 0) == pair.is_unfinished
            && !text_changed
        {
            return Ok(());
        }
        self.drop_replays(pair.turn, pair.server).await?;
        sqlx::query(
            "UPDATE pairs SET route = $3, calls = $4, unfinished = $5, state = 'open', skipped = NULL
             WHERE turn = $1 AND server = $2",
        )
        .bind(pair.turn)
        .bind(pair.server)
        .bind(pair.route.to_string())
        .bind(calls)
        .bind(i64::from(pair.is_unfinished))
        .execute(&mut *self.db)
        .await?;
        Ok(())
    }

    /// Has a turn that has ended be judged afresh.
    pub(super) async fn reopen(&mut self, turn: i64) -> Result<()> {
        let ended = sqlx::query_scalar(
            "UPDATE pairs SET state = 'open', skipped = NULL WHERE turn = $1 AND state || '' <> 'open'
             AND EXISTS (SELECT 1 FROM turns WHERE key = $1 AND text IS NOT NULL) RETURNING server",
        );
        for server in ended.bind(turn).fetch_all(&mut *self.db).await? as Vec<String> {
            self.drop_replays(turn, &server).await?;
        }
        Ok(())
    }

    /// Takes a pair's verdicts and its turn's leases away. Returns whether the counters hold one of those verdicts.
    pub(super) async fn drop_replays(&mut self, turn: i64, server: &str) -> Result<bool> {
        let query = |sql| sqlx::query(sql).bind(turn).bind(server);
        sqlx::query("DELETE FROM leases WHERE turn = $1").bind(turn).execute(&mut *self.db).await?;
        let due =
            sqlx::query_scalar("SELECT due_at FROM replays WHERE turn = $1 AND server = $2").bind(turn).bind(server);
        let due: Vec<Option<Millis>> = due.fetch_all(&mut *self.db).await?;
        if !due.is_empty() {
            self.tally_pair(-1, turn, server).await?;
            query("DELETE FROM replays WHERE turn = $1 AND server = $2").execute(&mut *self.db).await?;
        }
        let was_counted = due.contains(&None);
        if was_counted {
            query("UPDATE pairs SET replay_counted = 1 WHERE turn = $1 AND server = $2").execute(&mut *self.db).await?;
        }
        Ok(was_counted)
    }

    pub(super) async fn drop_other_pairs(&mut self, turn: i64, is_kept: impl Fn(&String) -> bool) -> Result<()> {
        let servers = sqlx::query_scalar("SELECT server FROM pairs WHERE turn = $1").bind(turn);
        for server in (servers.fetch_all(&mut *self.db).await? as Vec<String>).iter().filter(|server| !is_kept(server))
        {
            self.drop_replays(turn, server).await?;
            for sql in [
                "DELETE FROM pairs WHERE turn = $1 AND server = $2",
                "DELETE FROM labels WHERE turn = $1 AND server = $2",
            ] {
                sqlx::query(sql).bind(turn).bind(server).execute(&mut *self.db).await?;
            }
        }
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

    /// Brings the pairs of changed turns up to date.
    pub(super) async fn refresh_stale(&mut self) -> Result<()> {
        while let Some(turn) = self.stale.pop_first() {
            match self.host_turn(turn).await? {
                Some(told) => self.reconcile(told).await?,
                None => self.refresh(turn).await?,
            }
        }
        Ok(())
    }

    async fn refresh(&mut self, turn: i64) -> Result<()> {
        let mut calls: Vec<CallRow> = sqlx::query_as(
            "SELECT turn, server, tool, at, writer, mishap FROM calls
             WHERE turn IN (SELECT key FROM turns WHERE merged_into = $1 UNION ALL SELECT $1) ORDER BY key",
        )
        .bind(turn)
        .fetch_all(&mut *self.db)
        .await?;
        // One edge's calls come in their order, whatever its clock does. Those of several replicas do not.
        let mut writers = calls.iter().filter_map(|call| call.4.as_ref());
        if writers.next().is_some_and(|first| writers.any(|other| other != first)) {
            calls.sort_by_key(|call| call.3);
        }
        let steps = steps_of(turn, &calls)?;
        let pairs =
            sqlx::query("SELECT server, due_at, watched, turns.* FROM pairs JOIN turns ON key = turn WHERE turn = $1");
        for (at, row) in pairs.bind(turn).fetch_all(&mut *self.db).await?.iter().enumerate() {
            let (server, stored): (&str, _) = (row.try_get("server")?, TurnRow::read(row)?);
            if at == 0 {
                self.save_steps(turn, &steps, stored.known.source == Source::Api).await?;
            }
            let tools: Vec<&str> =
                steps.iter().filter(|step| step.is_on(server)).map(|step| step.tool.as_str()).collect();
            let pair = NewPair::new(&stored, server, Route::of(tools.len(), calls.len()), &tools);
            self.put_pair(NewPair {
                due_at: row.try_get("due_at")?,
                is_watched: row.try_get::<i64, _>("watched")? != 0,
                ..pair
            })
            .await?;
        }
        Ok(())
    }

    async fn settle(&mut self, time: Millis) -> Result<()> {
        let due = sqlx::query(
            "SELECT turn, server, catalog, route, calls, counted, unfinished, source, host, steps, COALESCE(LENGTH(text), 0) AS length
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
            let is_unfinished = row.try_get::<i64, _>("unfinished")? != 0;
            let steps: Vec<Step> = serde_json::from_str(row.try_get::<Option<&str>, _>("steps")?.unwrap_or("[]"))?;
            let has_text = row.try_get::<i64, _>("length")? > 0;
            let skipped = Ended { server, steps: &steps, has_text, is_unfinished, is_catalogued: explains }.skip();
            sqlx::query(
                "UPDATE pairs SET state = $3, skipped = $4, catalog = $5, counted = counted | (1 - unfinished)
                 WHERE turn = $1 AND server = $2",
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
                // A turn whose route is not known is no turn with the route `none`.
                self.totals.add(
                    Counter::Turns,
                    &[server, host, row.try_get("source")?, row.try_get("route")?],
                    i64::from(!is_unfinished),
                );
                if let Some(skip) = skipped {
                    self.totals.add(Counter::Skips, &[server, skip.into()], 1);
                }
            }
        }
        Ok(())
    }
}
