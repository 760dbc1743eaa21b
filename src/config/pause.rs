//! A pause in recording. It is a file, so that every edge and hook sees it at once and it outlasts a restart.

use std::io;

use crate::config::Home;
use crate::routing::Millis;
use crate::system::{self, files};

/// When it ends. A file that names no time is a pause without an end.
pub fn until(home: &Home) -> Option<Millis> {
    let path = Some(home.pause()).filter(|path| path.exists())?;
    let until = std::fs::read_to_string(path).ok().and_then(|time| time.trim().parse().ok()).unwrap_or(Millis::MAX);
    (until > system::now()).then_some(until)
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

pub fn begin(home: &Home, until: Millis) -> io::Result<()> {
    files::create_private_dir(home.path())?;
    files::replace(&home.pause(), until.to_string().as_bytes())
}

pub fn end(home: &Home) -> io::Result<()> {
    if home.pause().exists() { std::fs::remove_file(home.pause()) } else { Ok(()) }
}
