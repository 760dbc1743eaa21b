//! Gemini's generateContent. It caches a repeated prefix by itself.

use serde_json::{Value, json};

use super::dialect::{Cure, Dialect, NO_SUCH_TOOL, Quirk, Reply, Request, Target, items, sum, trouble, words};
use super::{Access, Api, Operator, Provider};

const CURES: &[Cure] = &[
    (&["max_output_tokens"], Quirk::SmallCap),
    // A schema that is too large for it is refused with no more said than this.
    (&["contains an invalid argument"], Quirk::NoSchema),
];

pub static PROVIDER: Provider = Provider {
    name: "gemini",
    key_variables: &["GOOGLE_API_KEY", "GEMINI_API_KEY"],
    gateway_variables: &["GOOGLE_GEMINI_BASE_URL"],
    access: Access::Api(Api {
        operator: Operator::Maker { family: Some("gemini-"), small_model: "gemini-flash-latest" },
        address: "https://generativelanguage.googleapis.com",
        path: |base| {
            format!("{}/v1beta/models/{}:generateContent", base.path, base.model.trim_start_matches("models/"))
        },
        headers: &[],
        header_variables: &[],
        other_keys: |_| None,
        key_header: |_, _| Some("x-goog-api-key"),
        dialect: Dialect { most_tools: 512, request, reply, cures: CURES },
    }),
};

fn request(asked: &Request, _: &Target, quirks: &[Quirk]) -> Value {
    let refusal = |reply: &Reply| {
        let calls = items(&reply.message["parts"]).iter().filter_map(|part| part.get("functionCall"));
        let error = |call: &Value| {
            let mut response = json!({"name": call["name"], "response": {"error": NO_SUCH_TOOL}});
            if let Some(id) = call.get("id") {
                response["id"] = id.clone();
            }
            json!({"functionResponse": response})
        };
        [reply.message.clone(), json!({"role": "user", "parts": calls.map(error).collect::<Value>()})]
    };
    let request = json!({"role": "user", "parts": [{"text": asked.text}]});
    let mut body = json!({
        "tools": [{"functionDeclarations": asked.offer.listing("parametersJsonSchema")}],
        "toolConfig": {"functionCallingConfig": {"mode": if asked.must_pick { "ANY" } else { "AUTO" }}},
        "generationConfig": {"maxOutputTokens": asked.output_cap(quirks)},
        "contents": std::iter::once(request).chain(asked.refused.iter().flat_map(refusal)).collect::<Value>(),
    });
    if let Some(system) = asked.system {
        body["systemInstruction"] = json!({"parts": [{"text": system}]});
    }
    if let Some(schema) = asked.schema_for(quirks) {
        body["generationConfig"]["responseMimeType"] = "application/json".into();
        body["generationConfig"]["responseJsonSchema"] = schema.clone();
    }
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
