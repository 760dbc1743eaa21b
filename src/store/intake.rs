//! Takes the spool into the store. A file that is taken in twice changes nothing the second time.

use std::collections::HashSet;
use std::fs;
use std::path::PathBuf;

use anyhow::{Context, Result};

use super::spool::{self, Header};
use super::totals::Counter;
use super::wire::{Edge, process_of};
use super::{Change, Store};
use crate::routing::Millis;
use crate::routing::catalog::Catalog;
use crate::routing::event::{Event, What};
use crate::system::{self, locks};

/// A transaction ends after about this many events, so that other writers get their turn.
const EVENTS_PER_CHANGE: usize = 5000;

impl Store {
    /// Brings the store up to date with the spool and the clock. True if the spool held anything.
    pub async fn take_in(&self) -> Result<bool> {
        let lock = self.home.run("intake.lock");
        let _turn = tokio::task::spawn_blocking(move || locks::wait_for(&lock)).await??;
        let was_fed = self.take_files().await?;
        let killed = self.writers_gone().await?;
        if !killed.is_empty() {
            // Their last files may have come since, and no more can.
            self.take_files().await?;
            let mut change = self.change().await?;
            for writer in &killed {
                change.bury(writer).await?;
            }
            change.commit().await?;
        }
        self.settle(system::now()).await?;
        Ok(was_fed)
    }

    async fn take_files(&self) -> Result<bool> {
        let files = spool::waiting(&self.home.spool());
        let mut rest = files.iter().peekable();
        while rest.peek().is_some() {
            let mut change = self.change().await?;
            let (mut taken, mut events): (Vec<&PathBuf>, usize) = (Vec::new(), 0);
            while let Some(path) = rest.next_if(|_| events < EVENTS_PER_CHANGE) {
                match spool::read(path).with_context(|| format!("cannot read {}", path.display()))? {
                    Some((header, batch)) => {
                        events += batch.len();
                        change.take_file(&header, batch).await?;
                        taken.push(path);
                    }
                    None => {
                        tracing::warn!("{} is no spool file, and was set aside", path.display());
                        fs::rename(path, path.with_extension("broken"))?;
                    }
                }
            }
            change.commit().await?;
            for path in taken {
                fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))?;
            }
        }
        Ok(!files.is_empty())
    }

    async fn writers_gone(&self) -> Result<Vec<String>> {
        let open = sqlx::query_scalar("SELECT id FROM writers WHERE closed_at IS NULL").fetch_all(&self.pool).await?;
        Ok(self.gone(open))
    }

    /// Those of some processes, by their ids, that have ended.
    pub(super) fn gone(&self, mut ids: Vec<String>) -> Vec<String> {
        let alive: HashSet<String> = locks::present(&self.home.presences());
        ids.retain(|id| !alive.contains(process_of(id)));
        ids
    }
}

impl Change {
    async fn take_file(&mut self, header: &Header, events: Vec<Event>) -> Result<()> {
        let writer = &header.writer;
        let Some(connection) = &header.connection else {
            for event in events {
                if let What::Hook(hook) = event.what {
                    self.hook_event(writer, event.at, hook).await?;
                }
            }
            self.has_news_from_hosts = true;
            return Ok(());
        };
        let known = sqlx::query_scalar("SELECT last_seq FROM writers WHERE id = $1").bind(writer);
        let last_seq: i64 = known.fetch_optional(&mut *self.db).await?.unwrap_or(0);
        let (Some(first), Some(last)) = (events.first(), events.last().filter(|last| last.seq > last_seq)) else {
            return Ok(());
        };
        let dropped = last.seq - last_seq - events.iter().filter(|event| event.seq > last_seq).count() as i64;
        self.totals.add(Counter::EventsDropped, &[], dropped.max(0));
        self.note_server(&connection.server, connection.command.as_deref()).await?;
        sqlx::query(
            "INSERT INTO writers (id, server, host, last_seq, dropped, opened_at, seen_at, parent)
             VALUES ($1, $2, $3, $4, $5, $6, $7, $8)
             ON CONFLICT (id) DO UPDATE
             SET host = $3, last_seq = $4, dropped = writers.dropped + $5, seen_at = $7, closed_at = NULL",
        )
        .bind(writer)
        .bind(&connection.server)
        .bind(&connection.host)
        .bind(last.seq)
        .bind(dropped)
        .bind(first.at)
        .bind(last.at)
        .bind(connection.parent.map(i64::from))
        .execute(&mut *self.db)
        .await?;
        self.recheck_host_turns(first.at, last.at).await?;
        let mut latest_caller = None;
        for Event { at, caller, what, .. } in events {
            let edge = Edge::new(writer, connection, caller.as_ref());
            if caller.is_some() && caller != latest_caller {
                self.note_caller(&edge, at).await?;
                latest_caller.clone_from(&caller);
            }
            match what {
                What::Alive | What::Hook(_) => {}
                What::Catalog(tools) => self.note_catalog(&edge, &Catalog::new(tools), at).await?,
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
            "INSERT INTO writers (id, server, host, last_seq, dropped, opened_at, seen_at) VALUES ($1, $2, $3, 0, 0, $4, $4)
             ON CONFLICT (id) DO UPDATE SET host = $3, seen_at = $4, closed_at = NULL",
        );
        note.bind(&edge.writer).bind(edge.server).bind(edge.host).bind(at).execute(&mut *self.db).await?;
        Ok(())
    }
}
