//! Cursor's `projects/<folder>/agent-transcripts/<id>/<id>.jsonl`. It has no ids, no results and no model. Its only times
//! are the minutes of the prompts, and older files lack those too.

mod project;
pub(super) mod text;

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::{SystemTime, UNIX_EPOCH};

use self::project::Project;
use super::{Format, History, Reader, Session, each_record, ending, files_in, has, objects, to_server};
use crate::hosts::places::children;
use crate::json::{Node, Object};
use crate::routing::judge::conversation::Reply;
use crate::routing::model::hook::{HostCall, WholeTurn};
use crate::routing::{HOUR, MINUTE, Millis, short_hash};

const TRANSCRIPTS: &str = "agent-transcripts";
/// The arguments in which Cursor's own tools say where they work.
const PLACES: [&str; 5] = ["path", "file_path", "target_file", "target_directory", "working_directory"];
/// What follows this is the model's own account of a chat that has grown too long.
const SUMMARY: &str = "[Previous conversation summary]";

pub static HISTORY: History = History {
    folders: |places| children(&places.home.join(".cursor/projects")).iter().map(|own| own.join(TRANSCRIPTS)).collect(),
    format: Format::Lines {
        is_own: |record| record.is("role", "user") && !has(record, "type") && has(&record.child("message"), "content"),
        add: |session, record, reader| session.chat.add(record, reader),
        finish,
    },
};

/// What has been read of one file. Its turns are made at the end, since their times and servers depend on the file's place.
#[derive(Default)]
pub struct Chat {
    exchanges: Vec<Exchange>,
    is_excluded: bool,
}

/// A prompt, and all that the agent did until the next.
#[derive(Default)]
struct Exchange {
    minute: Option<Millis>,
    query: String,
    /// A hash of the agent's first message, which tells apart two chats that began alike.
    opening: Option<String>,
    calls: Vec<HostCall>,
    /// What subagents were told to do.
    briefs: Vec<String>,
    reply: Option<Reply>,
    is_answered: bool,
}

impl Chat {
    pub fn is_empty(&self) -> bool {
        self.exchanges.is_empty()
    }

    fn add(&mut self, record: &Object, reader: &Reader) {
        let content = record.child("message").get("content");
        let blocks = objects(content);
        let texts = blocks.iter().filter(|block| block.is("type", "text")).filter_map(|block| block.text("text"));
        let text = Vec::from_iter(content.and_then(Node::text).into_iter().chain(texts)).join("\n");
        if record.is("role", "user") {
            return self.add_prompt(&text);
        }
        let Some(exchange) = self.exchanges.last_mut() else { return };
        if record.is("type", "turn_ended") {
            exchange.is_answered = record.is("status", "success");
        } else if record.is("role", "assistant") {
            // This mark stands for the model's thoughts.
            let text = text.trim().trim_end_matches("[REDACTED]").trim_end();
            let uses = Vec::from_iter(blocks.iter().filter(|block| block.is("type", "tool_use")));
            if text.is_empty() && uses.is_empty() {
                return;
            }
            exchange.opening.get_or_insert_with(|| short_hash(text));
            exchange.is_answered = uses.is_empty();
            exchange.reply = if uses.is_empty() { reader.reply(text) } else { None };
            for block in uses {
                let (name, input) = (block.text("name").unwrap_or_default(), block.child("input"));
                let places = Vec::from_iter(PLACES.iter().filter_map(|key| input.text(key)));
                self.is_excluded |= places.iter().any(|place| project::is_excluded(place, reader));
                if !places.iter().any(|place| project::holds_descriptors(place)) {
                    exchange.calls.extend(call(&name, block.get("input"), reader));
                }
                if name == "Task" || name == "Subagent" {
                    exchange.briefs.extend(input.text("prompt").map(|brief| brief.trim().to_owned()));
                }
            }
        }
    }

    /// Attached files and rules come before the query and may quote its tag, so the last one counts.
    fn add_prompt(&mut self, text: &str) {
        let opening = regex::regex!(r"(?m)(?:^|>)\s*<user_query>").find_iter(text).last();
        let (context, query) = match opening {
            Some(tag) => (&text[..tag.end()], text[tag.end()..].split("</user_query>").next().unwrap_or_default()),
            None if text.trim_start().starts_with('<') || text.trim_start().starts_with(SUMMARY) => (text, ""),
            None => ("", text),
        };
        let is_under_way = self.exchanges.last().is_none_or(|last| !last.is_answered);
        let is_context = opening.is_none() && query.trim().is_empty();
        if !(text.trim().is_empty() || (is_context && is_under_way)) {
            self.exchanges.push(Exchange {
                minute: minute(context),
                query: query.trim().into(),
                ..Exchange::default()
            });
        }
    }

    /// Gives a subagent's work to the prompt that briefed it, or else to the one that was under way.
    fn adopt(&mut self, subagent: Chat) {
        self.is_excluded |= subagent.is_excluded;
        for work in subagent.exchanges {
            // A subagent that was forked begins with a copy of the conversation.
            if self
                .exchanges
                .iter()
                .any(|own| (own.minute, &own.query, &own.opening) == (work.minute, &work.query, &work.opening))
            {
                continue;
            }
            let has_briefed = |own: &Exchange| own.briefs.contains(&work.query);
            let is_earlier = |own: &Exchange| work.minute.is_none() || own.minute <= work.minute;
            let candidates = self.exchanges.iter_mut().filter(|own| is_earlier(own) && !own.briefs.is_empty());
            if let Some(own) = candidates.max_by_key(|own| has_briefed(own)) {
                own.calls.extend(work.calls);
            }
        }
    }
}

/// Reads `<timestamp>Monday, May 4, 2026, 1:39 PM (UTC+5:30)</timestamp>`.
fn minute(context: &str) -> Option<Millis> {
    let stamp = context.rsplit_once("<timestamp>")?.1.split_once("</timestamp>")?.0;
    let parts = regex::regex!(r"(\w{3})\w* (\d+, \d+),? (?:at )?(\d+:\d+)\s([AP]M) \(UTC(?:([+-])(\d+)(?::(\d+))?)?\)");
    let Some(found) = parts.captures(stamp) else {
        return stamp.trim().parse().ok().map(jiff::Timestamp::as_millisecond);
    };
    let part = |place, absent| found.get(place).map_or(absent, |part| part.as_str());
    let zone = format!("{}{:0>2}{}", part(5, "+"), part(6, "0"), part(7, "00"));
    let written = format!("{} {} {} {} {zone}", &found[1], &found[2], &found[3], &found[4]);
    jiff::Timestamp::strptime("%b %d, %Y %I:%M %p %z", written).ok().map(jiff::Timestamp::as_millisecond)
}

fn call(name: &str, input: Option<Node>, reader: &Reader) -> Option<HostCall> {
    let named = input.and_then(Node::object).unwrap_or_default();
    let Some(tool) = named.text("toolName").filter(|_| name == "CallMcpTool" || name == "CallDynamicTool") else {
        return reader.call(name, None, input);
    };
    let arguments = named.get("arguments");
    match named.text("server").or(named.text("namespace")) {
        // Cursor adds this tool to a server that waits for its user to sign in.
        _ if tool == "mcp_auth" => None,
        Some(server) if server != "cursor" => Some(to_server(reader.call("mcp_", None, arguments)?, &server, &tool)),
        _ => reader.call(&tool, None, arguments),
    }
}

fn finish(session: &mut Session, path: &Path, reader: &mut Reader) -> io::Result<()> {
    let path = &std::path::absolute(path)?;
    let folder = path.parent().unwrap_or(path);
    if folder.ends_with("subagents") {
        return Ok(());
    }
    session.id = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let project = Project::of(path);
    let mut chat = std::mem::take(&mut session.chat);
    let own_counts = Vec::from_iter(chat.exchanges.iter().map(|exchange| exchange.calls.len()));
    let own_folder = if folder.ends_with(&session.id) { folder.to_owned() } else { folder.join(&session.id) };
    for file in files_in(&own_folder.join("subagents")) {
        let (mut subagent, mut bytes) = (Chat::default(), std::fs::read(&file)?);
        if ending(&file) == "txt" {
            bytes = text::as_lines(&bytes);
        }
        reader.broken += each_record(bytes.as_slice(), |record| {
            subagent.add(record, reader);
            true
        })?;
        chat.adopt(subagent);
    }
    if chat.is_excluded || project.is_excluded(reader) {
        session.excluded_at = Some(Millis::MIN);
        return Ok(());
    }
    // A turn's id is not known before its first answer.
    chat.exchanges.pop_if(|last| last.opening.is_none());
    for call in chat.exchanges.iter_mut().flat_map(|exchange| &mut exchange.calls) {
        project.name_server(call, reader);
    }
    session.turns = turns(session, chat.exchanges, path, reader)?;

    // A subagent may have servers of its own, which the later turns did not have.
    let delegated = session.turns.iter_mut().zip(own_counts).map(|(turn, count)| turn.calls.split_off(count));
    let delegated = Vec::from_iter(delegated);
    session.keep_called_servers();
    for (turn, calls) in session.turns.iter_mut().zip(delegated) {
        turn.calls.extend(calls);
    }
    project.add_lists(&mut session.turns);
    Ok(())
}

/// Cursor copies a chat under a new name when it is forked or moved, so an id is made of the conversation so far.
fn turns(session: &Session, exchanges: Vec<Exchange>, path: &Path, reader: &Reader) -> io::Result<Vec<WholeTurn>> {
    let millis = |time: SystemTime| crate::system::millis(time.duration_since(UNIX_EPOCH).unwrap_or_default());
    let file = path.metadata()?;
    let written = millis(file.modified()?);
    let minutes = Vec::from_iter(exchanges.iter().map(|exchange| exchange.minute));
    let first_minute = minutes.iter().flatten().next().map(|minute| minute - MINUTE);
    let mut at = file.created().ok().map(millis).into_iter().chain(first_minute).fold(written, Millis::min);
    let (mut turns, mut thread, mut earliest) = (Vec::new(), String::new(), 0);
    for (place, exchange) in exchanges.into_iter().enumerate() {
        let Exchange { minute, query, opening, calls, reply, is_answered, .. } = exchange;
        thread = reader.key.hash(&[&thread, &minute.unwrap_or(0).to_string(), &query, &opening.unwrap_or_default()]);
        // Without a time, two chats may well begin with the same words and the same answer.
        let id = if place == 0 && minute.is_none() { reader.key.hash(&[&thread, &session.id]) } else { thread.clone() };

        // Turns of one minute keep their order.
        at = minute.map_or(at, |minute| if place == 0 { minute } else { minute.max(at) });
        earliest = minute.unwrap_or(earliest);
        let over_by = minutes[place + 1..].iter().flatten().next().map_or(written, |next| next + MINUTE).max(at);
        turns.push(WholeTurn {
            began_within: Some(earliest..=minute.map_or(over_by, |minute| minute + MINUTE)),
            last_at: over_by.min(at + HOUR),
            over_by: Some(over_by),
            calls: numbered(calls, &id, at),
            reply,
            is_answered,
            ..session.begin(&id, at, &query)
        });
        at += 1;
    }
    Ok(turns)
}

/// Each tool's calls are numbered apart, so that a call keeps its id when calls are added before a subagent's.
fn numbered(calls: Vec<HostCall>, turn: &str, at: Millis) -> Vec<(Millis, HostCall)> {
    let mut counts = HashMap::new();
    let number = |(at, call): (Millis, HostCall)| {
        let count = counts.entry((call.server.clone(), call.name.clone())).and_modify(|count| *count += 1).or_insert(1);
        let id = short_hash(format!("{turn} {:?} {} {count}", call.server, call.name));
        (at, HostCall { id: Some(id), ..call })
    };
    (at..).zip(calls).map(number).collect()
}
