//! Anthropic's Messages API.

use serde_json::{Value, json};

use super::dialect::{Cure, Dialect, NO_SUCH_TOOL, Quirk, Reply, Request, Target, items, sum, trouble, words};
use super::{Access, Api, Operator, Provider};

pub const KEYS: &[&str] = &["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"];
const CURES: &[Cure] = &[
    (&["disable_parallel_tool_use"], Quirk::Without("disable_parallel_tool_use")),
    (&["tool_choice"], Quirk::NoForcing),
    (&["cache_control", "prompt caching"], Quirk::Without("cache_control")),
    (&["max_tokens"], Quirk::SmallCap),
];

pub static PROVIDER: Provider = Provider {
    name: "anthropic",
    key_variables: KEYS,
    gateway_variables: &["ANTHROPIC_BASE_URL"],
    access: Access::Api(Api {
        operator: Operator::Maker { family: Some("claude-"), small_model: "claude-haiku-4-5" },
        address: "https://api.anthropic.com",
        path: |base| format!("{}/v1/messages", base.path),
        headers: &[("anthropic-version", "2023-06-01")],
        header_variables: &[],
        other_keys: |_| None,
        key_header: |_, variable| (variable != "ANTHROPIC_AUTH_TOKEN").then_some("x-api-key"),
        dialect: Dialect { most_tools: usize::MAX, request, reply, cures: CURES },
    }),
};

fn request(asked: &Request, target: &Target, quirks: &[Quirk]) -> Value {
    let mut tools = asked.offer.listing("input_schema");
    // On the last tool, the mark caches the tools and not the text that differs each time.
    if let Some(last) = tools.last_mut() {
        mark_for_cache(last, quirks);
    }
    let forces = asked.must_pick && !quirks.contains(&Quirk::NoForcing);
    let refusal = |reply: &Reply| {
        let calls = items(&reply.message).iter().filter(|block| block["type"] == "tool_use");
        let error = |call: &Value| json!({"type": "tool_result", "tool_use_id": call["id"], "is_error": true, "content": NO_SUCH_TOOL});
        [
            json!({"role": "assistant", "content": reply.message}),
            json!({"role": "user", "content": calls.map(error).collect::<Value>()}),
        ]
    };
    let request = json!({"role": "user", "content": asked.text});
    let mut body = json!({
        "model": target.model,
        "max_tokens": asked.output_cap(quirks),
        "tools": tools,
        "tool_choice": {"type": if forces { "any" } else { "auto" }},
        "messages": std::iter::once(request).chain(asked.refused.iter().flat_map(refusal)).collect::<Value>(),
    });
    if asked.must_pick && !forces {
        body["system"] = asked.system_with(true).into();
    } else if let Some(system) = asked.system {
        body["system"] = json!([{"type": "text", "text": system}]);
        mark_for_cache(&mut body["system"][0], quirks);
    }
    if let Some(schema) = asked.schema_for(quirks) {
        body["output_config"] = json!({"format": {"type": "json_schema", "schema": schema}});
    }
    if !quirks.contains(&Quirk::Without("disable_parallel_tool_use")) {
        body["tool_choice"]["disable_parallel_tool_use"] = true.into();
    }
    body
}

fn mark_for_cache(block: &mut Value, quirks: &[Quirk]) {
    if !quirks.contains(&Quirk::Without("cache_control")) {
        block["cache_control"] = json!({"type": "ephemeral"});
    }
}

pub fn reply(message: &Value) -> Reply {
    let blocks = items(&message["content"]);
    let call = blocks.iter().find(|block| block["type"] == "tool_use").unwrap_or(&Value::Null);
    Reply {
        call: call["name"].as_str().map(Into::into),
        arguments: call["input"].clone(),
        text: words(blocks.iter().map(|block| &block["text"])),
        message: message["content"].clone(),
        trouble: trouble(&message["stop_reason"], &["end_turn"]),
        tokens_in: sum(&message["usage"], &["input_tokens", "cache_creation_input_tokens", "cache_read_input_tokens"]),
        tokens_out: sum(&message["usage"], &["output_tokens"]),
    }
}
