//! Takes the spool, posted turns and history into the store. Whatever is taken in twice changes nothing the second time.

use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::Store;
use super::backend::{self, Role};
use super::fault::Fault;
use crate::routing::Millis;
use crate::routing::assemble::{self, Delivery, Listed, Receipt, ending};
use crate::routing::model::hook::WholeTurn;
use crate::routing::model::records::Draft;
use crate::routing::model::records::connection::process_of;
use crate::routing::model::records::tags::Tag;
use crate::spool::{self, Header};
use crate::system::{self, files, locks};

/// A change takes no further file once it has this many events, which bounds its memory and lets other writers have a turn.
const EVENTS_PER_CHANGE: usize = 4000;
const EVENTS_WITHOUT_ROOM: usize = 100;

impl Store {
    /// Brings the store up to date with the spool and the clock. The result says whether the spool held anything.
    pub async fn take_in(&self) -> Result<bool> {
        self.catch_up(true).await
    }

    /// Stores all of the turns or none.
    pub async fn add_turns(&self, turns: &[WholeTurn]) -> Result<Receipt> {
        self.check_room().await?;
        self.deliver(Role::Direct, vec![Delivery::Turns(turns.into())], Millis::MAX).await
    }

    /// The result says whether the server had another catalogue before, or none.
    pub async fn add_catalog(&self, listed: &Listed) -> Result<bool> {
        self.check_room().await?;
        Ok(self.deliver(Role::Direct, vec![Delivery::Catalog(listed.clone())], Millis::MAX).await?.is_reworded)
    }

    /// Ends the turns that are due by `time`, those of traces among them.
    pub async fn settle(&self, time: Millis) -> Result<()> {
        self.take_traces(time).await?;
        self.work_off(Tag::Open, time, ending::end_due_turns).await.map(drop)
    }

    /// When the next open turn ends or the next verdict settles, if nothing else happens.
    pub async fn next_due(&self) -> Result<Millis> {
        let times =
            [self.first_time(Tag::Open).await?, self.first_time(Tag::Unsettled).await?, self.spans_due().await?];
        Ok(times.into_iter().flatten().min().unwrap_or(Millis::MAX))
    }

    /// A purge is not limited by the size of the store.
    pub(super) async fn catch_up(&self, is_limited: bool) -> Result<bool> {
        let lock = self.home.run("intake.lock");
        let _turn = tokio::task::spawn_blocking(move || locks::wait_for(&lock)).await??;
        if self.foreign_spool().await?.is_some() {
            return Ok(false);
        }
        // Ending the turns that are due takes room too, and a purge does not need it.
        if !is_limited && !self.is_shared() && !backend::has_room(&self.home) {
            return self.take_files_without_room().await;
        }
        let was_fed = self.take_files(is_limited).await?;
        let killed = self.gone(self.open_connections().await?);
        if !killed.is_empty() {
            // Their last files may have come since, and no more can.
            self.take_files(is_limited).await?;
            let killed: Vec<Delivery> = killed.into_iter().map(|writer| Delivery::Killed { writer }).collect();
            self.deliver(Role::Spool, killed, system::now()).await?;
        }
        self.settle(system::now()).await?;
        self.settle_verdicts(system::now()).await?;
        Ok(was_fed)
    }

    async fn deliver(&self, role: Role, deliveries: Vec<Delivery>, horizon: Millis) -> Result<Receipt> {
        let retention = self.retention().await?;
        let work = move |draft: &mut Draft| {
            let receipt = assemble::take_in(draft, &deliveries, horizon);
            if let Some(retention) = &retention {
                retention.date_new_turns(draft);
            }
            receipt
        };
        self.amend(role, work).await
    }

    async fn take_files(&self, is_limited: bool) -> Result<bool> {
        let files = spool::waiting(&self.home.spool());
        let mut rest = files.as_slice();
        while !rest.is_empty() {
            if is_limited {
                self.check_room().await?;
            }
            let taken = match self.take_some(rest, EVENTS_PER_CHANGE).await {
                // One file that the database will never take must not hold up all that follow it.
                Err(error) if Fault::of(&error) == Some(Fault::BadRow) => match self.take_some(rest, 0).await {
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

    /// A purge may have only the room that was held for it. So a long file goes in by small changes, with the log emptied
    /// between them, and is then taken in as always, which adds only the last of it.
    async fn take_files_without_room(&self) -> Result<bool> {
        let files = spool::waiting(&self.home.spool());
        for (place, path) in files.iter().enumerate() {
            self.empty_log(1000).await?;
            if let Ok(Some((Header { writer, connection: Some(connection), .. }, events))) = spool::read(path) {
                for events in events.chunks_exact(EVENTS_WITHOUT_ROOM) {
                    let (writer, connection) = (writer.clone(), connection.clone());
                    self.deliver(Role::Spool, vec![Delivery::Edge { writer, connection, events: events.into() }], 0)
                        .await?;
                    self.empty_log(1000).await?;
                }
            }
            self.take_some(&files[place..], 0).await?;
        }
        spool::note_room(&self.home.spool());
        self.empty_log(1000).await?;
        Ok(!files.is_empty())
    }

    /// Takes the first file in with one change, and the next ones until there are `most` events. The result counts the files.
    async fn take_some(&self, files: &[PathBuf], most: usize) -> Result<usize> {
        let (mut deliveries, mut taken, mut unreadable) = (Vec::new(), Vec::new(), Vec::new());
        let (mut seen, mut count) = (0, 0);
        while let Some(path) = files.get(seen).filter(|_| seen == 0 || count < most) {
            seen += 1;
            match spool::read(path) {
                Ok(Some((Header { writer, connection, .. }, events))) => {
                    count += events.len();
                    deliveries.push(match connection {
                        Some(connection) => Delivery::Edge { writer, connection, events },
                        None => Delivery::Hook { writer, events },
                    });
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
        deliveries.extend(unreadable.iter().filter_map(|path| spool::as_lost(path)));
        // A turn must not end while the files that are still to be read may have more of it.
        let horizon = files.get(seen).map_or(Millis::MAX, |next| spool::time_of(next).unwrap_or(0));
        self.deliver(Role::Spool, deliveries, horizon).await?;
        unreadable.into_iter().try_for_each(|path| set_aside(path))?;
        for path in taken {
            fs::remove_file(path).with_context(|| format!("cannot delete {}", path.display()))?;
        }
        Ok(seen)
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
    Ok(files::patiently(|| fs::rename(path, path.with_extension(spool::BROKEN)))?)
}
