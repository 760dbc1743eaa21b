//! Codex's `sessions/**/rollout-*.jsonl`. It does not show which servers were connected.

use std::io;

use super::{History, Lines, Reader, begin, text_of, time};
use crate::hosts::codex::{HOST, folder};
use crate::json::{Node, Object};
use crate::routing::conversation::Mishap;
use crate::routing::hook::{HostCall, PastTurn};
use crate::routing::text::bounded_name;
use crate::routing::{Millis, short_hash};

pub static HISTORY: History = History {
    folders: |places| ["sessions", "archived_sessions"].map(|name| folder(places).join(name)).into(),
    is_own: |record| {
        let has = |key| record.get(key).is_some();
        has("payload") && has("type")
    },
    open: |_, _| Ok(Box::new(Rollout::default())),
};

#[derive(Default)]
struct Rollout {
    session: String,
    is_subagent: bool,
    /// The id of the task that has started, until its first prompt takes it.
    task: Option<String>,
    turn: Option<PastTurn>,
}

impl Rollout {
    fn prompt(&mut self, at: Millis, content: Option<Node>, reader: &mut Reader) -> io::Result<()> {
        self.finish(reader)?;
        // A forked session repeats its parent's lines, so the id leaves the session out.
        let text = text_of(content);
        let id = self
            .task
            .take()
            .unwrap_or_else(|| short_hash(format!("{at} {}", reader.key.fingerprint(Some(text.as_str().into())))));
        self.turn = Some(begin(&self.session, &id, at, &text));
        Ok(())
    }

    fn call(&mut self, at: Millis, id: Option<&str>, call: &Object, error: Option<&str>, reader: &Reader) {
        let (Some(turn), Some(server), Some(tool)) = (&mut self.turn, call.text("server"), call.text("tool")) else {
            return;
        };
        let made = reader.call("", id, call.get("arguments")).unwrap_or_default();
        let is_stopped = |error: &str| error.starts_with("user rejected") || error.starts_with("user cancelled");
        let mishap = error.map(|error| if is_stopped(error) { Mishap::Stopped } else { Mishap::Failed });
        turn.calls.push((
            at,
            HostCall { name: bounded_name(&tool), is_mcp: true, server: Some(bounded_name(&server)), mishap, ..made },
        ));
    }
}

impl Lines for Rollout {
    fn line(&mut self, record: &Object, reader: &mut Reader) -> io::Result<()> {
        let payload = record.child("payload");
        if record.is("type", "session_meta") && self.session.is_empty() {
            self.session = payload.text("session_id").or(payload.text("id")).unwrap_or_default().into_owned();
            self.is_subagent = payload.child("source").get("subagent").is_some();
        }
        // Other lines mix the user's words with injected context.
        let Some(at) = time(record, "timestamp").filter(|_| record.is("type", "event_msg") && !self.is_subagent) else {
            return Ok(());
        };
        let item = payload.child("item");
        match (payload.text("type").unwrap_or_default().as_ref(), item.text("type").as_deref()) {
            ("task_started", _) => {
                self.finish(reader)?;
                self.task = payload.text("turn_id").map(String::from).filter(|id| id.len() > 8);
            }
            ("user_message", _) => self.prompt(at, payload.get("message"), reader)?,
            ("item_completed", Some("UserMessage")) => self.prompt(at, item.get("content"), reader)?,
            ("mcp_tool_call_end", _) => {
                let error = payload.child("result").text("Err");
                self.call(
                    at,
                    payload.text("call_id").as_deref(),
                    &payload.child("invocation"),
                    error.as_deref(),
                    reader,
                )
            }
            ("item_completed", Some("McpToolCall")) => {
                self.call(at, item.text("id").as_deref(), &item, item.child("error").text("message").as_deref(), reader)
            }
            ("task_complete", _) => {
                let reply = payload.text("last_agent_message").and_then(|text| reader.reply(&text));
                self.turn.iter_mut().for_each(|turn| (turn.is_answered, turn.reply) = (true, reply.clone()));
            }
            _ => return Ok(()),
        }
        self.turn.iter_mut().for_each(|turn| turn.last_at = at);
        Ok(())
    }

    fn finish(&mut self, reader: &mut Reader) -> io::Result<()> {
        self.turn.take().map_or(Ok(()), |turn| (reader.sink)(&HOST, turn))
    }
}
