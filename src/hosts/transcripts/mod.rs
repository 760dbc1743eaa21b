//! Hosts' own histories. A module for each format feeds one sink. None of the formats is a stable interface, so what
//! is not understood is passed over.

pub(super) mod claude_ai;
pub(super) mod claude_code;
pub(super) mod codex;
pub(super) mod copilot;
pub(super) mod cursor;
pub(super) mod gemini;
mod offers;
#[cfg(test)]
mod tests;

use std::collections::{BTreeSet, HashMap};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Path, PathBuf};

use indicatif::ProgressBar;

use self::offers::Offers;
use super::places::{Places, children};
use super::{Host, arguments, commands, payload, skills};
use crate::config::Settings;
use crate::json::{self, Node, Object};
use crate::routing::judge::conversation::{CallFailure, Reply};
use crate::routing::model::hook::{ArgumentKey, HostCall, WholeTurn};
use crate::routing::model::searches::Searches;
use crate::routing::model::skills::{PastSkills, is_known};
use crate::routing::model::source::Source;
use crate::routing::model::text::{bounded_name, series};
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
    /// For each folder that has been looked through, the files of subagents by the session that started them.
    subagents: HashMap<PathBuf, HashMap<String, Vec<PathBuf>>>,
}

type Sink<'a> = &'a mut dyn FnMut(&'static Host, WholeTurn) -> io::Result<()>;

/// What has been read of one file.
#[derive(Default)]
pub struct Session {
    id: String,
    is_subagent: bool,
    /// One that names no session is a format's own note between the turns, and is not handed on.
    turns: Vec<WholeTurn>,
    /// The ids that have been met, since hosts write records again. Each has the number of turns that came before it.
    seen: HashMap<String, usize>,
    offers: Offers,
    /// The skills that have been listed, and the commands that have been typed.
    skills: PastSkills,
    chat: cursor::Chat,
    /// The agent and the model that were last named, where a format names them apart from the replies.
    agent: Option<String>,
    model: Option<String>,
    /// When one of its subagents first worked in an excluded folder.
    excluded_at: Option<Millis>,
}

/// How a host keeps its transcripts.
#[derive(Debug)]
pub struct History {
    pub folders: fn(&Places) -> Vec<PathBuf>,
    pub format: Format,
}

#[derive(Debug)]
pub enum Format {
    /// One JSON object a line. `is_own` says whether a line shows that its file is this host's, and `add` takes in each
    /// from there on. `finish` adds the calls of the session's subagents.
    Lines { is_own: fn(&Object) -> bool, add: fn(&mut Session, &Object, &Reader), finish: Finish },
    /// A file of another kind, known by its ending. `read` gives its turns to [`Reader::send`], or says that it has none.
    File { ending: &'static str, read: ReadFile },
}

type Finish = fn(&mut Session, &Path, &mut Reader) -> io::Result<()>;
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
    series(&Vec::from_iter(hosts.map(|host| host.title)), "or")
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
        "txt" if cursor::text::is_transcript(&path) => vec![path],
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
        } else if ending(path) == "txt" && start.starts_with(b"use") {
            // Cursor's older text begins with `user:`, of which the decoder may have given only three bytes so far.
            let mut whole = Vec::new();
            input.take(4 * LONGEST_LINE).read_to_end(&mut whole)?;
            return self.lines(cursor::text::as_lines(&whole).as_slice(), path);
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
        let (mut session, mut format) = (Session::default(), None);
        let (mut lines, mut is_excluded) = (0, false);
        let broken = each_record(input, |record| {
            lines += 1;
            is_excluded = self.is_excluded(record, path);
            format = format.or_else(|| {
                super::all().find_map(|host| match host.history?.format {
                    Format::Lines { is_own, add, finish } if is_own(record) => Some((host, add, finish)),
                    _ => None,
                })
            });
            match format {
                _ if is_excluded => return false,
                Some((_, add, _)) => add(&mut session, record, self),
                None => return lines < LINES_TO_RECOGNISE,
            }
            true
        });
        let Some((host, _, finish)) = format else {
            self.excluded += usize::from(is_excluded);
            return broken.map(|_| is_excluded);
        };
        if !session.turns.is_empty() || !session.chat.is_empty() {
            session.keep_called_servers();
            finish(&mut session, path, self)?;
        }
        self.excluded += usize::from(is_excluded || session.excluded_at.is_some());
        // The turn that was under way goes too. Where a format has put a note after that turn, it was whole.
        if let Some(at) = session.excluded_at {
            session.turns.truncate(session.turns.iter().rposition(|turn| turn.at <= at).unwrap_or(0));
        } else if is_excluded || broken.is_err() {
            session.turns.pop();
        }
        self.send(host, session.turns)?;
        self.broken += if is_excluded { 0 } else { broken? };
        Ok(true)
    }

    /// Reads the file of one of a session's subagents. Returns how many lines were no JSON object.
    fn subagent(
        &self,
        session: &mut Session,
        file: &Path,
        mut each: impl FnMut(&mut Session, &Object),
    ) -> io::Result<usize> {
        each_record(BufReader::new(File::open(file)?), |record| {
            if self.is_excluded(record, file) {
                let at = time(record, "timestamp").unwrap_or(Millis::MIN);
                session.excluded_at = Some(at.min(session.excluded_at.unwrap_or(at)));
            }
            each(session, record);
            true
        })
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

    /// Hands on turns that have all of their calls.
    fn send(&mut self, host: &'static Host, turns: Vec<WholeTurn>) -> io::Result<()> {
        let (mut earlier, mut loaded) = (Searches::default(), BTreeSet::new());
        for mut turn in turns.into_iter().filter(|turn| turn.session.is_some()) {
            turn.searches.absorb(earlier);
            for (_, news) in turn.calls.extract_if(.., |(_, call)| call.searches.is_some()) {
                turn.searches.absorb(*news.searches.unwrap_or_default());
            }
            earlier = turn.searches.handed_on();
            keep_real_skills(&mut turn);
            loaded.extend(turn.calls.iter().filter_map(|(_, call)| call.skill.clone()));
            turn.skills.loaded.extend(loaded.iter().cloned());
            let last_at = turn.calls.iter().map(|(at, _)| *at).fold(turn.last_at, Millis::max);
            (self.sink)(host, WholeTurn { host: Some(host.id.into()), last_at, ..turn })?;
        }
        Ok(())
    }

    fn reply(&self, text: &str) -> Option<Reply> {
        Reply::read(text, self.settings.store.keep_replies)
    }

    fn call(&self, name: &str, id: Option<&str>, arguments: Option<Node>) -> Option<HostCall> {
        let call = payload::excluded_resource_call(name, arguments, &self.settings.privacy)
            .or_else(|| payload::named_call(name))?;
        Some(HostCall {
            id: id.map(bounded_name),
            fingerprint: arguments::fingerprint(&self.key, arguments),
            chosen: arguments::chosen(&self.key, arguments),
            commands: commands::of_call(&call, arguments),
            resource_of: payload::resource_server(name, arguments).filter(|_| !call.is_mcp),
            skill: skills::called(name, arguments),
            channels: HostCall::AFTER,
            ..call
        })
    }
}

impl Session {
    fn begin(&self, id: &str, at: Millis, prompt: &str) -> WholeTurn {
        let text = super::prompt::users_words(prompt);
        let (session, id) = (Some(bounded_name(&self.id)), bounded_name(id));
        let agent = self.agent.clone();
        WholeTurn { source: Source::Import, session, agent, id, at, last_at: at, text, ..WholeTurn::default() }
    }

    fn is_repeated(&mut self, id: String) -> bool {
        self.seen.insert(id, self.turns.len()).is_some()
    }

    /// Where a transcript does not list a server, a call that went through shows it to be there for the turns that follow.
    /// A subagent may have servers of its own, so this comes before their calls are added.
    fn keep_called_servers(&mut self) {
        let mut called = BTreeSet::<String>::new();
        for turn in &mut self.turns {
            let missing = Vec::from_iter(called.iter().filter(|server| !turn.offered.contains(server)).cloned());
            turn.offered.extend(missing);
            let served = turn.calls.iter().filter(|(_, call)| call.failure.is_none());
            let servers = served.filter_map(|(_, call)| call.server.clone());
            called.extend(servers.filter(|server| !self.offers.tells_of(server)));
        }
    }

    /// The turn that was under way at a time.
    fn turn_at(&mut self, at: Millis) -> Option<&mut WholeTurn> {
        self.turns.iter_mut().filter(|turn| turn.at <= at).max_by_key(|turn| turn.at)
    }

    /// Gives each of a subagent's calls to the turn that was under way.
    fn adopt(&mut self, calls: impl IntoIterator<Item = (Millis, HostCall)>) {
        for (at, call) in calls {
            if let Some(turn) = self.turn_at(at) {
                turn.calls.push((at, call));
            }
        }
    }

    /// Notes that a call of the latest turn has failed.
    fn fail(&mut self, id: Option<&str>, is_stopped: bool) {
        if let Some(turn) = self.turns.last_mut() {
            fail(&mut turn.calls, id, is_stopped);
        }
    }
}

/// A skill's name is the model's own text unless the host has listed it, or has no list and accepted it.
fn keep_real_skills(turn: &mut WholeTurn) {
    for (_, call) in &mut turn.calls {
        let is_real = |name: &String| match &turn.skills.list {
            Some(list) => is_known(list, name),
            None => call.failure.is_none(),
        };
        call.skill = call.skill.take().filter(is_real);
    }
}

fn fail(calls: &mut [(Millis, HostCall)], id: Option<&str>, is_stopped: bool) {
    if let Some((_, call)) = calls.iter_mut().rfind(|(_, call)| id.is_some() && call.id.as_deref() == id) {
        call.failure = Some(if is_stopped { CallFailure::Stopped } else { CallFailure::Failed });
    }
}

/// A call whose transcript names its server and its tool apart.
fn to_server(call: HostCall, server: &str, tool: &str) -> HostCall {
    HostCall { name: bounded_name(tool), is_mcp: true, server: Some(bounded_name(server)), ..call }
}

/// Calls `each` until it says no more. Returns how many lines were no JSON object.
fn each_record(mut input: impl BufRead, mut each: impl FnMut(&Object) -> bool) -> io::Result<usize> {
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
            Some(record) if !each(&record) => return Ok(broken),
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
) -> HashMap<String, Vec<PathBuf>> {
    let mut found: HashMap<_, Vec<_>> = HashMap::new();
    for file in files.iter().filter(|file| file.file_name().unwrap_or_default().to_string_lossy().starts_with(start)) {
        // A file that cannot be read is named when its own turn comes.
        let Ok(input) = File::open(file) else { continue };
        let _ = each_record(BufReader::new(input), |record| {
            if let Some(session) = parent(record) {
                found.entry(session).or_default().push(file.clone());
            }
            !is_head(record)
        });
    }
    found
}

fn time(record: &Object, key: &str) -> Option<Millis> {
    let time: jiff::Timestamp = record.text(key)?.parse().ok()?;
    Some(time.as_millisecond())
}

fn has(record: &Object, key: &str) -> bool {
    record.get(key).is_some()
}

fn objects<'a>(list: Option<Node<'a>>) -> Vec<Object<'a>> {
    list.into_iter().flat_map(Node::items).filter_map(Node::object).collect()
}

/// A message's text, be it a string or blocks. Blocks that the host added beside the user's own are left out.
fn text_of(content: Option<Node>) -> String {
    if let Some(text) = content.and_then(Node::text) {
        return text.into_owned();
    }
    let blocks = objects(content);
    let texts =
        blocks.iter().filter_map(|block| block.text("text")).filter(|text| !super::prompt::is_hosts_block(text));
    texts.collect::<Vec<_>>().join("\n")
}
