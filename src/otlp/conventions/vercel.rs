//! The `ai.*` names of Vercel's AI SDK, up to version 6.

use super::{Meaning, failure};
use crate::json;
use crate::otlp::messages::{Input, Message};
use crate::otlp::offers::Listed;
use crate::otlp::record::Record;
use crate::routing::model::span::ToolRun;

pub fn meaning<'a>(record: &Record<'a>) -> Option<Meaning<'a>> {
    let operation = record.attributes.text("ai.operationId")?;
    Some(match &*operation {
        "ai.generateText" | "ai.streamText" => Meaning::Run,
        "ai.generateText.doGenerate" | "ai.streamText.doStream" => Meaning::Model {
            input: Input::of_json(record, "ai.prompt.messages"),
            tools: Listed::in_one(record, "ai.prompt.tools"),
            output: output(record),
        },
        "ai.toolCall" => Meaning::Tool(ToolRun {
            name: record.attributes.name(&["ai.toolCall.name"])?,
            id: record.attributes.name(&["ai.toolCall.id"]),
            server: None,
            failure: failure(record, "ai.toolCall.result"),
        }),
        _ => Meaning::Other,
    })
}

fn output(record: &Record) -> Option<Message> {
    let (text, calls) = (record.attributes.text("ai.response.text"), record.attributes.text("ai.response.toolCalls"));
    let mut message = Message { text: text.as_deref().unwrap_or_default().into(), ..Message::default() };
    message.add_calls(json::array(calls.as_deref().unwrap_or_default()));
    let is_shown = match calls {
        Some(calls) => calls == "[]" || !message.picks.is_empty(),
        None => text.is_some(),
    };
    is_shown.then_some(message)
}
