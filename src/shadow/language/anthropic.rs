//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::http::{Dialect, OUTPUT_CAP, Quirk};
use super::{MUST_PICK, Question, Reply, is_text, items, sum, trouble};

pub static DIALECT: Dialect =
    Dialect { most_tools: usize::MAX, request, reply, quirks: &[("tool_choice", Quirk::NoForcing)] };

fn request(question: &Question, endpoint: &Endpoint, quirks: &[Quirk]) -> Value {
    let offered = question.offer.tools.iter();
    let mut tools: Vec<Value> = offered
        .map(|tool| json!({"name": tool.name, "description": tool.description, "input_schema": tool.schema}))
        .collect();
    // On the last tool, the mark caches the tools and not the text that differs each time.
    if let Some(last) = tools.last_mut() {
        last["cache_control"] = json!({"type": "ephemeral"});
    }
    let forces = question.must_pick && !quirks.contains(&Quirk::NoForcing);
    let mut body = json!({
        "model": endpoint.model,
        "max_tokens": OUTPUT_CAP,
        "tools": tools,
        "tool_choice": {"type": if forces { "any" } else { "auto" }, "disable_parallel_tool_use": true},
        "messages": [{"role": "user", "content": question.text}],
    });
    if question.must_pick && !forces {
        body["system"] = MUST_PICK.into();
    }
    body
}

pub fn reply(message: &Value) -> Reply {
    let blocks = items(&message["content"]);
    Reply {
        call: blocks
            .iter()
            .find(|block| block["type"] == "tool_use")
            .and_then(|block| block["name"].as_str())
            .map(Into::into),
        has_text: blocks.iter().any(|block| is_text(&block["text"])),
        trouble: trouble(&message["stop_reason"], &["end_turn"]),
        tokens_in: sum(&message["usage"], &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]),
        tokens_out: sum(&message["usage"], &["output_tokens"]),
    }
}
