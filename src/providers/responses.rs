//! OpenAI's Responses API, for the models that take tools nowhere else.

use serde_json::{Value, json};

use super::dialect::{NO_SUCH_TOOL, Quirk, Reply, Request, Target, items, sum, trouble, words};
use super::offer::Offered;

pub fn request(asked: &Request, target: &Target, quirks: &[Quirk]) -> Value {
    let forces = asked.must_pick && !quirks.contains(&Quirk::NoForcing);
    let tool = |tool: &Offered| json!({"type": "function", "name": tool.name, "description": tool.description, "parameters": tool.schema, "strict": false});
    let refusal = |reply: &Reply| {
        let calls = items(&reply.message).iter().filter(|item| item["type"] == "function_call");
        let answered = |call: &Value| {
            let (id, name, arguments) = (&call["call_id"], &call["name"], &call["arguments"]);
            [
                json!({"type": "function_call", "call_id": id, "name": name, "arguments": arguments}),
                json!({"type": "function_call_output", "call_id": id, "output": NO_SUCH_TOOL}),
            ]
        };
        calls.flat_map(answered).collect::<Vec<_>>()
    };
    let request = json!({"role": "user", "content": asked.text});
    let mut body = json!({
        "model": target.model,
        "instructions": asked.system_with(asked.must_pick && !forces),
        "input": std::iter::once(request).chain(asked.refused.iter().flat_map(refusal)).collect::<Value>(),
        "tools": asked.offer.tools.iter().map(tool).collect::<Value>(),
        "tool_choice": if forces { "required" } else { "auto" },
        "parallel_tool_calls": false,
        "max_output_tokens": asked.output_cap(quirks),
        // Otherwise the provider keeps the user's words.
        "store": false,
    });
    if let Some(schema) = asked.schema_for(quirks) {
        body["text"] = json!({"format": {"type": "json_schema", "name": "answer", "strict": true, "schema": schema}});
    }
    if target.is_own {
        body["prompt_cache_key"] = asked.cache_key().into();
    }
    body
}

pub fn reply(body: &Value) -> Reply {
    let output = items(&body["output"]);
    let call = output.iter().find(|item| item["type"] == "function_call");
    let parts = || output.iter().filter(|item| item["type"] == "message").flat_map(|item| items(&item["content"]));
    let is_refusal = parts().any(|part| part["type"] == "refusal");
    Reply {
        call: call.and_then(|call| call["name"].as_str()).map(Into::into),
        arguments: call.and_then(|call| serde_json::from_str(call["arguments"].as_str()?).ok()).unwrap_or_default(),
        text: words(parts().map(|part| &part["text"])),
        message: body["output"].clone(),
        trouble: is_refusal.then(|| "a refusal".into()).or(trouble(&body["status"], &["completed"])),
        tokens_in: sum(&body["usage"], &["input_tokens"]),
        tokens_out: sum(&body["usage"], &["output_tokens"]),
    }
}
