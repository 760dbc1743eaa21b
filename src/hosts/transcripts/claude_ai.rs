//! The claude.ai export's `conversations.json`, which is Claude Desktop's only history: one array, read an item at a time.

use std::cell::Cell;
use std::collections::HashMap;
use std::fmt;
use std::io::{self, Read};

use serde::Deserializer;
use serde::de::{Error, SeqAccess, Visitor};
use serde_json::value::RawValue;

use super::{Reader, begin, objects, text_of, time};
use crate::hosts::claude_desktop::HOST;
use crate::json::{self, Object};
use crate::routing::Millis;
use crate::routing::model::hook::{HostCall, WholeTurn};
use crate::routing::model::text::bounded_name;

struct Conversations<'a, 'b> {
    reader: &'a mut Reader<'b>,
    /// How many bytes of the conversation that is being read have come.
    length: &'a Cell<u64>,
    is_known: bool,
    failure: Option<io::Error>,
}

/// A conversation is held whole while it is read.
const LONGEST_CONVERSATION: u64 = 128 << 20;

struct Limited<'a, R>(R, &'a Cell<u64>);

impl<R: Read> Read for Limited<'_, R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.1.get() >= LONGEST_CONVERSATION {
            let limit = LONGEST_CONVERSATION >> 20;
            return Err(io::Error::other(format!(
                "one conversation is over the limit of {limit} MiB; take it out of the export"
            )));
        }
        self.0.read(buffer).inspect(|&length| self.1.set(self.1.get() + length as u64))
    }
}

pub fn read(input: impl Read, reader: &mut Reader) -> io::Result<bool> {
    let length = Cell::new(0);
    let mut conversations = Conversations { reader, length: &length, is_known: false, failure: None };
    let read = serde_json::Deserializer::from_reader(Limited(input, &length)).deserialize_seq(&mut conversations);
    match (conversations.failure, read) {
        (Some(failure), _) => return Err(failure),
        (None, Err(error)) if error.is_io() => return Err(error.into()),
        // A download that was cut short keeps what came before the cut.
        (None, read) => conversations.reader.broken += usize::from(conversations.is_known && read.is_err()),
    }
    Ok(conversations.is_known)
}

impl<'de> Visitor<'de> for &mut Conversations<'_, '_> {
    type Value = ();

    fn expecting(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str("an array of conversations")
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<(), A::Error> {
        while let Some(item) = items.next_element::<Box<RawValue>>()? {
            self.length.set(0);
            let Some(conversation) = json::object(item.get()).filter(|item| item.get("chat_messages").is_some()) else {
                self.reader.broken += usize::from(self.is_known);
                continue;
            };
            self.is_known = true;
            let sent =
                turns(&conversation, self.reader).into_iter().try_for_each(|turn| (self.reader.sink)(&HOST, turn));
            if let Err(failure) = sent {
                self.failure = Some(failure);
                return Err(A::Error::custom("stopped"));
            }
        }
        Ok(())
    }
}

fn turns(conversation: &Object, reader: &Reader) -> Vec<WholeTurn> {
    let session = conversation.text("uuid").unwrap_or_default();
    let mut turns: Vec<WholeTurn> = Vec::new();
    let mut places = HashMap::new();
    for message in objects(conversation.get("chat_messages")) {
        let (Some(id), Some(at)) = (message.text("uuid"), time(&message, "created_at")) else { continue };
        if message.is("sender", "human") {
            let text = Some(text_of(message.get("content"))).filter(|text| !text.is_empty());
            places.insert(id.to_string(), turns.len());
            turns.push(begin(&session, &id, at, &text.unwrap_or_else(|| text_of(message.get("text")))));
            continue;
        }
        // After an edit or a retry, a reply need not follow its prompt. The first reply is the one that counts.
        let parent = message.text("parent_message_uuid").and_then(|parent| places.get(parent.as_ref()).copied());
        let is_retry = |turn: &&mut WholeTurn| parent.is_some() && turn.is_answered;
        let place = parent.or(turns.len().checked_sub(1));
        let Some(turn) = place.and_then(|place| turns.get_mut(place)).filter(|turn| !is_retry(turn)) else { continue };
        let blocks = objects(message.get("content"));
        turn.calls.extend(
            blocks.iter().filter(|block| block.is("type", "tool_use")).filter_map(|block| call(block, at, reader)),
        );
        turn.last_at = turn.calls.iter().map(|(at, _)| *at).fold(at, Millis::max);
        turn.is_answered = true;
        let last_words = blocks.last().map_or_else(|| message.text("text"), |block| block.text("text"));
        turn.reply = last_words.and_then(|text| reader.reply(&text));
    }
    turns
}

/// How a local server's tool is spelt here is not documented. Built-in tools can have an integration's name too, so
/// that counts only beside a URL or once a catalogue confirms it.
fn call(block: &Object, sent_at: Millis, reader: &Reader) -> Option<(Millis, HostCall)> {
    let name = block.text("name")?;
    let call = reader.call(&name, block.text("id").as_deref(), block.get("input"))?;
    let integration = block.text("integration_name").map(|name| bounded_name(&name));
    let call = match name.rsplit_once(':') {
        Some((server, tool)) => {
            HostCall { name: bounded_name(tool), server: Some(bounded_name(server)), is_mcp: true, ..call }
        }
        None if block.given("mcp_server_url").is_some() => {
            HostCall { server: integration.or(call.server), is_mcp: true, ..call }
        }
        None if call.is_mcp => call,
        None => match integration {
            Some(integration) => {
                HostCall { name: bounded_name(&format!("{integration}:{name}")), is_mcp: true, ..call }
            }
            None => HostCall { is_mcp: true, ..call },
        },
    };
    Some((time(block, "start_timestamp").unwrap_or(sent_at), call))
}
