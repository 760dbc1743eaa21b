//! A pause in recording. It is a file, so that every edge and hook sees it at once and it outlasts a restart.

use std::time::{SystemTime, UNIX_EPOCH};

use anyhow::Result;

use crate::config::{Home, blackouts};
use crate::routing::Millis;
use crate::routing::privacy::blackout::Blackout;
use crate::system::{self, files};

/// When the last pause began, unless it has been resumed.
fn start(home: &Home) -> Option<SystemTime> {
    home.pause().metadata().and_then(|file| file.modified()).ok()
}

/// The last pause, which may be over, unless it has been resumed. A file that names no time is a pause without an end.
pub fn last(home: &Home) -> Option<Blackout> {
    let from = system::millis(start(home)?.duration_since(UNIX_EPOCH).unwrap_or_default());
    let until = std::fs::read_to_string(home.pause()).ok().and_then(|time| time.trim().parse().ok());
    Some(Blackout::of_all(from, until.unwrap_or(Millis::MAX)))
}

fn until(home: &Home) -> Option<Millis> {
    last(home).map(|pause| pause.until).filter(|until| *until > system::now())
}

pub fn is_paused(home: &Home) -> bool {
    until(home).is_some()
}

/// For reports, whose numbers leave the pause out.
pub fn note(home: &Home) -> Option<String> {
    until(home).map(|until| match until {
        Millis::MAX => "Recording is paused until you run `routewatch resume`.".into(),
        _ => format!("Recording is paused until {} UTC.", system::to_the_minute(&system::timestamp(until))),
    })
}

pub fn begin(home: &Home, until: Millis) -> Result<()> {
    files::create_private_dir(home.path())?;
    let written = remember(home).and_then(|()| Ok(files::replace(&home.pause(), until.to_string().as_bytes())?));
    if let Err(error) = written {
        // An empty file takes no room on a full disk. It pauses until `resume`, and stands for the last pause too.
        system::notice(format!("the pause cannot be given an end: {error:#}"));
        let from = start(home).unwrap_or_else(SystemTime::now);
        files::private().truncate(true).open(home.pause())?.set_modified(from)?;
    }
    Ok(())
}

pub fn end(home: &Home) -> Result<()> {
    remember(home)?;
    if home.pause().exists() { Ok(files::patiently(|| std::fs::remove_file(home.pause()))?) } else { Ok(()) }
}

fn remember(home: &Home) -> Result<()> {
    let ended = last(home).map(|pause| Blackout::of_all(pause.from, pause.until.min(system::now())));
    blackouts::add(home, ended.into_iter().collect())
}
