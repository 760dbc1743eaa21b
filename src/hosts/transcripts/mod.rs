//! Hosts' own histories. A module for each format feeds one sink. None of the formats is a stable interface, so what
//! is not understood is passed over.

pub(super) mod claude_ai;
pub(super) mod claude_code;
pub(super) mod codex;
pub(super) mod copilot;
pub(super) mod gemini;
#[cfg(test)]
mod tests;

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;

use super::places::{Places, children};
use super::{Host, arguments, payload};
use crate::config::Settings;
use crate::json::{self, Node, Object};
use crate::routing::judge::conversation::Reply;
use crate::routing::model::hook::{ArgumentKey, HostCall, WholeTurn};
use crate::routing::model::source::Source;
use crate::routing::model::text::{bounded_name, either};
use crate::routing::{Millis, short_hash};
use crate::system::folders;

const LONGEST_LINE: u64 = 64 << 20;
/// A file that has shown no known format after this many lines has none.
const LINES_TO_RECOGNISE: usize = 200;

pub struct Reader<'a> {
    key: ArgumentKey,
    settings: &'a Settings,
    /// An error stops the reading.
    sink: Sink<'a>,
    /// The bar counts the bytes that have been read from disk.
    progress: ProgressBar,
    pub broken: usize,
    /// Sessions that were left at their first step in an excluded folder.
    pub excluded: usize,
    /// For each folder that has been looked through, the files of each session's subagents.
    subagents: HashMap<PathBuf, Subagents>,
}

type Sink<'a> = &'a mut dyn FnMut(&'static Host, WholeTurn) -> io::Result<()>;

/// The files of subagents, by the session that started them.
type Subagents = HashMap<String, Vec<PathBuf>>;

/// A format of one JSON object a line.
pub trait Lines {
    fn line(&mut self, record: &Object, reader: &mut Reader) -> io::Result<()>;
    fn finish(&mut self, reader: &mut Reader) -> io::Result<()>;
}

/// How a host keeps its transcripts.
#[derive(Debug)]
pub struct History {
    pub folders: fn(&Places) -> Vec<PathBuf>,
    pub format: Format,
}

#[derive(Debug)]
pub enum Format {
    /// One JSON object a line. `is_own` says whether a line shows that its file is this host's.
    Lines { is_own: fn(&Object) -> bool, open: fn(&Path, &mut Reader) -> io::Result<Box<dyn Lines>> },
    /// A file of another kind, known by its ending. `read` gives its turns to [`Reader::send`], or says that it has none.
    File { ending: &'static str, read: ReadFile },
}

type ReadFile = fn(&Path, &mut Reader) -> io::Result<bool>;

fn histories() -> impl Iterator<Item = &'static History> {
    super::all().filter_map(|host| host.history)
}

fn own_reader(path: &Path) -> Option<ReadFile> {
    histories().find_map(|history| match history.format {
        Format::File { ending: own, read } if own == ending(path) => Some(read),
        _ => None,
    })
}

/// The hosts that keep transcripts on the user's machine, in words. Claude Desktop's history is only an export.
pub fn titles() -> String {
    let hosts = super::all().filter(|host| host.history.is_some() && host.id != super::claude_desktop::HOST.id);
    either(&Vec::from_iter(hosts.map(|host| host.title)))
}

/// Where the hosts on this machine keep their transcripts.
pub fn default_folders(places: &Places) -> Vec<PathBuf> {
    histories().flat_map(|history| (history.folders)(places)).filter(|folder| folder.is_dir()).collect()
}

/// The files under a folder that could be transcripts. Subagents' files are read with their session.
pub fn files_in(folder: &Path) -> Vec<PathBuf> {
    files_below(folder, &|path| !path.ends_with("subagents"))
}

/// Links to folders are not followed.
fn files_below(folder: &Path, enters: &dyn Fn(&Path) -> bool) -> Vec<PathBuf> {
    let found = |path: PathBuf| match ending(&path).as_str() {
        _ if path.is_dir() && !path.is_symlink() && enters(&path) => files_below(&path, enters),
        "jsonl" | "json" | "zst" if path.is_file() => vec![path],
        _ if path.is_file() && own_reader(&path).is_some() => vec![path],
        _ => Vec::new(),
    };
    children(folder).into_iter().flat_map(found).collect()
}

/// The subagents' transcripts below a folder, however deep they lie.
fn subagents_in(folder: &Path) -> impl Iterator<Item = PathBuf> {
    files_below(folder, &|_| true).into_iter().filter(|file| ending(file) == "jsonl")
}

fn ending(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

impl<'a> Reader<'a> {
    pub fn new(key: ArgumentKey, settings: &'a Settings, sink: Sink<'a>, progress: ProgressBar) -> Self {
        Self { key, settings, sink, progress, broken: 0, excluded: 0, subagents: HashMap::new() }
    }

    /// The result is false if the file is in no known format.
    pub fn read(&mut self, path: &Path) -> io::Result<bool> {
        if let Some(read) = own_reader(path) {
            let is_known = read(path, self)?;
            self.progress.inc(path.metadata()?.len());
            return Ok(is_known);
        }
        let file = self.progress.wrap_read(File::open(path)?);
        if ending(path) == "zst" { self.stream(zstd::Decoder::new(file)?, path) } else { self.stream(file, path) }
    }

    fn stream(&mut self, input: impl Read, path: &Path) -> io::Result<bool> {
        let decoded = encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
        let mut input = BufReader::with_capacity(1 << 16, decoded);
        let start = input.fill_buf()?.trim_ascii_start();
        if start.starts_with(b"[") {
            return claude_ai::read(input, self);
        } else if start.strip_prefix(b"{").is_some_and(|rest| rest.starts_with(b"\n") || rest.starts_with(b"\r")) {
            // Gemini CLI once saved a session as one indented document.
            let mut whole = Vec::new();
            input.take(4 * LONGEST_LINE).read_to_end(&mut whole)?;
            whole.retain(|byte| *byte != b'\n');
            return self.lines(whole.as_slice(), path);
        }
        self.lines(input, path)
    }

    fn lines(&mut self, input: impl BufRead, path: &Path) -> io::Result<bool> {
        let mut format: Option<Box<dyn Lines>> = None;
        let (mut unrecognised, mut is_excluded) = (0, false);
        let broken = each_record(input, |record| {
            is_excluded = self.is_excluded(record, path);
            if is_excluded {
                return Ok(false);
            }
            if format.is_none() {
                unrecognised += 1;
                let open = histories().find_map(|history| match history.format {
                    Format::Lines { is_own, open } if is_own(record) => Some(open),
                    _ => None,
                });
                format = open.map(|open| open(path, self)).transpose()?;
            }
            format
                .as_mut()
                .map_or(Ok(unrecognised < LINES_TO_RECOGNISE), |format| format.line(record, self).map(|()| true))
        })?;
        if is_excluded {
            self.excluded += 1;
            return Ok(true);
        }
        let Some(mut format) = format else { return Ok(false) };
        self.broken += broken;
        format.finish(self).map(|()| true)
    }

    /// Gemini CLI names its project by a hash, and in a file beside the chats.
    fn is_excluded(&self, record: &Object, path: &Path) -> bool {
        let privacy = &self.settings.privacy;
        if privacy.folders().is_empty() {
            return false;
        }
        let hash = record.text("projectHash");
        let is_hashed = |folder: &PathBuf| {
            let native = folders::native(&folder.to_string_lossy()).components().collect::<PathBuf>();
            let native = native.to_string_lossy();
            // On Windows an editor's terminal has the drive's letter in lower case.
            let lower = native.split_once(':').map(|(drive, rest)| format!("{}:{rest}", drive.to_lowercase()));
            let mut spellings = lower.into_iter().chain([native.into_owned()]);
            hash.as_ref().is_some_and(|hash| spellings.any(|spelling| hash.starts_with(&short_hash(spelling))))
        };
        let root =
            hash.as_ref().and_then(|_| std::fs::read_to_string(path.ancestors().nth(2)?.join(".project_root")).ok());
        let within = record.child("payload").text("cwd").or(record.child("data").child("context").text("cwd"));
        let named = record.text("cwd").or(within).or(root.map(Into::into));
        named.is_some_and(|folder| privacy.excludes_folder(Path::new(folder.trim())))
            || privacy.folders().iter().any(is_hashed)
    }

    /// Hands on a turn that has all of its calls.
    pub(super) fn send(&mut self, host: &'static Host, turn: WholeTurn) -> io::Result<()> {
        let last_at = turn.calls.iter().map(|(at, _)| *at).fold(turn.last_at, Millis::max);
        (self.sink)(host, WholeTurn { host: Some(host.id.into()), last_at, ..turn })
    }

    pub(super) fn reply(&self, text: &str) -> Option<Reply> {
        Reply::read(text, self.settings.store.keep_replies)
    }

    pub(super) fn call(&self, name: &str, id: Option<&str>, arguments: Option<Node>) -> Option<HostCall> {
        let call = payload::excluded_resource_call(name, arguments, &self.settings.privacy)
            .or_else(|| payload::named_call(name))?;
        Some(HostCall {
            id: id.map(bounded_name),
            fingerprint: arguments::fingerprint(&self.key, arguments),
            chosen: arguments::chosen(&self.key, arguments),
            channels: HostCall::AFTER,
            ..call
        })
    }
}

/// Calls `each` until it says no more. Returns how many lines were no JSON object.
fn each_record(mut input: impl BufRead, mut each: impl FnMut(&Object) -> io::Result<bool>) -> io::Result<usize> {
    let (mut line, mut broken) = (Vec::new(), 0);
    loop {
        line.clear();
        if input.by_ref().take(LONGEST_LINE).read_until(b'\n', &mut line)? == 0 {
            return Ok(broken);
        } else if line.len() as u64 == LONGEST_LINE && !line.ends_with(b"\n") {
            input.skip_until(b'\n')?;
        }
        let text = json::readable(&line);
        match json::object(&text) {
            Some(record) if !each(&record)? => return Ok(broken),
            None if !text.trim().is_empty() => broken += 1,
            _ => {}
        }
    }
}

/// Sorts out the files whose names begin with `start`. `parent` reads a file's session from its first record that `is_head`.
fn by_parent(
    files: Vec<PathBuf>,
    start: &str,
    is_head: fn(&Object) -> bool,
    parent: fn(&Object) -> Option<String>,
) -> Subagents {
    let mut found = Subagents::new();
    for file in files.iter().filter(|file| file.file_name().unwrap_or_default().to_string_lossy().starts_with(start)) {
        // A file that cannot be read is named when its own turn comes.
        let _ = each_record_in(file, |record| {
            if let Some(session) = parent(record) {
                found.entry(session).or_default().push(file.clone());
            }
            Ok(!is_head(record))
        });
    }
    found
}

fn each_record_in(file: &Path, each: impl FnMut(&Object) -> io::Result<bool>) -> io::Result<usize> {
    each_record(BufReader::new(File::open(file)?), each)
}

pub(super) fn time(record: &Object, key: &str) -> Option<Millis> {
    let time: jiff::Timestamp = record.text(key)?.parse().ok()?;
    Some(time.as_millisecond())
}

pub(super) fn has(record: &Object, key: &str) -> bool {
    record.get(key).is_some()
}

pub(super) fn objects<'a>(list: Option<Node<'a>>) -> Vec<Object<'a>> {
    list.into_iter().flat_map(Node::items).filter_map(Node::object).collect()
}

/// A message's text, be it a string or blocks. Blocks that the host added beside the user's own are left out.
pub(super) fn text_of(content: Option<Node>) -> String {
    if let Some(text) = content.and_then(Node::text) {
        return text.into_owned();
    }
    let blocks = objects(content);
    let texts =
        blocks.iter().filter_map(|block| block.text("text")).filter(|text| !super::prompt::is_hosts_block(text));
    texts.collect::<Vec<_>>().join("\n")
}

pub(super) fn begin(session: &str, id: &str, at: Millis, prompt: &str) -> WholeTurn {
    let text = super::prompt::users_words(prompt);
    let (session, id) = (Some(bounded_name(session)), bounded_name(id));
    WholeTurn { source: Source::Import, session, id, at, last_at: at, text, ..WholeTurn::default() }
}
