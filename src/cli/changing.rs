//! What `init` and `apply` have in common: each shows its changes to hosts' files, asks, and can take them out again.

use std::cell::Cell;
use std::path::Path;

use anyhow::{Result, ensure};

use super::print;
use crate::config::{Home, applied};
use crate::hosts::places::Places;
use crate::hosts::{self, Host};
use crate::routing::model::text::counted;
use crate::setup::{Journal, Undo};
use crate::system::notice;

/// Goes through files one by one. One that fails is named and left, and holds up no other.
pub struct Changing {
    pub home: Home,
    pub places: Places,
    is_dry_run: bool,
    is_agreed: bool,
    failures: Cell<usize>,
}

impl Changing {
    pub fn new(is_dry_run: bool, is_agreed: bool) -> Result<Self> {
        Ok(Self { home: Home::locate()?, places: Places::here()?, is_dry_run, is_agreed, failures: Cell::new(0) })
    }

    pub fn attempt<T>(&self, path: &Path, result: Result<T>) -> Option<T> {
        self.attempt_in(&self.places.show(path), result)
    }

    pub fn attempt_in<T>(&self, place: &str, result: Result<T>) -> Option<T> {
        if let Err(error) = &result {
            self.failures.update(|failures| failures + 1);
            notice(format!("{place} was not touched: {error:#}"));
        }
        result.ok()
    }

    /// Fails if any attempt has.
    pub fn finish(&self) -> Result<()> {
        let files = counted(self.failures.get(), "file");
        ensure!(self.failures.get() == 0, "{files} could not be changed; make the corrections and run this again");
        Ok(())
    }

    pub fn confirm(&self, hosts: impl Iterator<Item = &'static Host>, files: usize) -> Result<bool> {
        for warning in hosts.filter_map(|host| host.before_init) {
            print(format!("{warning}\n\n"))?;
        }
        if self.is_dry_run {
            return print("This was a dry run: nothing was changed.\n").map(|()| false);
        } else if self.is_agreed {
            return Ok(true);
        }
        let agrees = super::confirm(&format!("Change {}?", counted(files, "file")))?;
        print(if agrees { "\n" } else { "Nothing was changed.\n" }).map(|()| agrees)
    }

    /// Returns what came of it, in words, if it was allowed to go on.
    pub fn take_out(&self, due: &[Journal], undo: Undo) -> Result<Option<String>> {
        let mut readable = Vec::new();
        for journal in due {
            let Some(changes) = self.attempt(&journal.path, journal.preview_undo(undo)) else { continue };
            let title = hosts::find(&journal.host).map_or(journal.host.as_str(), |host| host.title);
            show(title, &self.places.show(&journal.path), &changes)?;
            readable.push(journal);
        }
        let hosts = hosts::all().filter(|host| readable.iter().any(|journal| journal.host == host.id));
        if readable.is_empty() || !self.confirm(hosts, readable.len())? {
            return Ok(None);
        }
        readable.retain(|journal| self.attempt(&journal.path, journal.undo(&self.home, undo)) == Some(true));
        let left = Journal::all(&self.home)?;
        applied::forget(&self.home, |one| {
            !one.is_by_hand && !left.iter().any(|journal| journal.findings().any(|id| id == one.finding))
        })?;
        Ok(Some(match readable.len() {
            0 => "No file was changed.".into(),
            files => format!("Restored {}. Restart those hosts.", counted(files, "file")),
        }))
    }
}

pub fn show(host: &str, place: &str, texts: &[String]) -> Result<()> {
    let body: String = texts.iter().flat_map(|text| text.lines()).map(|line| format!("  {line}\n")).collect();
    if body.is_empty() { Ok(()) } else { print(format!("{host}: {place}\n{body}\n")) }
}
