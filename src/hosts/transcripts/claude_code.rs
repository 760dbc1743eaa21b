//! Claude Code's `projects/<project>/<session>.jsonl`.

use std::collections::BTreeMap;
use std::io;
use std::path::{Path, PathBuf};

use super::{Format, History, Reader, Session, by_parent, fail, has, objects, subagents_in, text_of, time};
use crate::hosts::claude_code::folder;
use crate::hosts::payload::model_in;
use crate::hosts::places::children;
use crate::hosts::{searches, skills};
use crate::json::{Node, Object};
use crate::routing::model::hook::HostCall;
use crate::routing::{Millis, SECOND};

/// How the result of a call begins if the user denied or interrupted it.
const STOPPED: [&str; 2] = ["The user doesn't want to", "[Request interrupted by user"];

pub static HISTORY: History =
    History { folders: |places| vec![folder(places).join("projects")], format: Format::Lines { is_own, add, finish } };

fn is_own(record: &Object) -> bool {
    has(record, "sessionId") && has(record, "type") && !has(record, "projectHash") && !has(record, "payload")
}

fn flag(record: &Object, key: &str) -> bool {
    record.flag(key) == Some(true)
}

fn calls(record: &Object, reader: &Reader) -> Vec<(Millis, HostCall)> {
    let Some(at) = time(record, "timestamp").filter(|_| record.is("type", "assistant")) else { return Vec::new() };
    let mut blocks = objects(record.child("message").get("content"));
    blocks.retain(|block| block.is("type", "tool_use") || block.is("type", "server_tool_use"));
    let call = |block: &Object| reader.call(&block.text("name")?, block.text("id").as_deref(), block.get("input"));
    blocks.iter().filter_map(call).map(|call| (at, call)).collect()
}

fn search(record: &Object) -> Option<(Millis, HostCall)> {
    let search = searches::in_claude_codes_record(record)?;
    Some((time(record, "timestamp")?, search))
}

fn add(session: &mut Session, record: &Object, reader: &Reader) {
    // After a compaction or a resume, old records are written again under their old ids.
    if record.text("uuid").is_some_and(|id| session.is_repeated(id.into())) {
        return;
    }
    if let Some(turn) = session.turns.last_mut() {
        turn.calls.extend(search(record));
    }
    let attachment = record.child("attachment");
    match (record.text("type").as_deref(), attachment.text("type").as_deref()) {
        (Some("user"), _) => prompt(session, record, record.child("message").get("content")),
        (Some("assistant"), _) => reply(session, record, reader),
        (_, Some("queued_command")) => prompt(session, record, attachment.get("prompt")),
        _ if flag(record, "isSidechain") => {}
        (_, Some("deferred_tools_delta")) => session.offers.change_tools(&attachment),
        (_, Some("mcp_instructions_delta")) => session.offers.change_instructions(&attachment, reader.settings),
        (_, Some("skill_listing")) if let Some(mut listing) = skills::listing(record) => {
            reader.settings.privacy.scrub_skills(&mut listing);
            session.skills.list = Some(listing.applied_to(session.skills.list.as_deref()));
        }
        (Some("agent-setting"), _) => session.agent = record.text("agentSetting").map(Into::into),
        (Some("system"), _) if record.is("subtype", "compact_boundary") => session.offers.note_compaction(),
        _ => {}
    }
}

fn results(content: Option<Node>) -> Vec<Object> {
    objects(content).into_iter().filter(|block| block.is("type", "tool_result")).collect()
}

fn note_failures(results: &[Object], calls: &mut [(Millis, HostCall)]) {
    for result in results.iter().filter(|result| flag(result, "is_error")) {
        let text = text_of(result.get("content"));
        fail(calls, result.text("tool_use_id").as_deref(), STOPPED.iter().any(|start| text.starts_with(start)));
    }
}

fn prompt(session: &mut Session, record: &Object, content: Option<Node>) {
    let results = results(content);
    if let Some(turn) = session.turns.last_mut() {
        note_failures(&results, &mut turn.calls);
    }
    let asides = ["isMeta", "isCompactSummary", "isSidechain", "isVisibleInTranscriptOnly"];
    let is_prompt = results.is_empty() && !asides.iter().any(|key| flag(record, key));
    let (Some(at), Some(uuid), true) = (time(record, "timestamp"), record.text("uuid"), is_prompt) else { return };

    let is_persons = record.child("origin").text("kind").is_none_or(|kind| kind == "human");
    let text = if is_persons { text_of(content) } else { String::new() };
    session.skills.loaded.extend(skills::typed(&text));
    // What comes during a turn is queued, or carries that turn's prompt id.
    let prompt_id = record.text("promptId");
    let is_repeated = prompt_id.as_ref().is_some_and(|id| session.is_repeated(format!("prompt {id}")));
    session.id = record.text("sessionId").unwrap_or_default().into();
    let turn = session.begin(&prompt_id.filter(|_| !is_repeated).unwrap_or(uuid), at, &text);
    if turn.text.is_some() || !(is_repeated || record.is("type", "attachment")) {
        session.turns.push(turn);
    }
}

fn reply(session: &mut Session, record: &Object, reader: &Reader) {
    let Some(turn) = session.turns.last_mut() else { return };
    if !flag(record, "isSidechain") {
        let message = record.child("message");
        turn.model = turn.model.take().or_else(|| model_in(&message));
        let is_final = message.text("stop_reason").is_none_or(|reason| reason != "tool_use");
        let is_own = !flag(record, "isApiErrorMessage") && !message.is("model", "<synthetic>");
        turn.reply = (is_final && is_own).then(|| reader.reply(&text_of(message.get("content")))).flatten();
        turn.is_answered = turn.reply.is_some();
    }
    turn.calls.extend(calls(record, reader));
    turn.last_at = time(record, "timestamp").unwrap_or(turn.last_at);
    session.offers.show_to(turn);
    turn.skills = session.skills.clone();
    turn.searches.deferred = Some(turn.name_lists.keys().cloned().collect());
    if let Some(name) = record.text("attributionMcpServer") {
        session.offers.note_title(&name);
    }
}

/// A subagent's calls belong to the turn that started it.
fn finish(session: &mut Session, path: &Path, reader: &mut Reader) -> io::Result<()> {
    let folder = path.with_extension("").join("subagents");
    let mut groups: BTreeMap<PathBuf, (Millis, Vec<_>)> = BTreeMap::new();
    // Older versions kept subagents' files beside those of their sessions, which only their records name.
    let parent = |record: &Object| record.text("sessionId").filter(|_| flag(record, "isSidechain")).map(Into::into);
    let look = || by_parent(children(&path.with_file_name(".")), "agent-", |head| has(head, "sessionId"), parent);
    // The folder itself may be a key of another host's.
    let beside = reader.subagents.entry(path.with_file_name("agent-")).or_insert_with(look);
    let beside = beside.get(path.file_stem().unwrap_or_default().to_string_lossy().as_ref()).cloned();
    for file in subagents_in(&folder).chain(beside.unwrap_or_default()) {
        // A workflow's agents share a folder. They may start long after the turn that began the workflow.
        let group = file.parent().filter(|parent| parent.starts_with(&folder) && !parent.ends_with("subagents"));
        let (start, made) = groups.entry(group.unwrap_or(&file).into()).or_insert((Millis::MAX, Vec::new()));
        reader.broken += reader.subagent(session, &file, |_, record| {
            *start = time(record, "timestamp").map_or(*start, |at| at.min(*start));
            made.extend(search(record));
            made.extend(calls(record, reader));
            if record.is("type", "user") {
                note_failures(&results(record.child("message").get("content")), made);
            }
        })?;
    }
    let mut subagents: Vec<_> = groups.into_values().collect();
    subagents.sort_by_key(|(start, _)| *start);
    for (start, calls) in subagents {
        // A subagent that works on after the turn's end may start others.
        if let Some(turn) = session.turn_at(start).filter(|turn| start < turn.last_at + 5 * SECOND) {
            turn.last_at = calls.iter().map(|(at, _)| *at).fold(turn.last_at, Millis::max);
            turn.calls.extend(calls);
        }
    }
    for turn in &mut session.turns {
        session.offers.name_servers_of(turn);
    }
    Ok(())
}
