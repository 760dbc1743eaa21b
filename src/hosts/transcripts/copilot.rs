//! Copilot CLI's `session-state/<id>/events.jsonl`. It does not show which servers were connected.

use super::{Format, History, Reader, Session, objects, time, to_server};
use crate::hosts::copilot::folder;
use crate::hosts::payload::model_in;
use crate::hosts::searches;
use crate::json::Object;
use crate::routing::model::hook::HostCall;

pub static HISTORY: History = History {
    folders: |places| vec![folder(places).join("session-state")],
    format: Format::Lines {
        is_own: |record| record.is("type", "session.start") && record.child("data").get("sessionId").is_some(),
        add,
        finish: |_, _, _| Ok(()),
    },
};

fn call(data: &Object, reader: &Reader) -> Option<HostCall> {
    let call = reader.call(&data.text("toolName")?, data.text("toolCallId").as_deref(), data.get("arguments"))?;
    let server = data.text("mcpConfigServerName").or(data.text("mcpServerName"));
    let Some((server, tool)) = server.zip(data.text("mcpToolName")) else { return Some(call) };
    Some(to_server(call, &server, &tool))
}

fn add(session: &mut Session, record: &Object, reader: &Reader) {
    let (Some(at), data) = (time(record, "timestamp"), record.child("data")) else { return };
    let is_subagents = record.given("agentId").or(data.given("parentToolCallId")).is_some();
    // A message that a skill or an agent has put in names its source.
    let is_continuation = data.flag("isAutopilotContinuation") == Some(true);
    let is_users = !is_subagents && !is_continuation && data.text("source").is_none_or(|source| source == "user");
    match (record.text("type").unwrap_or_default().as_ref(), session.turns.last_mut()) {
        ("session.start", _) => session.id = data.text("sessionId").unwrap_or_default().into_owned(),
        ("user.message", _) if is_users => {
            let (id, text) = (record.text("id").unwrap_or_default(), data.text("content").unwrap_or_default());
            session.turns.push(session.begin(&id, at, &text));
        }
        ("tool.execution_start", Some(turn)) => {
            turn.calls.extend(call(&data, reader).map(|call| (at, call)));
            turn.last_at = at;
        }
        ("tool.execution_complete", _) if data.flag("success") == Some(false) => {
            let is_stopped = ["denied", "rejected"].iter().any(|code| data.child("error").is("code", code));
            session.fail(data.text("toolCallId").as_deref(), is_stopped);
        }
        ("tool.execution_complete", Some(turn)) => {
            turn.calls.extend(searches::in_copilots_event(&data).map(|search| (at, search)));
        }
        ("assistant.message", Some(turn)) if !is_subagents => {
            turn.model = turn.model.take().or_else(|| model_in(&data));
            if objects(data.get("toolRequests")).is_empty() {
                (turn.is_answered, turn.last_at) = (true, at);
                turn.reply = data.text("content").and_then(|text| reader.reply(&text));
            }
        }
        _ => {}
    }
}
