//! Gemini's generateContent. It caches a repeated prefix by itself.

use serde_json::{Value, json};

use super::endpoint::Endpoint;
use super::http::{Dialect, OUTPUT_CAP, Quirk};
use super::{NO_SUCH_TOOL, Reply, Request, items, sum, trouble, words};

pub static DIALECT: Dialect = Dialect { most_tools: 512, request, reply, quirks: &[] };

fn request(asked: &Request, _: &Endpoint, _: &[Quirk]) -> Value {
    let offered = asked.offer.tools.iter();
    let tools: Value = offered
        .map(|tool| json!({"name": tool.name, "description": tool.description, "parametersJsonSchema": tool.schema}))
        .collect();
    let refusal = |reply: &Reply| {
        let calls = items(&reply.message["parts"]).iter().filter_map(|part| part.get("functionCall"));
        let error = |call: &Value| {
            let mut response = json!({"name": call["name"], "response": {"error": NO_SUCH_TOOL}});
            call.get("id").inspect(|&id| response["id"] = id.clone());
            json!({"functionResponse": response})
        };
        [reply.message.clone(), json!({"role": "user", "parts": calls.map(error).collect::<Value>()})]
    };
    let request = json!({"role": "user", "parts": [{"text": asked.text}]});
    let mut body = json!({
        "tools": [{"functionDeclarations": tools}],
        "toolConfig": {"functionCallingConfig": {"mode": if asked.must_pick { "ANY" } else { "AUTO" }}},
        "generationConfig": {"maxOutputTokens": OUTPUT_CAP},
        "contents": std::iter::once(request).chain(asked.refused.iter().flat_map(refusal)).collect::<Value>(),
    });
    asked.system.inspect(|system| body["systemInstruction"] = json!({"parts": [{"text": system}]}));
    body
}

fn reply(body: &Value) -> Reply {
    let candidate = &body["candidates"][0];
    let parts = items(&candidate["content"]["parts"]);
    let reason = Some(&body["promptFeedback"]["blockReason"])
        .filter(|blocked| !blocked.is_null())
        .unwrap_or(&candidate["finishReason"]);
    let call = parts.iter().find_map(|part| part.get("functionCall")).unwrap_or(&Value::Null);
    Reply {
        call: call["name"].as_str().map(Into::into),
        arguments: call["args"].clone(),
        text: words(parts.iter().filter(|part| part["thought"] != true).map(|part| &part["text"])),
        message: candidate["content"].clone(),
        trouble: trouble(reason, &["STOP"]),
        tokens_in: sum(&body["usageMetadata"], &["promptTokenCount"]),
        tokens_out: sum(&body["usageMetadata"], &["candidatesTokenCount", "thoughtsTokenCount"]),
    }
}
