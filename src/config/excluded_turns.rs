//! The turns under way whose words no edge may record: they are in an excluded folder, began in a pause, or were purged.
//! Each has an empty file whose time is when it ends. The file is named for a host's session, or for a hash of the words.

use std::path::Path;
use std::time::{Duration, UNIX_EPOCH};
use std::{fs, io};

use crate::config::Home;
use crate::routing::assemble::reported::ABANDONED;
use crate::routing::model::hook::{ArgumentKey, HookAction, HookEvent};
use crate::routing::model::records::TurnRecord;
use crate::routing::model::text::normalize;
use crate::routing::{MINUTE, Millis, short_hash};
use crate::system::{self, files};

const SESSIONS: &str = "excluded";
/// A name here has the length of a phrase, or 0 for a whole text, and then its keyed hash.
const WORDS: &str = "purged";

fn end_of(file: &Path) -> Option<Millis> {
    Some(system::millis(file.metadata().ok()?.modified().ok()?.duration_since(UNIX_EPOCH).ok()?))
}

fn is_running(file: &Path, at: Millis) -> bool {
    end_of(file).is_some_and(|end| (at..=at + ABANDONED + MINUTE).contains(&end))
}

/// The two parts of the name of each file whose turn may have been under way at a time.
fn running(home: &Home, folder: &str, at: Millis) -> impl Iterator<Item = (String, String)> + use<> {
    let files = fs::read_dir(home.run(folder)).into_iter().flatten().flatten();
    files
        .filter(move |file| is_running(&file.path(), at))
        .filter_map(|file| file.file_name().to_str()?.rsplit_once('.').map(|(kind, hash)| (kind.into(), hash.into())))
}

fn mark(home: &Home, folder: &str, name: &str, end: Millis) -> io::Result<()> {
    files::create_private_dir(&home.run(folder))?;
    let file = files::private().open(home.run(folder).join(name))?;
    file.set_modified(UNIX_EPOCH + Duration::from_millis(end.unsigned_abs()))
}

fn session_name(host: &str, session: &str) -> String {
    format!("{host}.{}", short_hash(session))
}

/// Removes the files of the turns that are over.
pub fn tidy(home: &Home, at: Millis) {
    for file in [SESSIONS, WORDS].into_iter().flat_map(|folder| fs::read_dir(home.run(folder))).flatten().flatten() {
        if end_of(&file.path()).is_some_and(|end| end < at - MINUTE) {
            let _ = fs::remove_file(file.path());
        }
    }
}

/// Notes an event that a hook has heard in such a turn.
pub fn note(home: &Home, at: Millis, event: &HookEvent) -> io::Result<()> {
    tidy(home, at);
    let is_over = matches!(event.step, HookAction::Stop(_) | HookAction::Abort) && event.agent.is_none();
    mark(home, SESSIONS, &session_name(&event.host, &event.session), if is_over { at } else { at + ABANDONED })
}

/// Whether the event's session is in such a turn.
pub fn includes(home: &Home, at: Millis, event: &HookEvent) -> bool {
    is_running(&home.run(SESSIONS).join(session_name(&event.host, &event.session)), at)
}

/// The hosts that may have had such a turn at a time.
pub fn hosts_at(home: &Home, at: Millis) -> impl Iterator<Item = String> + use<> {
    running(home, SESSIONS, at).map(|(host, _)| host)
}

/// Notes a turn that is purged while it may still go on, and the phrase by which it was found.
pub fn note_purged(home: &Home, turn: &TurnRecord, phrase: Option<&str>) -> io::Result<()> {
    let (key, end) = (home.argument_key()?, system::now() + ABANDONED);
    if let Some(text) = turn.text() {
        mark(home, WORDS, &format!("0.{}", key.hash(&[&normalize(text)])), end)?;
    }
    if let Some(phrase) = phrase.map(normalize) {
        mark(home, WORDS, &format!("{}.{}", phrase.len(), key.hash(&[&phrase])), end)?;
    }
    match (&turn.reported, &turn.host, turn.session()) {
        (Some(reported), Some(host), Some(session)) if reported.ended_at.is_none() => {
            mark(home, SESSIONS, &session_name(host, session), reported.ends_at())
        }
        _ => Ok(()),
    }
}

/// Whether a call's words are those of a purged turn, or hold the phrase by which one was purged.
pub fn is_purged(home: &Home, at: Millis, text: &str) -> bool {
    let holds = |key: ArgumentKey, length: usize, hash: &str| {
        let text = normalize(text);
        let length = if length == 0 { text.len() } else { length };
        (0..text.len()).filter_map(|start| text.get(start..start + length)).any(|part| key.hash(&[part]) == hash)
    };
    running(home, WORDS, at)
        .any(|(length, hash)| home.argument_key().is_ok_and(|key| holds(key, length.parse().unwrap_or(0), &hash)))
}
