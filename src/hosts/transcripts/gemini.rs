//! Gemini CLI's `tmp/<project>/chats/session-*.jsonl`. It does not show which servers were connected.

use std::io;
use std::path::Path;

use super::{Format, History, Reader, Session, has, objects, subagents_in, text_of, time, to_server};
use crate::hosts::gemini::folder;
use crate::hosts::payload::model_in;
use crate::hosts::places::children;
use crate::json::Object;
use crate::routing::judge::conversation::CallFailure;
use crate::routing::model::hook::{HostCall, WholeTurn};

pub static HISTORY: History = History {
    folders: |places| children(&folder(places).join("tmp")).iter().map(|project| project.join("chats")).collect(),
    format: Format::Lines {
        is_own: |record| has(record, "sessionId") && (has(record, "projectHash") || !has(record, "type")),
        add,
        finish,
    },
};

/// A prompt as the start of a turn, or a reply as a note.
fn message(session: &Session, record: &Object, id: &str, reader: &Reader) -> Option<WholeTurn> {
    let at = time(record, "timestamp")?;
    if record.is("type", "gemini") {
        let call = |made: &Object| Some((time(made, "timestamp").unwrap_or(at), call(made, reader)?));
        let calls = objects(record.get("toolCalls")).iter().filter_map(call).collect();
        let reply = reader.reply(&text_of(record.get("content")));
        return Some(WholeTurn { at, calls, reply, model: model_in(record), ..WholeTurn::default() });
    }
    let is_result = objects(record.get("content")).iter().any(|part| has(part, "functionResponse"));
    let text = text_of(record.given("displayContent").or(record.get("content")));
    let is_prompt = record.is("type", "user") && !is_result && !text.is_empty();
    is_prompt.then(|| session.begin(id, at, if text.starts_with('?') { "" } else { &text }))
}

/// The name that is shown, "move_file (files MCP Server)", is the one place where tool and server stand apart.
fn call(made: &Object, reader: &Reader) -> Option<HostCall> {
    let mut call = reader.call(&made.text("name")?, made.text("id").as_deref(), made.get("args"))?;
    call.failure = match made.text("status").as_deref() {
        Some("cancelled") => Some(CallFailure::Stopped),
        Some("error") => Some(CallFailure::Failed),
        _ => None,
    };
    let shown = made.text("displayName").unwrap_or_default();
    let both = shown.strip_suffix(" MCP Server)").and_then(|both| both.split_once(" ("));
    let Some((tool, server)) = both else { return Some(call) };
    Some(to_server(call, server, tool))
}

/// A message is written again whenever it changes, so replies join their turns only at the end. What was rewound stays:
/// it was routed all the same.
fn add(session: &mut Session, record: &Object, reader: &Reader) {
    if let Some(id) = record.text("sessionId") {
        (session.id, session.is_subagent) = (id.into_owned(), record.is("kind", "subagent"));
    }
    for record in objects(record.get("messages")).iter().chain([record]) {
        let Some(id) = record.text("id") else { continue };
        let Some(message) = message(session, record, &id, reader) else { continue };
        let place = *session.seen.entry(id.into_owned()).or_insert(session.turns.len());
        match session.turns.get_mut(place) {
            Some(earlier) => *earlier = message,
            None => session.turns.push(message),
        }
    }
}

fn finish(session: &mut Session, path: &Path, reader: &mut Reader) -> io::Result<()> {
    for message in std::mem::take(&mut session.turns).into_iter().filter(|_| !session.is_subagent) {
        if message.session.is_some() {
            session.turns.push(message);
        } else if let Some(turn) = session.turns.last_mut() {
            turn.is_answered = message.calls.is_empty();
            turn.reply = message.reply.filter(|_| turn.is_answered);
            turn.last_at = message.at;
            turn.model = turn.model.take().or(message.model);
            turn.calls.extend(message.calls);
        }
    }
    // The files of the session's subagents lie in a folder of its name.
    if session.turns.is_empty() || session.id.is_empty() || session.id.contains(['/', '\\', '.', ':']) {
        return Ok(());
    }
    for file in subagents_in(&path.with_file_name(&session.id)) {
        let mut subagent = Session::default();
        reader.subagent(session, &file, |_, record| add(&mut subagent, record, reader))?;
        session.adopt(subagent.turns.into_iter().flat_map(|message| message.calls));
    }
    Ok(())
}
