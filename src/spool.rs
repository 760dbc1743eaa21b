//! The spool: events on their way from an edge to the store.
//!
//! Each write is a small file of its own, put in place by a rename, so a reader never meets half of one and may delete
//! what it has taken in. A file is a [`Header`] line and then one [`Event`] a line.

use std::collections::HashMap;
use std::fs;
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use crate::config::{Home, reserve};
use crate::routing::Millis;
use crate::routing::assemble::Delivery;
use crate::routing::model::event::{Caller, Connection, Event, What};
use crate::routing::model::hiding::Hiding;
use crate::system::locks::{self, Presence};
use crate::system::{self, files};

/// The format, which is part of each file's name too: a reader leaves files of a newer one for a newer reader.
const FORMAT: u32 = 1;
const ENDING: &str = ".v1.jsonl";
const FULL: &str = "full";
pub const BROKEN: &str = "broken";
const DRAFT: &str = ".draft";
/// The most that the spool may take on disk, where every file takes at least a block.
pub const CAPACITY: u64 = 256 << 20;
const BLOCK: u64 = 4096;
const KEPT_BUFFER: usize = 1 << 20;
const REMEASURE: Duration = Duration::from_secs(10);
/// Measuring costs a system call for each file. While the spool is under half full, a writer adds this much before it does so again.
const UNMEASURED: u64 = 8 << 20;

#[derive(Debug, Serialize, Deserialize)]
pub struct Header {
    pub format: u32,
    pub writer: String,
    /// Absent for a hook, which writes one event and ends.
    pub connection: Option<Connection>,
}

/// How many events a writer has not recorded.
#[derive(Debug, Clone, Copy, Default)]
pub struct Losses {
    pub skipped: usize,
    pub unwritten: usize,
}

/// The spool's size when it was last measured, and what this writer has added since.
#[derive(Clone, Copy)]
struct Size {
    measured: u64,
    at: Instant,
    added: u64,
}

impl Size {
    fn new(measured: u64) -> Self {
        Self { measured, at: Instant::now(), added: 0 }
    }

    fn is_fresh(&self) -> bool {
        self.at.elapsed() < REMEASURE || (self.measured < CAPACITY / 2 && self.added < UNMEASURED)
    }
}

pub struct SpoolWriter {
    home: Home,
    header: Header,
    presence: Option<Presence>,
    lines: Vec<u8>,
    /// The callers in those lines, with their JSON, which is half of an event.
    callers: foldhash::HashMap<u64, (Caller, String)>,
    pub losses: Losses,
    seq: i64,
    has_news: bool,
    /// The time in a file's name: its latest event's. It never steps back, since names must sort in order.
    named_at: Millis,
    size: Option<Size>,
    /// The last events were not written. The store may then lack the catalogue, so the next file begins with it.
    pub is_failing: bool,
}

impl SpoolWriter {
    pub fn new(home: &Home, connection: Option<Connection>) -> Self {
        Self {
            home: home.clone(),
            header: Header { format: FORMAT, writer: system::unique_id(), connection },
            presence: None,
            lines: Vec::new(),
            callers: Default::default(),
            losses: Losses::default(),
            seq: 0,
            has_news: true,
            named_at: 0,
            size: None,
            is_failing: false,
        }
    }

    pub fn set_host(&mut self, host: String) {
        if let Some(connection) = &mut self.header.connection {
            self.has_news |= connection.host.as_ref() != Some(&host);
            connection.host = Some(host);
        }
    }

    pub fn host(&self) -> Option<&str> {
        self.header.connection.as_ref()?.host.as_deref()
    }

    pub fn set_hidden(&mut self, hidden: Vec<Hiding>) {
        if let Some(connection) = &mut self.header.connection {
            connection.hidden = hidden;
        }
    }

    pub fn set_command(&mut self, command: String) {
        if let Some(connection) = &mut self.header.connection {
            connection.command = Some(command);
        }
    }

    pub fn append(&mut self, at: Millis, what: What) {
        self.append_for(None, at, &what);
    }

    /// `what` is a [`What`], or is written as one.
    pub fn append_for(&mut self, caller: Option<&Caller>, at: Millis, what: &impl Serialize) {
        (self.seq, self.has_news) = (self.seq + 1, true);
        self.named_at = self.named_at.max(at);
        let written = |caller: &Caller| (caller.clone(), serde_json::to_string(caller).expect("a caller is JSON"));
        let caller = caller.map(|caller| {
            let known = self.callers.entry(caller.number).or_insert_with(|| written(caller));
            if known.0 != *caller {
                *known = written(caller);
            }
            known.1.as_str()
        });
        push_event(&mut self.lines, self.seq, at, caller, what);
    }

    /// Counts events that were dropped. The gap in the numbers is how the store learns of them.
    pub fn skip(&mut self, count: usize) {
        self.seq += count as i64;
        self.losses.skipped += count;
        self.has_news = true;
    }

    pub fn unwritten(&self) -> usize {
        self.lines.len()
    }

    /// Writes what was appended, or drops it.
    pub fn flush(&mut self) -> io::Result<()> {
        self.flush_with(None::<&What>)
    }

    /// The same. After a failure the event `catalog` is written again, as calls refer to it.
    pub fn flush_with(&mut self, catalog: Option<&impl Serialize>) -> io::Result<()> {
        if !self.has_news {
            return Ok(());
        }
        let (mut head, mut lines) = (Vec::new(), std::mem::take(&mut self.lines));
        serde_json::to_writer(&mut head, &self.header)?;
        head.push(b'\n');
        if let Some(catalog) = catalog.filter(|_| self.is_failing) {
            // A number that is spent already: it fills no gap and makes none.
            push_event(&mut head, 0, system::now(), None, catalog);
        }
        push_event(&mut lines, self.seq + 1, system::now(), None, &What::Alive);
        let written = self.write([&head, &lines]);
        if written.is_err() {
            // The last line is the writer's sign of life, and no loss.
            self.losses.unwritten += memchr::memchr_iter(b'\n', &lines).count() - 1;
        }
        lines.clear();
        lines.shrink_to(KEPT_BUFFER);
        self.lines = lines;
        self.callers.clear();
        self.is_failing = written.is_err();
        if written.is_ok() {
            self.seq += 1;
            self.has_news = false;
        }
        written
    }

    /// Leaves a count of lost events, and nothing about whose they were.
    pub fn finish_with_loss(self, lost: usize) {
        let mut nameless = Self::new(&self.home, None);
        nameless.skip(lost);
        let _ = nameless.flush();
    }

    /// Leaves the count of what a full spool has cost, though there is no room even for that.
    pub fn finish(mut self) {
        self.size = Some(Size::new(0));
        if self.flush().is_err() {
            // A full disk still takes an empty file, and its name tells how many events there were.
            let _ = files::private().open(self.home.spool().join(self.file_name() + ENDING));
        }
    }

    fn file_name(&self) -> String {
        format!("{:013}-{}-{:012}", self.named_at, self.header.writer, self.seq)
    }

    fn write(&mut self, parts: [&[u8]; 2]) -> io::Result<()> {
        let folder = self.home.spool();
        if !folder.is_dir() {
            files::create_private_dir(&folder)?;
            reserve::keep(&self.home);
        }
        if self.header.connection.is_some() && !self.presence.as_ref().is_some_and(Presence::is_visible) {
            self.presence = None;
            self.presence = Some(Presence::announce(&self.home.presences(), &self.header.writer)?);
        }
        let measured = || Size::new(measure(&folder, self.header.connection.is_none()));
        let size = self.size.insert(self.size.filter(Size::is_fresh).unwrap_or_else(measured));
        if size.measured + size.added >= CAPACITY {
            let limit = CAPACITY >> 20;
            return Err(io::Error::other(format!("it holds {limit} MiB; `routewatch serve --once` empties it")));
        }
        size.added += ((parts[0].len() + parts[1].len()) as u64).next_multiple_of(BLOCK);

        let name = self.file_name();
        let draft = folder.join(format!("{name}{DRAFT}"));
        let written = files::private()
            .truncate(true)
            .open(&draft)
            .and_then(|mut file| parts.iter().try_for_each(|part| file.write_all(part)));
        written
            .and_then(|()| fs::rename(&draft, folder.join(name + ENDING)))
            .inspect_err(|_| drop(fs::remove_file(&draft)))
    }
}

/// Writes an [`Event`], whose caller is JSON already. The keys are not put through serde_json, which would look for
/// escapes in each.
fn push_event(lines: &mut Vec<u8>, seq: i64, at: Millis, caller: Option<&str>, what: &impl Serialize) {
    let mut add =
        |key: &str, value: &str| [key, value].iter().for_each(|part| lines.extend_from_slice(part.as_bytes()));
    add(r#"{"seq":"#, itoa::Buffer::new().format(seq));
    add(r#","at":"#, itoa::Buffer::new().format(at));
    caller.inspect(|caller| add(r#","caller":"#, caller));
    add(r#","what":"#, "");
    // Writing these types to memory cannot fail.
    let _ = serde_json::to_writer(&mut *lines, what);
    lines.extend_from_slice(b"}\n");
}

fn entries(folder: &Path) -> impl Iterator<Item = fs::DirEntry> {
    fs::read_dir(folder).into_iter().flatten().flatten()
}

pub fn size_on_disk(folder: &Path) -> u64 {
    entries(folder).filter_map(|entry| entry.metadata().ok()).map(|file| file.len().next_multiple_of(BLOCK)).sum()
}

/// Measuring a large spool takes longer than a hook may. So one in many does it, and leaves a flag if it is full.
fn measure(folder: &Path, is_hurried: bool) -> u64 {
    let flag = folder.join(FULL);
    if is_hurried && flag.exists() {
        return CAPACITY;
    } else if is_hurried && getrandom::u32().is_ok_and(|draw| draw % 256 != 0) {
        return 0;
    }
    let size = size_on_disk(folder);
    if size >= CAPACITY {
        let _ = files::private().open(flag);
    }
    size
}

/// For when the files have been taken in.
pub fn note_room(folder: &Path) {
    let _ = fs::remove_file(folder.join(FULL));
}

/// The files that are ready, oldest first.
pub fn waiting(folder: &Path) -> Vec<PathBuf> {
    let list = || {
        let mut names = Vec::new();
        for entry in entries(folder) {
            let name = entry.file_name().to_string_lossy().into_owned();
            if name.ends_with(ENDING) {
                names.push(name);
            } else if name.ends_with(DRAFT) && locks::is_stale(&entry) {
                let _ = fs::remove_file(entry.path());
            }
        }
        names.sort();
        names
    };
    let writer = |name: &str| name.split('-').nth(1).unwrap_or_default().to_owned();
    // A listing can miss a file that arrives during it and still show a later one. A second listing has them both.
    let latest: HashMap<String, String> = list().into_iter().map(|name| (writer(&name), name)).collect();
    let again = if latest.is_empty() { Vec::new() } else { list() };
    let ready = again.into_iter().filter(|name| latest.get(&writer(name)).is_some_and(|latest| name <= latest));
    ready.map(|name| folder.join(name)).collect()
}

/// Deletes what no intake will read: files that were set aside, and those that a killed writer left unfinished.
pub fn delete_unreadable(folder: &Path) -> io::Result<()> {
    let unfinished: Vec<_> =
        entries(folder).filter(|entry| entry.file_name().to_string_lossy().ends_with(DRAFT)).collect();
    // A writer that lives has renamed its file by then.
    std::thread::sleep(Duration::from_millis(if unfinished.is_empty() { 0 } else { 500 }));
    broken(folder)
        .chain(unfinished.iter().map(fs::DirEntry::path))
        .filter(|path| path.exists())
        .try_for_each(fs::remove_file)
}

/// What stands for a file that cannot be read. Its name gives its writer and the number of its last event.
pub fn as_lost(path: &Path) -> Option<Delivery> {
    let mut parts = path.file_name()?.to_str()?.strip_suffix(ENDING)?.split('-').skip(1);
    Some(Delivery::Lost { writer: parts.next()?.into(), last_seq: parts.next()?.parse().ok()? })
}

/// The time of a file's latest event, as its name gives it.
pub fn time_of(path: &Path) -> Option<Millis> {
    path.file_name()?.to_str()?.split('-').next()?.parse().ok()
}

/// The files that could not be taken in, and were set aside.
pub fn broken(folder: &Path) -> impl Iterator<Item = PathBuf> {
    entries(folder).map(|entry| entry.path()).filter(|path| path.extension().is_some_and(|ending| ending == BROKEN))
}

/// A file's header and events; absent if it has no header. A broken line shows as a gap in the numbers.
pub fn read(path: &Path) -> io::Result<Option<(Header, Vec<Event>)>> {
    let content = fs::read(path)?;
    let mut lines = content.split(|&byte| byte == b'\n');
    let header = lines.next().and_then(|line| serde_json::from_slice(line).ok());
    Ok(header.map(|header| (header, lines.filter_map(|line| serde_json::from_slice(line).ok()).collect())))
}
