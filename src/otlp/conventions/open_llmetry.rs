//! OpenLLMetry's own names. Its newer versions have the GenAI conventions' names as well, and are read by those.

use super::{Meaning, failure, gen_ai};
use crate::otlp::messages::{Input, Message, Pick, output_of_numbered};
use crate::otlp::offers::Listed;
use crate::otlp::record::{Attributes, Record};
use crate::routing::model::span::ToolRun;

pub fn meaning<'a>(record: &Record<'a>) -> Option<Meaning<'a>> {
    let attributes = &record.attributes;
    match attributes.text("traceloop.span.kind").as_deref() {
        Some("workflow" | "agent") => return Some(Meaning::Run),
        Some("tool") if attributes.get("gen_ai.tool.name").is_none() => {
            let name = attributes.name(&["traceloop.entity.name"])?;
            let failure = failure(record, "traceloop.entity.output");
            return Some(Meaning::Tool(ToolRun { name, failure, ..ToolRun::default() }));
        }
        _ => {}
    }
    let is_model_call = match attributes.text("llm.request.type") {
        Some(kind) => kind == "chat" || kind == "completion",
        None => attributes.get("gen_ai.prompt.0.role").is_some(),
    };
    (is_model_call && !gen_ai::has_content(record)).then(|| Meaning::Model {
        input: Input::of_numbered(record, "gen_ai.prompt", message),
        tools: Listed::numbered(record, "llm.request.functions"),
        output: output_of_numbered(record, "gen_ai.completion", message),
    })
}

fn message(item: &Attributes) -> Message {
    let mut message = Message { role: item.name(&["role"]), ..Message::default() };
    message.add_text(&item.text("content").unwrap_or_default());
    for call in item.numbered("tool_calls").into_values() {
        if let Some(name) = call.name(&["name"]) {
            message.picks.push(Pick {
                name,
                id: call.name(&["id"]),
                arguments: call.text("arguments").map(Into::into),
            });
        }
    }
    message
}
