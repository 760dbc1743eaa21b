//! The claude.ai export's `conversations.json`, which is Claude Desktop's only history: one array, read an item at a time.

use std::fs::File;
use std::io::{self, BufRead, Read};
use std::path::Path;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Format, History, Reader, Session, ending, objects, text_of, time, to_server};
use crate::hosts::claude_desktop::HOST;
use crate::json::{self, Object};
use crate::routing::Millis;
use crate::routing::model::hook::{HostCall, WholeTurn};
use crate::routing::model::text::bounded_name;

/// A conversation is held whole while it is read.
const LONGEST_CONVERSATION: u64 = 128 << 20;

pub static HISTORY: History =
    History { folders: |_| Vec::new(), format: Format::File { ending: "zip", read: archive } };

fn archive(path: &Path, reader: &mut Reader) -> io::Result<bool> {
    let (mut archive, mut is_known) = (zip::ZipArchive::new(File::open(path)?)?, false);
    for place in 0..archive.len() {
        let entry = archive.by_index(place)?;
        let name = entry.enclosed_name().unwrap_or_default();
        if ending(&name) == "json" && name.to_string_lossy().contains("conversations") {
            is_known |= reader.stream(entry, path)?;
        }
    }
    Ok(is_known)
}

pub fn read(mut input: impl BufRead, reader: &mut Reader) -> io::Result<bool> {
    let is_sign = |byte: &io::Result<u8>| !byte.as_ref().is_ok_and(u8::is_ascii_whitespace);
    let mut is_known = false;
    // A `[` or a `,` comes before each item.
    while input.by_ref().bytes().find(is_sign).transpose()? != Some(b']') {
        let mut limited = input.by_ref().take(LONGEST_CONVERSATION);
        let item = match Box::<RawValue>::deserialize(&mut serde_json::Deserializer::from_reader(&mut limited)) {
            Ok(item) => item,
            Err(_) if limited.limit() == 0 => {
                let limit = LONGEST_CONVERSATION >> 20;
                let cure = format!("one conversation is over the limit of {limit} MiB; take it out of the export");
                return Err(io::Error::other(cure));
            }
            Err(error) if error.is_io() => return Err(error.into()),
            // A download that was cut short keeps what came before the cut.
            Err(_) => {
                reader.broken += usize::from(is_known);
                break;
            }
        };
        match json::object(item.get()).filter(|item| item.get("chat_messages").is_some()) {
            Some(conversation) => {
                is_known = true;
                reader.send(&HOST, turns(&conversation, reader))?;
            }
            None => reader.broken += usize::from(is_known),
        }
    }
    Ok(is_known)
}

fn turns(conversation: &Object, reader: &Reader) -> Vec<WholeTurn> {
    let mut session = Session { id: conversation.text("uuid").unwrap_or_default().into(), ..Session::default() };
    for message in objects(conversation.get("chat_messages")) {
        let (Some(id), Some(at)) = (message.text("uuid"), time(&message, "created_at")) else { continue };
        if message.is("sender", "human") {
            let text = Some(text_of(message.get("content"))).filter(|text| !text.is_empty());
            session.seen.insert(id.to_string(), session.turns.len());
            session.turns.push(session.begin(&id, at, &text.unwrap_or_else(|| text_of(message.get("text")))));
            continue;
        }
        // After an edit or a retry, a reply need not follow its prompt. The first reply is the one that counts.
        let parent = message.text("parent_message_uuid").and_then(|parent| session.seen.get(parent.as_ref()));
        let turn = match parent {
            Some(&place) => session.turns.get_mut(place).filter(|turn| !turn.is_answered),
            None => session.turns.last_mut(),
        };
        let Some(turn) = turn else { continue };
        let blocks = objects(message.get("content"));
        turn.calls.extend(blocks.iter().filter_map(|block| call(block, at, reader)));
        turn.last_at = at;
        turn.is_answered = true;
        let last_words = blocks.last().map_or_else(|| message.text("text"), |block| block.text("text"));
        turn.reply = last_words.and_then(|text| reader.reply(&text));
    }
    session.turns
}

/// How a local server's tool is spelt here is not documented. Built-in tools can have an integration's name too, so
/// that counts only beside a URL or once a catalogue confirms it.
fn call(block: &Object, sent_at: Millis, reader: &Reader) -> Option<(Millis, HostCall)> {
    let name = block.text("name").filter(|_| block.is("type", "tool_use"))?;
    let call = reader.call(&name, block.text("id").as_deref(), block.get("input"))?;
    let integration = block.text("integration_name").map(|name| bounded_name(&name));
    let call = match (name.rsplit_once(':'), integration) {
        (Some((server, tool)), _) => to_server(call, server, tool),
        (None, Some(server)) if block.given("mcp_server_url").is_some() => HostCall { server: Some(server), ..call },
        (None, Some(prefix)) if !call.is_mcp => HostCall { name: bounded_name(&format!("{prefix}:{name}")), ..call },
        _ => call,
    };
    Some((time(block, "start_timestamp").unwrap_or(sent_at), HostCall { is_mcp: true, ..call }))
}
