//! Claude Code's `projects/<project>/<session>.jsonl`.

use std::collections::{BTreeMap, BTreeSet, HashSet};
use std::io;
use std::path::{Path, PathBuf};

use super::{
    Format, History, Lines, Reader, begin, by_parent, each_record_in, has, objects, subagents_in, text_of, time,
};
use crate::hosts::claude_code::{HOST, folder};
use crate::hosts::payload::named_call;
use crate::hosts::places::children;
use crate::json::{Node, Object};
use crate::routing::judge::conversation::CallFailure;
use crate::routing::model::hook::{HostCall, WholeTurn};
use crate::routing::{Millis, SECOND};

/// How the result of a call begins if the user denied or interrupted it.
const STOPPED: [&str; 2] = ["The user doesn't want to", "[Request interrupted by user"];

pub static HISTORY: History = History {
    folders: |places| vec![folder(places).join("projects")],
    format: Format::Lines {
        is_own: |record| {
            has(record, "sessionId") && has(record, "type") && !has(record, "projectHash") && !has(record, "payload")
        },
        open: |path, reader| Ok(Box::new(Session::new(path, reader)?)),
    },
};

#[derive(Default)]
struct Session {
    turn: Option<WholeTurn>,
    /// The MCP tools that the transcript shows to be on offer.
    offered: HashSet<String>,
    prompt_ids: HashSet<String>,
    /// After a compaction or a resume, old records are written again under their old ids.
    record_ids: HashSet<String>,
    /// Each subagent's start and calls. They belong to the turn that started it.
    subagents: Vec<(Millis, Vec<(Millis, HostCall)>)>,
}

fn flag(record: &Object, key: &str) -> bool {
    record.flag(key) == Some(true)
}

fn calls(record: &Object, reader: &Reader) -> Vec<(Millis, HostCall)> {
    let blocks = objects(record.child("message").get("content"));
    let call = |block: &Object| {
        Some((
            time(record, "timestamp")?,
            reader.call(&block.text("name")?, block.text("id").as_deref(), block.get("input"))?,
        ))
    };
    blocks
        .iter()
        .filter(|block| block.is("type", "tool_use") || block.is("type", "server_tool_use"))
        .filter_map(call)
        .collect()
}

impl Session {
    pub fn new(path: &Path, reader: &mut Reader) -> io::Result<Self> {
        let folder = path.with_extension("").join("subagents");
        let mut groups: BTreeMap<PathBuf, (Millis, Vec<_>)> = BTreeMap::new();
        // Older versions kept subagents' files beside those of their sessions, which only their records name.
        let parent =
            |record: &Object| if flag(record, "isSidechain") { Some(record.text("sessionId")?.into()) } else { None };
        let look = || by_parent(children(&path.with_file_name(".")), "agent-", |head| has(head, "sessionId"), parent);
        // The folder itself may be a key of another host's.
        let beside = reader.subagents.entry(path.with_file_name("agent-")).or_insert_with(look);
        let beside = beside.get(path.file_stem().unwrap_or_default().to_string_lossy().as_ref()).cloned();
        for file in subagents_in(&folder).chain(beside.unwrap_or_default()) {
            // A workflow's agents share a folder. They may start long after the turn that began the workflow.
            let group = file.parent().filter(|parent| parent.starts_with(&folder) && !parent.ends_with("subagents"));
            let (start, made) = groups.entry(group.unwrap_or(&file).into()).or_insert((Millis::MAX, Vec::new()));
            let broken = each_record_in(&file, |record| {
                *start = time(record, "timestamp").map_or(*start, |at| at.min(*start));
                if record.is("type", "assistant") {
                    made.extend(calls(record, reader));
                }
                Ok(true)
            })?;
            reader.broken += broken;
        }
        let mut subagents: Vec<_> = groups.into_values().collect();
        subagents.sort_by_key(|(start, _)| *start);
        Ok(Self { subagents, ..Self::default() })
    }

    fn note_failure(&mut self, result: &Object) {
        let calls = self.turn.iter_mut().flat_map(|turn| &mut turn.calls);
        let id = result.text("tool_use_id").filter(|_| flag(result, "is_error"));
        if let Some((_, call)) = id.and_then(|id| calls.rev().find(|(_, call)| call.id.as_deref() == Some(&id))) {
            let text = text_of(result.get("content"));
            let is_stopped = STOPPED.iter().any(|start| text.starts_with(start));
            call.failure = Some(if is_stopped { CallFailure::Stopped } else { CallFailure::Failed });
        }
    }

    fn prompt(&mut self, record: &Object, content: Option<Node>, reader: &mut Reader) -> io::Result<()> {
        let results: Vec<Object> =
            objects(content).into_iter().filter(|block| block.is("type", "tool_result")).collect();
        results.iter().for_each(|result| self.note_failure(result));
        let is_result = !results.is_empty();
        let is_aside = ["isMeta", "isCompactSummary", "isSidechain", "isVisibleInTranscriptOnly"]
            .iter()
            .any(|key| flag(record, key));
        let (Some(at), Some(uuid), false) = (time(record, "timestamp"), record.text("uuid"), is_result || is_aside)
        else {
            return Ok(());
        };

        let is_persons = record.child("origin").text("kind").is_none_or(|kind| kind == "human");
        let text = if is_persons { text_of(content) } else { String::new() };
        // What comes during a turn is queued, or carries that turn's prompt id.
        let prompt_id = record.text("promptId");
        let is_repeated = prompt_id.as_ref().is_some_and(|id| !self.prompt_ids.insert(id.to_string()));
        let id = prompt_id.filter(|_| !is_repeated).unwrap_or(uuid);
        let turn = begin(&record.text("sessionId").unwrap_or_default(), &id, at, &text);
        if turn.text.is_some() || !(is_repeated || record.is("type", "attachment")) {
            self.end_turn(at, reader)?;
            self.turn = Some(turn);
        }
        Ok(())
    }

    fn reply(&mut self, record: &Object, reader: &Reader) {
        let Some(turn) = &mut self.turn else { return };
        let made = calls(record, reader);
        if !flag(record, "isSidechain") {
            let message = record.child("message");
            let is_final = message.text("stop_reason").is_none_or(|reason| reason != "tool_use");
            let is_own = !flag(record, "isApiErrorMessage") && !message.is("model", "<synthetic>");
            turn.reply = (is_final && is_own).then(|| reader.reply(&text_of(message.get("content")))).flatten();
            turn.is_answered = turn.reply.is_some();
        }
        turn.calls.extend(made);
        turn.last_at = time(record, "timestamp").unwrap_or(turn.last_at);
        let servers: BTreeSet<String> = self.offered.iter().filter_map(|name| named_call(name)?.server).collect();
        turn.offered = servers.into_iter().collect();
    }

    fn end_turn(&mut self, next_at: Millis, reader: &mut Reader) -> io::Result<()> {
        let Some(mut turn) = self.turn.take() else { return Ok(()) };
        // A subagent that works on after the turn's end may start others.
        self.subagents.retain_mut(|(start, calls)| {
            let is_own = (turn.at..next_at.min(turn.last_at + 5 * SECOND)).contains(start);
            if is_own {
                turn.last_at = calls.iter().map(|(at, _)| *at).fold(turn.last_at, Millis::max);
                turn.calls.append(calls);
            }
            !is_own
        });
        reader.send(&HOST, turn)
    }
}

impl Lines for Session {
    fn line(&mut self, record: &Object, reader: &mut Reader) -> io::Result<()> {
        if record.text("uuid").is_some_and(|id| !self.record_ids.insert(id.into_owned())) {
            return Ok(());
        }
        let attachment = record.child("attachment");
        match (record.text("type").as_deref(), attachment.text("type").as_deref()) {
            (Some("user"), _) => self.prompt(record, record.child("message").get("content"), reader)?,
            (Some("assistant"), _) => self.reply(record, reader),
            (_, Some("queued_command")) => self.prompt(record, attachment.get("prompt"), reader)?,
            (_, Some("deferred_tools_delta")) if !flag(record, "isSidechain") => {
                let names = |key| attachment.get(key).into_iter().flat_map(Node::items).filter_map(Node::text);
                names("removedNames").for_each(|name| _ = self.offered.remove(name.as_ref()));
                self.offered.extend(names("addedNames").chain(names("readdedNames")).map(String::from));
            }
            _ => {}
        }
        Ok(())
    }

    fn finish(&mut self, reader: &mut Reader) -> io::Result<()> {
        self.end_turn(Millis::MAX, reader)
    }
}
