//! Codex's `sessions/**/rollout-*.jsonl`. Only its calls show which servers were connected.

use std::collections::HashSet;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom};
use std::path::Path;

use super::{Format, History, Reader, Session, by_parent, files_in, has, text_of, time, to_server};
use crate::hosts::codex::folder;
use crate::hosts::payload::model_in;
use crate::hosts::searches;
use crate::json::{self, Node, Object};
use crate::routing::judge::conversation::CallFailure;
use crate::routing::model::hook::{HostCall, WholeTurn};
use crate::routing::{Millis, short_hash};

pub static HISTORY: History = History {
    folders: |places| ["sessions", "archived_sessions"].map(|name| folder(places).join(name)).into(),
    format: Format::Lines { is_own: |record| has(record, "payload") && has(record, "type"), add, finish },
};

/// The start of the latest turn is looked for in this many of a rollout's last bytes, and then in the next size.
const TAILS: [u64; 3] = [128 << 10, 4 << 20, 64 << 20];
/// The tools that run at OpenAI, and so fire no hook.
const HOSTED: [&str; 2] = ["web_search", "image_generation"];
/// Nor does a search for tools.
const SEARCH: &str = "tool_search_output";

/// The session at the root of a subagent's, if this is a subagent's `session_meta`.
fn root_session(record: &Object) -> Option<String> {
    let meta = record.child("payload");
    let spawned = meta.child("source").get("subagent")?.object().unwrap_or_default().child("thread_spawn");
    let root = meta.text("session_id").filter(|root| Some(root) != meta.text("id").as_ref());
    root.or(meta.text("parent_thread_id")).or(spawned.text("parent_thread_id")).map(Into::into)
}

fn call_in(record: &Object, reader: &Reader) -> Option<(Millis, HostCall)> {
    mcp_call(record, reader).or_else(|| command_call(record, reader)).or_else(|| search(record))
}

fn search(record: &Object) -> Option<(Millis, HostCall)> {
    let search = searches::in_codexs_item(&record.child("payload"))?;
    Some((time(record, "timestamp")?, search))
}

/// A command that runs a server's twin, under the name that hooks have for it. Two records may tell of one, by its id.
fn command_call(record: &Object, reader: &Reader) -> Option<(Millis, HostCall)> {
    let payload = record.child("payload");
    let item = payload.child("item");
    let (name, id, arguments) = match payload.text("type")?.as_ref() {
        "function_call" if !has(&payload, "namespace") => {
            (payload.text("name")?, payload.text("call_id"), payload.get("arguments"))
        }
        "local_shell_call" => ("shell".into(), payload.text("call_id"), payload.get("action")),
        "item_completed" if item.is("type", "CommandExecution") && !item.is("source", "user_shell") => {
            ("shell".into(), item.text("id"), Some(item.node()))
        }
        _ => return None,
    };
    let call = reader.call(&name, id.as_deref(), arguments).filter(|call| !call.commands.is_empty())?;
    let failure = match item.text("status").as_deref() {
        Some("declined") => Some(CallFailure::Stopped),
        Some("failed") => Some(CallFailure::Failed),
        _ => None,
    };
    Some((time(record, "timestamp")?, HostCall { name: "Bash".into(), failure, ..call }))
}

/// The MCP call that a record tells of, in the older form or the newer.
fn mcp_call(record: &Object, reader: &Reader) -> Option<(Millis, HostCall)> {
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
    let mut made = reader.call("", id.as_deref(), call.get("arguments"))?;
    made.failure = error.map(|error| if is_stopped(&error) { CallFailure::Stopped } else { CallFailure::Failed });
    Some((time(record, "timestamp")?, to_server(made, &call.text("server")?, &call.text("tool")?)))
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

/// The calls to hosted tools, and the searches for tools, in a rollout's latest turn.
pub fn hosted_calls(path: &Path) -> Vec<(Millis, HostCall)> {
    let hosted = |line: &str| {
        let record = json::object(line).filter(|record| record.is("type", "response_item"))?;
        let kind = record.child("payload").text("type")?;
        if kind == SEARCH {
            return search(&record);
        }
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
        .filter(|line| HOSTED.iter().chain(&[SEARCH]).any(|name| line.contains(name)))
        .filter_map(hosted)
        .collect()
}

fn prompt(session: &mut Session, at: Millis, content: Option<Node>, reader: &Reader) {
    let text = text_of(content);
    let id = match session.turns.last() {
        Some(task) if task.session.is_none() && task.id.len() > 8 => task.id.clone(),
        // A forked session repeats its parent's lines, so the id leaves the session out.
        _ => short_hash(format!("{at} {}", reader.key.fingerprint(Some(text.as_str().into())))),
    };
    session.turns.push(session.begin(&id, at, &text));
}

fn add(session: &mut Session, record: &Object, reader: &Reader) {
    let payload = record.child("payload");
    if record.is("type", "session_meta") && session.id.is_empty() {
        session.id = payload.text("session_id").or(payload.text("id")).unwrap_or_default().into_owned();
        session.is_subagent = payload.child("source").get("subagent").is_some();
    } else if record.is("type", "turn_context") {
        session.model = model_in(&payload);
    }
    // Other messages mix the user's words with injected context.
    let is_own_event = (record.is("type", "event_msg") || record.is("type", "response_item")) && !session.is_subagent;
    let (Some(at), true) = (time(record, "timestamp"), is_own_event) else { return };
    let item = payload.child("item");
    match (payload.text("type").unwrap_or_default().as_ref(), session.turns.last_mut()) {
        // The note of a task ends the turn before it, and keeps the task's id for its first prompt.
        ("task_started", _) => {
            let id = payload.text("turn_id").unwrap_or_default().into();
            session.turns.push(WholeTurn { id, at, ..WholeTurn::default() });
        }
        ("user_message", _) => prompt(session, at, payload.get("message"), reader),
        ("item_completed", _) if item.is("type", "UserMessage") => prompt(session, at, item.get("content"), reader),
        ("task_complete", Some(turn)) => {
            (turn.is_answered, turn.last_at) = (true, at);
            turn.model = turn.model.take().or_else(|| session.model.clone());
            turn.reply = payload.text("last_agent_message").and_then(|text| reader.reply(&text));
        }
        (_, Some(turn)) if let Some(call) = call_in(record, reader) => {
            turn.calls.push(call);
            turn.model = turn.model.take().or_else(|| session.model.clone());
            turn.last_at = at;
        }
        _ => {}
    }
}

fn finish(session: &mut Session, path: &Path, reader: &mut Reader) -> io::Result<()> {
    // Rollouts lie in a folder for each day, and a session may go on for several.
    let is_dated = |folder: &&Path| folder.file_name().and_then(|name| name.to_str()?.parse::<u16>().ok()).is_some();
    let Some(root) = path.ancestors().skip(1).find(|folder| !is_dated(folder)) else { return Ok(()) };
    let look = || by_parent(files_in(root), "rollout-", |_| true, root_session);
    let files = reader.subagents.entry(root.into()).or_insert_with(look).get(&session.id).cloned();
    // A subagent's rollout may begin with a copy of its parent's.
    let own = session.turns.iter().flat_map(|turn| &turn.calls);
    let mut ids: HashSet<String> = own.filter_map(|(_, call)| call.id.clone()).collect();
    let mut is_new = |(_, call): &(Millis, HostCall)| call.id.clone().is_none_or(|id| ids.insert(id));
    for file in files.unwrap_or_default() {
        reader
            .subagent(session, &file, |session, record| session.adopt(call_in(record, reader).filter(&mut is_new)))?;
    }
    session.turns.iter_mut().for_each(|turn| turn.calls.sort_by_key(|(at, _)| *at));
    Ok(())
}
