//! OpenInference, which spreads messages and tools over numbered attributes.

use super::{Meaning, failure, server_in};
use crate::json;
use crate::otlp::messages::{Input, Message, Pick, output_of_numbered};
use crate::otlp::offers::Listed;
use crate::otlp::record::{Attributes, Record};
use crate::routing::model::span::ToolRun;

pub fn meaning<'a>(record: &Record<'a>) -> Option<Meaning<'a>> {
    Some(match &*record.attributes.text("openinference.span.kind")? {
        // A chain has messages too, but not always the latest.
        "AGENT" | "CHAIN" => Meaning::Run,
        "LLM" => Meaning::Model {
            input: Input::of_numbered(record, "llm.input_messages", message),
            tools: tools(record),
            output: output_of_numbered(record, "llm.output_messages", message),
        },
        "TOOL" => tool_run(record).map_or(Meaning::Other, Meaning::Tool),
        _ => Meaning::Other,
    })
}

/// With its inputs hidden, LangChain still has the tools among the request's parameters.
fn tools<'a>(record: &Record<'a>) -> Listed<'a> {
    let numbered = Listed::numbered(record, "llm.tools");
    if !numbered.is_empty() && !numbered.is_cut {
        return numbered;
    }
    let parameters = record.attributes.text("llm.invocation_parameters").unwrap_or_default();
    match json::object(&parameters).and_then(|parameters| parameters.given("tools")) {
        Some(_) => Listed::in_one(record, "llm.invocation_parameters"),
        None => numbered,
    }
}

fn message(item: &Attributes) -> Message {
    let mut message = Message { role: item.name(&["message.role"]), ..Message::default() };
    if let Some(text) = item.text("message.content") {
        message.add_text(&text);
    } else {
        let parts = item.numbered("message.contents").into_values();
        for part in parts.filter(|part| part.text("message_content.type").is_none_or(|kind| kind != "reasoning")) {
            message.add_text(&part.text("message_content.text").unwrap_or_default());
        }
    }
    for call in item.numbered("message.tool_calls").into_values() {
        if let Some(name) = call.name(&["tool_call.function.name"]) {
            let arguments = call.text("tool_call.function.arguments").map(Into::into);
            message.picks.push(Pick { name, id: call.name(&["tool_call.id"]), arguments });
        }
    }
    message
}

/// A handoff to another agent has no tool's name.
fn tool_run(record: &Record) -> Option<ToolRun> {
    let metadata = record.attributes.text("metadata").unwrap_or_default();
    let metadata = json::object(&metadata).unwrap_or_default();
    Some(ToolRun {
        name: record.attributes.name(&["tool.name"])?,
        id: record.attributes.name(&["tool.id"]).or_else(|| metadata.get("lc_tool_call_id")?.label()),
        server: server_in(&metadata),
        failure: failure(record, "output.value"),
    })
}
