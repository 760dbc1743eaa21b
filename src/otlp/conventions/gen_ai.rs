//! OpenTelemetry's own conventions, for generative AI and for MCP.

use super::{Meaning, failure, server_in};
use crate::json;
use crate::otlp::messages::{Input, output_of_json};
use crate::otlp::offers::Listed;
use crate::otlp::record::Record;
use crate::routing::model::span::ToolRun;
use crate::routing::model::text::bounded_name;

const CONTENT: [&str; 3] = ["gen_ai.input.messages", "gen_ai.tool.definitions", "gen_ai.output.messages"];

pub fn meaning<'a>(record: &Record<'a>) -> Option<Meaning<'a>> {
    let attributes = &record.attributes;
    let operation = attributes.text("gen_ai.operation.name");
    if let Some(method) = attributes.text("mcp.method.name") {
        // Such a span is named `tools/call TOOL`, perhaps with something before it.
        let in_name = || record.name.split_once("tools/call ").map(|(_, tool)| bounded_name(tool));
        let name = attributes.name(&["gen_ai.tool.name"]).or_else(in_name).filter(|_| method == "tools/call")?;
        return Some(Meaning::Mcp(tool_run(record, name)));
    }
    match operation.as_deref() {
        Some("invoke_agent" | "invoke_workflow") => Some(Meaning::Run),
        Some("chat" | "generate_content" | "text_completion") => Some(model_call(record)),
        None if has_content(record) => Some(model_call(record)),
        Some("execute_tool") | None => Some(Meaning::Tool(tool_run(record, attributes.name(&["gen_ai.tool.name"])?))),
        Some(_) => None,
    }
}

pub fn has_content(record: &Record) -> bool {
    CONTENT.iter().any(|key| record.attributes.get(key).is_some())
}

fn model_call<'a>(record: &Record<'a>) -> Meaning<'a> {
    let [input, tools, output] = CONTENT;
    Meaning::Model {
        input: Input::of_json(record, input),
        tools: Listed::in_one(record, tools),
        output: output_of_json(record.attributes.get(output)),
    }
}

fn tool_run(record: &Record, name: String) -> ToolRun {
    // OpenLLMetry puts LangChain's own account of the call in the place of the arguments.
    let is_wrapped = record.attributes.get("traceloop.span.kind").is_some();
    let call = if is_wrapped { record.attributes.text("gen_ai.tool.call.arguments") } else { None };
    ToolRun {
        name,
        id: record.attributes.name(&["gen_ai.tool.call.id", "traceloop.association.properties.lc_tool_call_id"]),
        server: call.and_then(|call| server_in(&json::object(&call)?.child("metadata"))),
        failure: failure(record, "gen_ai.tool.call.result"),
    }
}
