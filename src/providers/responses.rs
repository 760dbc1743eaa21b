//! OpenAI's Responses API, for the models that take tools nowhere else.

use serde_json::{Value, json};

use super::dialect::{NO_SUCH_TOOL, OUTPUT_CAP, Reply, Request, Target, items, sum, trouble, words};
use super::offer::Offered;

pub fn request(asked: &Request, target: &Target) -> Value {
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
    json!({
        "model": target.model,
        "instructions": asked.system,
        "input": std::iter::once(request).chain(asked.refused.iter().flat_map(refusal)).collect::<Value>(),
        "tools": asked.offer.tools.iter().map(tool).collect::<Value>(),
        "tool_choice": if asked.must_pick { "required" } else { "auto" },
        "parallel_tool_calls": false,
        "max_output_tokens": OUTPUT_CAP,
        // Otherwise the provider keeps the user's words.
        "store": false,
    })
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
