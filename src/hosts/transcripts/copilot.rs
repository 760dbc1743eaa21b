//! Copilot CLI's `session-state/<id>/events.jsonl`. It does not show which servers were connected.

use std::io;

use super::{Format, History, Lines, Reader, begin, objects, time};
use crate::hosts::copilot::{HOST, folder};
use crate::json::Object;
use crate::routing::judge::conversation::CallFailure;
use crate::routing::model::hook::{HostCall, WholeTurn};
use crate::routing::model::text::bounded_name;

pub static HISTORY: History = History {
    folders: |places| vec![folder(places).join("session-state")],
    format: Format::Lines {
        is_own: |record| record.is("type", "session.start") && record.child("data").get("sessionId").is_some(),
        open: |_, _| Ok(Box::new(Session::default())),
    },
};

#[derive(Default)]
struct Session {
    id: String,
    turn: Option<WholeTurn>,
}

fn call(data: &Object, reader: &Reader) -> Option<HostCall> {
    let call = reader.call(&data.text("toolName")?, data.text("toolCallId").as_deref(), data.get("arguments"))?;
    let server = data.text("mcpConfigServerName").or(data.text("mcpServerName"));
    Some(match server.zip(data.text("mcpToolName")) {
        Some((server, tool)) => {
            HostCall { name: bounded_name(&tool), is_mcp: true, server: Some(bounded_name(&server)), ..call }
        }
        None => call,
    })
}

impl Lines for Session {
    fn line(&mut self, record: &Object, reader: &mut Reader) -> io::Result<()> {
        let (Some(at), data) = (time(record, "timestamp"), record.child("data")) else { return Ok(()) };
        let is_subagents = record.given("agentId").or(data.given("parentToolCallId")).is_some();
        // A message that a skill or an agent has put in names its source.
        let is_continuation = data.flag("isAutopilotContinuation") == Some(true);
        let is_users = !is_subagents && !is_continuation && data.text("source").is_none_or(|source| source == "user");
        match (record.text("type").unwrap_or_default().as_ref(), &mut self.turn) {
            ("session.start", _) => self.id = data.text("sessionId").unwrap_or_default().into_owned(),
            ("user.message", _) if is_users => {
                self.finish(reader)?;
                let (id, text) = (record.text("id").unwrap_or_default(), data.text("content").unwrap_or_default());
                self.turn = Some(begin(&self.id, &id, at, &text));
            }
            ("tool.execution_start", Some(turn)) => {
                turn.calls.extend(call(&data, reader).map(|call| (at, call)));
                turn.last_at = at;
            }
            ("tool.execution_complete", Some(turn)) if data.flag("success") == Some(false) => {
                let is_stopped = ["denied", "rejected"].iter().any(|code| data.child("error").is("code", code));
                let failed =
                    turn.calls.iter_mut().filter(|(_, call)| call.id.as_deref() == data.text("toolCallId").as_deref());
                failed.for_each(|(_, call)| {
                    call.failure = Some(if is_stopped { CallFailure::Stopped } else { CallFailure::Failed })
                });
            }
            ("assistant.message", Some(turn)) if !is_subagents && objects(data.get("toolRequests")).is_empty() => {
                (turn.is_answered, turn.last_at) = (true, at);
                turn.reply = data.text("content").and_then(|text| reader.reply(&text));
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, reader: &mut Reader) -> io::Result<()> {
        self.turn.take().map_or(Ok(()), |turn| reader.send(&HOST, turn))
    }
}
