//! The turns that are under way in excluded folders. Hooks see the folder, and tell the edges, which may have been started
//! anywhere. Each session has an empty file that is named for its host, and whose time is when its turn ends.

use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use crate::config::Home;
use crate::routing::account::ABANDONED;
use crate::routing::hook::{HookEvent, Step};
use crate::routing::{MINUTE, Millis, short_hash};
use crate::system::{self, files};

const FOLDER: &str = "excluded";

/// Each session's file, and the end of its turn.
fn all(home: &Home) -> impl Iterator<Item = (fs::DirEntry, Millis)> + use<> {
    fs::read_dir(home.run(FOLDER)).into_iter().flatten().flatten().filter_map(|file| {
        let end = file.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?;
        Some((file, system::millis(end)))
    })
}

/// Notes an event that a hook has heard in an excluded folder.
pub fn note(home: &Home, at: Millis, event: &HookEvent) -> io::Result<()> {
    for (file, _) in all(home).filter(|(_, end)| *end < at - MINUTE) {
        let _ = fs::remove_file(file.path());
    }
    let is_over = matches!(event.step, Step::Stop(_) | Step::Abort) && event.agent.is_none();
    let end = if is_over { at } else { at + ABANDONED };
    files::create_private_dir(&home.run(FOLDER))?;
    let file =
        files::private().open(home.run(FOLDER).join(format!("{}.{}", event.host, short_hash(&event.session))))?;
    file.set_modified(UNIX_EPOCH + Duration::from_millis(end.unsigned_abs()))
}

/// The hosts that may have had such a turn at a time.
pub fn hosts_at(home: &Home, at: Millis) -> impl Iterator<Item = String> + use<> {
    let running = all(home).filter(move |(_, end)| (at..=at + ABANDONED + MINUTE).contains(end));
    running.filter_map(|(file, _)| Some(file.path().file_stem()?.to_str()?.to_owned()))
}
