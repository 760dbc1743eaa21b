//! Gemini's generateContent. It caches a repeated prefix by itself.

use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::http::{Dialect, OUTPUT_CAP, Quirk};
use super::{Question, Reply, is_text, items, sum, trouble};

pub static DIALECT: Dialect = Dialect { most_tools: 512, request, reply, quirks: &[] };

fn request(question: &Question, _: &Endpoint, _: &[Quirk]) -> Value {
    let offered = question.offer.tools.iter();
    let tools: Value = offered
        .map(|tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}))
        .collect();
    json!({
        "tools": [{"functionDeclarations": tools}],
        "toolConfig": {"functionCallingConfig": {"mode": if question.must_pick { "ANY" } else { "AUTO" }}},
        "generationConfig": {"maxOutputTokens": OUTPUT_CAP},
        "contents": [{"role": "user", "parts": [{"text": question.text}]}],
    })
}

fn reply(body: &Value) -> Reply {
    let candidate = &body["candidates"][0];
    let parts = items(&candidate["content"]["parts"]);
    let reason = Some(&body["promptFeedback"]["blockReason"])
        .filter(|blocked| !blocked.is_null())
        .unwrap_or(&candidate["finishReason"]);
    Reply {
        call: parts.iter().find_map(|part| part["functionCall"]["name"].as_str()).map(Into::into),
        has_text: parts.iter().any(|part| is_text(&part["text"]) && part["thought"] != true),
        trouble: trouble(reason, &["STOP"]),
        tokens_in: sum(&body["usageMetadata"], &["promptTokenCount"]),
        tokens_out: sum(&body["usageMetadata"], &["candidatesTokenCount", "thoughtsTokenCount"]),
    }
}
