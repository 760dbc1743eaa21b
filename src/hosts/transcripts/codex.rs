//! Codex's `sessions/**/rollout-*.jsonl`. It does not show which servers were connected.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use super::{Format, History, Lines, Reader, begin, by_parent, each_record_in, files_in, has, text_of, time};
use crate::hosts::codex::{HOST, folder};
use crate::json::{self, Node, Object};
use crate::routing::judge::conversation::CallFailure;
use crate::routing::model::hook::{HostCall, WholeTurn};
use crate::routing::model::text::bounded_name;
use crate::routing::{Millis, short_hash};

pub static HISTORY: History = History {
    folders: |places| ["sessions", "archived_sessions"].map(|name| folder(places).join(name)).into(),
    format: Format::Lines {
        is_own: |record| has(record, "payload") && has(record, "type"),
        open: |path, _| Ok(Box::new(Rollout { path: path.into(), ..Rollout::default() })),
    },
};

/// The start of the latest turn is looked for in this many of a rollout's last bytes, and then in the next size.
const TAILS: [u64; 3] = [128 << 10, 4 << 20, 64 << 20];
/// The tools that run at OpenAI, and so fire no hook.
const HOSTED: [&str; 2] = ["web_search", "image_generation"];

#[derive(Default)]
struct Rollout {
    path: PathBuf,
    session: String,
    is_subagent: bool,
    /// The id of the task that has started, until its first prompt takes it.
    task: Option<String>,
    turn: Option<WholeTurn>,
    /// The calls in its subagents' rollouts. Each belongs to the turn that was under way.
    delegated: Vec<(Millis, HostCall)>,
    /// A subagent's rollout may begin with a copy of its parent's.
    call_ids: HashSet<String>,
}

/// The session at the root of a subagent's, if this is a subagent's `session_meta`.
fn root_session(record: &Object) -> Option<String> {
    let meta = record.child("payload");
    let spawned = meta.child("source").get("subagent")?.object().unwrap_or_default().child("thread_spawn");
    let root = meta.text("session_id").filter(|root| Some(root) != meta.text("id").as_ref());
    root.or(meta.text("parent_thread_id")).or(spawned.text("parent_thread_id")).map(Into::into)
}

/// The MCP call that a record tells of, in the older form or the newer.
fn call_in(record: &Object, reader: &Reader) -> Option<(Millis, HostCall)> {
    let payload = Some(record.child("payload")).filter(|_| record.is("type", "event_msg"))?;
    let (item, result) = (payload.child("item"), payload.child("result"));
    let (id, error, call) = match payload.text("type")?.as_ref() {
        "mcp_tool_call_end" => (payload.text("call_id"), result.text("Err"), payload.child("invocation")),
        "item_completed" if item.is("type", "McpToolCall") => {
            (item.text("id"), item.child("error").text("message"), item)
        }
        _ => return None,
    };
    let is_stopped = |error: &str| error.starts_with("user rejected") || error.starts_with("user cancelled");
    let reported = HostCall {
        name: bounded_name(&call.text("tool")?),
        is_mcp: true,
        server: Some(bounded_name(&call.text("server")?)),
        failure: error.map(|error| if is_stopped(&error) { CallFailure::Stopped } else { CallFailure::Failed }),
        ..reader.call("", id.as_deref(), call.get("arguments")).unwrap_or_default()
    };
    Some((time(record, "timestamp")?, reported))
}

/// The lines of a rollout's latest turn.
fn latest_turn(path: &Path) -> io::Result<Vec<u8>> {
    let mut file = File::open(path)?;
    let (length, mut tail) = (file.metadata()?.len(), Vec::new());
    for size in TAILS {
        tail.clear();
        file.seek(SeekFrom::Start(length.saturating_sub(size)))?;
        (&file).take(size).read_to_end(&mut tail)?;
        // Within a JSON string these quotes would be escaped.
        if let Some(start) = memchr::memmem::rfind(&tail, br#""payload":{"type":"task_started""#) {
            return Ok(tail.split_off(start));
        }
    }
    // Without a start, the lines may be those of any turn.
    Ok(Vec::new())
}

/// The calls to hosted tools in a rollout's latest turn.
pub fn hosted_calls(path: &Path) -> Vec<(Millis, HostCall)> {
    let hosted = |line: &str| {
        let record = json::object(line).filter(|record| record.is("type", "response_item"))?;
        let kind = record.child("payload").text("type")?;
        let name = kind.strip_suffix("_call").filter(|name| HOSTED.contains(name))?;
        // A turn that is made to go on stops twice, and the stamp shows that the call is the same.
        let stamp = Some(short_hash(line));
        Some((
            time(&record, "timestamp")?,
            HostCall { name: name.into(), channels: HostCall::AFTER, stamp, ..HostCall::default() },
        ))
    };
    let turn = latest_turn(path).unwrap_or_default();
    json::readable(&turn)
        .lines()
        .filter(|line| HOSTED.iter().any(|name| line.contains(name)))
        .filter_map(hosted)
        .collect()
}

impl Rollout {
    fn prompt(&mut self, at: Millis, content: Option<Node>, reader: &mut Reader) -> io::Result<()> {
        self.end_turn(at, reader)?;
        // A forked session repeats its parent's lines, so the id leaves the session out.
        let text = text_of(content);
        let id = self
            .task
            .take()
            .unwrap_or_else(|| short_hash(format!("{at} {}", reader.key.fingerprint(Some(text.as_str().into())))));
        self.turn = Some(begin(&self.session, &id, at, &text));
        Ok(())
    }

    fn read_subagents(&mut self, reader: &mut Reader) -> io::Result<()> {
        // Rollouts lie in a folder for each day, and a session may go on for several.
        let is_dated =
            |folder: &&Path| folder.file_name().and_then(|name| name.to_str()?.parse::<u16>().ok()).is_some();
        let Some(root) = self.path.ancestors().skip(1).find(|folder| !is_dated(folder)) else { return Ok(()) };
        let below = reader
            .subagents
            .entry(root.into())
            .or_insert_with(|| by_parent(files_in(root), "rollout-", |_| true, root_session));
        for file in below.get(&self.session).cloned().unwrap_or_default() {
            let note = |record: &Object| {
                self.delegated.extend(call_in(record, reader));
                Ok(true)
            };
            each_record_in(&file, note)?;
        }
        Ok(())
    }

    fn end_turn(&mut self, next_at: Millis, reader: &mut Reader) -> io::Result<()> {
        let Some(mut turn) = self.turn.take() else { return Ok(()) };
        self.call_ids.extend(turn.calls.iter().filter_map(|(_, call)| call.id.clone()));
        let during = self.delegated.extract_if(.., |(at, _)| (turn.at..next_at).contains(at));
        turn.calls.extend(during.filter(|(_, call)| call.id.clone().is_none_or(|id| self.call_ids.insert(id))));
        turn.calls.sort_by_key(|(at, _)| *at);
        reader.send(&HOST, turn)
    }
}

impl Lines for Rollout {
    fn line(&mut self, record: &Object, reader: &mut Reader) -> io::Result<()> {
        let payload = record.child("payload");
        if record.is("type", "session_meta") && self.session.is_empty() {
            self.session = payload.text("session_id").or(payload.text("id")).unwrap_or_default().into_owned();
            self.is_subagent = payload.child("source").get("subagent").is_some();
            if !self.is_subagent {
                self.read_subagents(reader)?;
            }
        }
        // Other lines mix the user's words with injected context.
        let Some(at) = time(record, "timestamp").filter(|_| record.is("type", "event_msg") && !self.is_subagent) else {
            return Ok(());
        };
        let item = payload.child("item");
        match (payload.text("type").unwrap_or_default().as_ref(), item.text("type").as_deref()) {
            ("task_started", _) => {
                self.end_turn(at, reader)?;
                self.task = payload.text("turn_id").map(String::from).filter(|id| id.len() > 8);
            }
            ("user_message", _) => self.prompt(at, payload.get("message"), reader)?,
            ("item_completed", Some("UserMessage")) => self.prompt(at, item.get("content"), reader)?,
            ("task_complete", _) => {
                let reply = payload.text("last_agent_message").and_then(|text| reader.reply(&text));
                self.turn.iter_mut().for_each(|turn| (turn.is_answered, turn.reply) = (true, reply.clone()));
            }
            _ => match call_in(record, reader).zip(self.turn.as_mut()) {
                Some((call, turn)) => turn.calls.push(call),
                None => return Ok(()),
            },
        }
        self.turn.iter_mut().for_each(|turn| turn.last_at = at);
        Ok(())
    }

    fn finish(&mut self, reader: &mut Reader) -> io::Result<()> {
        self.end_turn(Millis::MAX, reader)
    }
}
