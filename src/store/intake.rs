//! Takes the spool into the store. A file that is taken in twice changes nothing the second time.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use super::fault::Fault;
use super::totals::Counter;
use super::wire::{Edge, process_of};
use super::{Change, Store};
use crate::routing::Millis;
use crate::routing::event::{Connection, Event, What};
use crate::spool::{self, Header};
use crate::system::{self, locks};

/// A change takes no further file after this long, so that other writers get their turn.
const LONGEST_CHANGE: Duration = Duration::from_secs(1);

impl Store {
    /// Brings the store up to date with the spool and the clock. True if the spool held anything.
    pub async fn take_in(&self) -> Result<bool> {
        self.catch_up(true).await
    }

    pub(super) async fn take_in_whatever_the_size(&self) -> Result<bool> {
        self.catch_up(false).await
    }

    async fn catch_up(&self, is_limited: bool) -> Result<bool> {
        let lock = self.home.run("intake.lock");
        let _turn = tokio::task::spawn_blocking(move || locks::wait_for(&lock)).await??;
        if self.foreign_spool().await?.is_some() {
            return Ok(false);
        }
        let was_fed = self.take_files(is_limited).await?;
        let killed = self.writers_gone().await?;
        if !killed.is_empty() {
            // Their last files may have come since, and no more can.
            self.take_files(is_limited).await?;
            let mut change = self.change().await?;
            for writer in &killed {
                change.bury(writer).await?;
            }
            change.commit().await?;
        }
        self.settle(system::now()).await?;
        self.settle_verdicts(system::now()).await?;
        Ok(was_fed)
    }

    async fn take_files(&self, is_limited: bool) -> Result<bool> {
        let files = spool::waiting(&self.home.spool());
        let mut rest = files.as_slice();
        while !rest.is_empty() {
            if is_limited {
                self.check_room().await?;
            }
            let taken = match self.take_some(rest).await {
                // One file that the database will never take must not hold up all that follow it.
                Err(error) if Fault::of(&error) == Some(Fault::BadRow) => match self.take_some(&rest[..1]).await {
                    Err(error) if Fault::of(&error) == Some(Fault::BadRow) => set_aside(&rest[0]).map(|()| 1),
                    taken => taken,
                },
                taken => taken,
            };
            rest = &rest[taken?..];
        }
        spool::note_room(&self.home.spool());
        Ok(!files.is_empty())
    }

    /// Takes the first files in with one change, and returns how many.
    async fn take_some(&self, files: &[PathBuf]) -> Result<usize> {
        let mut change = self.change().await?;
        let (begun, mut taken, mut unreadable, mut seen) = (Instant::now(), Vec::new(), Vec::new(), 0);
        while let Some(path) = files.get(seen).filter(|_| seen == 0 || begun.elapsed() < LONGEST_CHANGE) {
            seen += 1;
            match spool::read(path) {
                Ok(Some((header, batch))) => {
                    change.take_file(&header, batch).await?;
                    taken.push(path);
                }
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                // Such as one that a hook left under sudo, or that a power cut emptied.
                Ok(None) => unreadable.push(path),
                Err(error) if matches!(error.kind(), ErrorKind::PermissionDenied | ErrorKind::IsADirectory) => {
                    unreadable.push(path)
                }
                Err(error) => return Err(error).with_context(|| format!("cannot read {}", path.display())),
            }
        }
        for (writer, last_seq) in unreadable.iter().filter_map(|path| spool::named_for(path)) {
            change.count_lost_file(writer, last_seq).await?;
        }
        change.commit().await?;
        unreadable.into_iter().try_for_each(|path| set_aside(path))?;
        for path in taken {
            fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        Ok(seen)
    }

    async fn writers_gone(&self) -> Result<Vec<String>> {
        let open =
            sqlx::query_scalar("SELECT id FROM writers WHERE closed_at IS NULL AND home = $1").bind(self.home_id());
        Ok(self.gone(open.fetch_all(&self.pool).await?))
    }

    /// Those of some of this home's processes, by their ids, that have ended.
    pub(super) fn gone(&self, mut ids: Vec<String>) -> Vec<String> {
        let alive: HashSet<String> = locks::present(&self.home.presences());
        ids.retain(|id| !alive.contains(process_of(id)));
        ids
    }
}

fn set_aside(path: &Path) -> Result<()> {
    tracing::warn!("{} cannot be taken in, and was set aside", path.display());
    Ok(fs::rename(path, path.with_extension(spool::BROKEN))?)
}

impl Change {
    async fn take_file(&mut self, header: &Header, events: Vec<Event>) -> Result<()> {
        match &header.connection {
            Some(connection) => self.take_edge_file(&header.writer, connection, events).await,
            None => self.take_hook_file(&header.writer, events).await,
        }
    }

    /// A file's name has the number of its last event, so what it held can be counted. A writer whose row is gone or
    /// was never made gets one, so that a later file of its own does not count the same gap.
    async fn count_lost_file(&mut self, writer: &str, last_seq: i64) -> Result<()> {
        let known = sqlx::query_scalar("SELECT last_seq FROM writers WHERE id = $1").bind(writer);
        let lost = last_seq - known.fetch_optional(&mut *self.db).await?.unwrap_or(0);
        if lost > 0 {
            let note = sqlx::query(
                "INSERT INTO writers (id, server, last_seq, dropped, opened_at, seen_at, closed_at, home) VALUES ($1, '', $2, $3, $4, $4, $4, $5)
                 ON CONFLICT (id) DO UPDATE SET last_seq = $2, dropped = writers.dropped + $3",
            );
            note.bind(writer)
                .bind(last_seq)
                .bind(lost)
                .bind(system::now())
                .bind(&self.home)
                .execute(&mut *self.db)
                .await?;
            self.totals.add(Counter::EventsDropped, &[], lost);
        }
        Ok(())
    }

    async fn take_hook_file(&mut self, writer: &str, events: Vec<Event>) -> Result<()> {
        if !self.mark(writer, None).await? {
            return Ok(());
        }
        let dropped = events.last().map_or(0, |last| last.seq - events.len() as i64);
        self.totals.add(Counter::EventsDropped, &[], dropped.max(0));
        for event in events {
            match event.what {
                What::Hook(hook) => self.hook_event(writer, event.at, hook).await?,
                What::Paused => self.recording_paused(event.at).await?,
                _ => {}
            }
        }
        self.has_news_from_hosts = true;
        Ok(())
    }

    async fn take_edge_file(&mut self, writer: &str, connection: &Connection, events: Vec<Event>) -> Result<()> {
        let known = sqlx::query_as("SELECT last_seq, host FROM writers WHERE id = $1").bind(writer);
        let known: Option<(i64, Option<String>)> = known.fetch_optional(&mut *self.db).await?;
        let last_seq = known.as_ref().map_or(0, |(last_seq, _)| *last_seq);
        let (Some(first), Some(last)) = (events.first(), events.last().filter(|last| last.seq > last_seq)) else {
            return Ok(());
        };
        let dropped = last.seq - last_seq - events.iter().filter(|event| event.seq > last_seq).count() as i64;
        self.totals.add(Counter::EventsDropped, &[], dropped.max(0));
        self.note_server(&connection.server, connection.command.as_deref()).await?;
        sqlx::query(
            "INSERT INTO writers (id, server, host, last_seq, dropped, opened_at, seen_at, parent, home, hidden)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)
             ON CONFLICT (id) DO UPDATE
             SET server = $2, parent = $8, host = $3, last_seq = $4, dropped = writers.dropped + $5, seen_at = $7,
                 closed_at = NULL, hidden = $10",
        )
        .bind(writer)
        .bind(&connection.server)
        .bind(&connection.host)
        .bind(last.seq)
        .bind(dropped)
        .bind(first.at)
        .bind(last.at)
        .bind(connection.parent.map(i64::from))
        .bind(&self.home)
        .bind((!connection.hidden.is_empty()).then(|| serde_json::to_string(&connection.hidden)).transpose()?)
        .execute(&mut *self.db)
        .await?;
        let is_about_calls = |event: &Event| matches!(event.what, What::Call(_) | What::Ended(_) | What::Alive);
        let has_only_calls =
            known.is_some_and(|(_, host)| host == connection.host) && events.iter().all(is_about_calls);
        self.recheck_host_turns(first.at, last.at, has_only_calls).await?;
        let mut latest_caller = None;
        for Event { at, caller, what, .. } in events {
            let edge = Edge::new(writer, connection, caller.as_ref());
            if caller.is_some() && caller != latest_caller {
                self.note_caller(&edge, at).await?;
                latest_caller.clone_from(&caller);
            }
            match what {
                What::Alive | What::Hook(_) | What::Paused => {}
                What::Catalog(listing) => self.note_catalog(&edge, &listing.into(), at).await?,
                What::Listed(hash) => self.note_listing(&edge, &hash, at).await?,
                What::Call(call) => self.wire_call(&edge, at, call).await?,
                What::Ended(ending) => self.wire_ending(&edge.writer, &ending).await?,
                What::Closed => self.wire_closed(&edge.writer, at).await?,
            }
        }
        Ok(())
    }

    async fn note_caller(&mut self, edge: &Edge<'_>, at: Millis) -> Result<()> {
        let note = sqlx::query(
            "INSERT INTO writers (id, server, host, last_seq, dropped, opened_at, seen_at, home)
             VALUES ($1, $2, $3, 0, 0, $4, $4, $5)
             ON CONFLICT (id) DO UPDATE SET host = $3, seen_at = $4, closed_at = NULL",
        );
        note.bind(&edge.writer)
            .bind(edge.server)
            .bind(edge.host)
            .bind(at)
            .bind(&self.home)
            .execute(&mut *self.db)
            .await?;
        Ok(())
    }
}
