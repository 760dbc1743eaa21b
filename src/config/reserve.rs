//! Deleting takes room too. So a home holds some from its first event on, which `purge` gives up while it runs.

use std::io::{Seek, SeekFrom, Write};

use anyhow::{Result, anyhow};

use crate::config::Home;
use crate::system::files;

const FILE: &str = "reserve";
const SIZE: u64 = 1 << 20;

/// Holds room on the disk for a later purge, as far as there is room to hold.
pub fn keep(home: &Home) {
    let path = home.run(FILE);
    let held = path.metadata().map_or(0, |file| file.len());
    let fill = || -> Result<()> {
        // Random bytes, since a file system may take no room for zeros.
        let mut bytes = vec![0; (SIZE - held) as usize];
        getrandom::fill(&mut bytes).map_err(|error| anyhow!("{error}"))?;
        files::create_private_dir(&home.run(""))?;
        let mut file = files::private().open(&path)?;
        file.seek(SeekFrom::Start(held))?;
        Ok(file.write_all(&bytes)?)
    };
    if held < SIZE && fill().is_err() {
        tracing::debug!("there is no room for all of {}", path.display());
    }
}

/// Returns whether there was one.
pub fn give_up(home: &Home) -> bool {
    std::fs::remove_file(home.run(FILE)).is_ok()
}

/// Lends the room that is held for a purge to some small writes that must not fail on a full disk.
pub fn lend<T>(home: &Home, write: impl FnOnce() -> T) -> T {
    let was_held = give_up(home);
    let written = write();
    if was_held {
        keep(home);
    }
    written
}
