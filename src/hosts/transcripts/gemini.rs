//! Gemini CLI's `tmp/<project>/chats/session-*.jsonl`. It does not show which servers were connected.

use std::collections::HashMap;
use std::io;
use std::path::PathBuf;

use super::{Format, History, Lines, Reader, begin, each_record_in, has, objects, subagents_in, text_of, time};
use crate::hosts::gemini::{HOST, folder};
use crate::hosts::places::children;
use crate::json::Object;
use crate::routing::Millis;
use crate::routing::judge::conversation::{CallFailure, Reply};
use crate::routing::model::hook::{HostCall, WholeTurn};
use crate::routing::model::text::bounded_name;

enum Message {
    Prompt(Box<WholeTurn>),
    Reply(Millis, Vec<(Millis, HostCall)>, Option<Reply>),
}

pub static HISTORY: History = History {
    folders: |places| children(&folder(places).join("tmp")).iter().map(|project| project.join("chats")).collect(),
    format: Format::Lines {
        is_own: |record| has(record, "sessionId") && (has(record, "projectHash") || !has(record, "type")),
        open: |path, _| Ok(Box::new(Chat { path: path.into(), ..Chat::default() })),
    },
};

/// A message is written again whenever it changes, so turns are put together only at the end. What was rewound stays:
/// it was routed all the same.
#[derive(Default)]
struct Chat {
    path: PathBuf,
    session: String,
    is_subagent: bool,
    messages: Vec<Message>,
    places: HashMap<String, usize>,
}

impl Chat {
    fn message(&self, record: &Object, id: &str, reader: &Reader) -> Option<Message> {
        let at = time(record, "timestamp")?;
        if record.is("type", "gemini") {
            let call = |made: &Object| Some((time(made, "timestamp").unwrap_or(at), call(made, reader)?));
            let calls = objects(record.get("toolCalls")).iter().filter_map(call).collect();
            return Some(Message::Reply(at, calls, reader.reply(&text_of(record.get("content")))));
        }
        let is_result = objects(record.get("content")).iter().any(|part| part.get("functionResponse").is_some());
        let text = text_of(record.given("displayContent").or(record.get("content")));
        let is_prompt = record.is("type", "user") && !is_result && !text.is_empty();
        is_prompt.then(|| {
            Message::Prompt(begin(&self.session, id, at, if text.starts_with('?') { "" } else { &text }).into())
        })
    }
}

/// The name that is shown, "move_file (files MCP Server)", is the one place where tool and server stand apart.
fn call(made: &Object, reader: &Reader) -> Option<HostCall> {
    let call = reader.call(&made.text("name")?, made.text("id").as_deref(), made.get("args"))?;
    let failure = match made.text("status").as_deref() {
        Some("cancelled") => Some(CallFailure::Stopped),
        Some("error") => Some(CallFailure::Failed),
        _ => None,
    };
    let call = HostCall { failure, ..call };
    let shown = made.text("displayName").unwrap_or_default();
    Some(match shown.strip_suffix(" MCP Server)").and_then(|both| both.split_once(" (")) {
        Some((tool, server)) => {
            HostCall { name: bounded_name(tool), is_mcp: true, server: Some(bounded_name(server)), ..call }
        }
        None => call,
    })
}

impl Chat {
    /// The calls of the session's subagents, whose files lie in a folder of its name.
    fn delegated(&self, reader: &mut Reader) -> io::Result<Vec<(Millis, HostCall)>> {
        let mut delegated = Vec::new();
        let is_name = !self.session.is_empty() && !self.session.contains(['/', '\\', '.', ':']);
        if self.is_subagent || !is_name {
            return Ok(delegated);
        }
        for file in subagents_in(&self.path.with_file_name(&self.session)) {
            let mut chat = Self::default();
            each_record_in(&file, |record| chat.line(record, reader).map(|()| true))?;
            for message in chat.messages {
                if let Message::Reply(_, calls, _) = message {
                    delegated.extend(calls);
                }
            }
        }
        Ok(delegated)
    }

    fn add(&mut self, record: &Object, reader: &mut Reader) {
        let Some((message, id)) = record.text("id").and_then(|id| Some((self.message(record, &id, reader)?, id)))
        else {
            return;
        };
        match self.places.get(id.as_ref()) {
            Some(&place) => self.messages[place] = message,
            None => {
                self.places.insert(id.into_owned(), self.messages.len());
                self.messages.push(message);
            }
        }
    }
}

impl Lines for Chat {
    fn line(&mut self, record: &Object, reader: &mut Reader) -> io::Result<()> {
        if let Some(session) = record.text("sessionId") {
            (self.session, self.is_subagent) = (session.into_owned(), record.is("kind", "subagent"));
            objects(record.get("messages")).iter().for_each(|message| self.add(message, reader));
        } else {
            self.add(record, reader);
        }
        Ok(())
    }

    fn finish(&mut self, reader: &mut Reader) -> io::Result<()> {
        let mut turns: Vec<WholeTurn> = Vec::new();
        for message in self.messages.drain(..).filter(|_| !self.is_subagent) {
            match (message, turns.last_mut()) {
                (Message::Prompt(turn), _) => turns.push(*turn),
                (Message::Reply(at, calls, reply), Some(turn)) => {
                    turn.is_answered = calls.is_empty();
                    turn.reply = reply.filter(|_| turn.is_answered);
                    turn.last_at = at;
                    turn.calls.extend(calls);
                }
                (Message::Reply(..), None) => {}
            }
        }
        for (at, call) in self.delegated(reader)? {
            if let Some(turn) = turns.iter_mut().rfind(|turn| turn.at <= at) {
                turn.calls.push((at, call));
            }
        }
        turns.into_iter().try_for_each(|turn| reader.send(&HOST, turn))
    }
}
