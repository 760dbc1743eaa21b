//! OpenAI's Chat Completions, as OpenAI, Azure, OpenRouter, llama.cpp and vLLM speak it.

use serde_json::{Value, json};

use super::dialect::{Cure, Dialect, NO_SUCH_TOOL, Quirk, Reply, Request, Target, items, sum, trouble, words};
use super::{Access, Api, Operator, Provider, responses};

const CURES: &[Cure] = &[
    (&["reasoning_effort"], Quirk::NoReasoning),
    // A model that takes no tools beside reasoning may also refuse to go without reasoning.
    (
        &["/responses", "responses api", "not a chat model", "chatcompletion operation", "reasoning", "'none'"],
        Quirk::Responses,
    ),
    // A small context may have no room for any cap, and a server that is given none takes what is left.
    (&["is too large:", "in the completion", "less than or equal"], Quirk::Without("max_tokens")),
    (&["max_tokens", "max_completion_tokens"], Quirk::OtherCap),
    (&["max_tokens", "max_completion_tokens", "max_output_tokens"], Quirk::SmallCap),
    (&["parallel_tool_calls", "parallel tool"], Quirk::Without("parallel_tool_calls")),
    (&["tool_choice"], Quirk::NoForcing),
    (&["tool_choice"], Quirk::Without("tool_choice")),
    (&["store"], Quirk::NoStore),
    (&["prompt_cache_key"], Quirk::Without("prompt_cache_key")),
    (&["enable_thinking"], Quirk::NoThinking),
    // OpenRouter says this when none of a model's providers has structured output.
    (&["handle the requested parameters"], Quirk::NoSchema),
];

pub static PROVIDER: Provider = Provider {
    name: "openai",
    key_variables: &["OPENAI_API_KEY"],
    gateway_variables: &["OPENAI_BASE_URL"],
    access: Access::Api(Api {
        operator: Operator::Maker { family: Some("gpt-"), small_model: "gpt-5.4-mini" },
        address: "https://api.openai.com/v1",
        path: |base| {
            let path = if is_azure(base) && base.path.is_empty() { "/openai/v1" } else { &base.path };
            format!("{path}/chat/completions")
        },
        headers: &[],
        header_variables: &[("OPENAI_ORG_ID", "openai-organization"), ("OPENAI_PROJECT_ID", "openai-project")],
        other_keys: |base| is_azure(base).then_some(&["AZURE_OPENAI_API_KEY"]),
        key_header: |base, _| is_azure(base).then_some("api-key"),
        dialect: DIALECT,
    }),
};

pub const DIALECT: Dialect = Dialect {
    most_tools: 128,
    request: |asked, target, quirks| {
        if quirks.contains(&Quirk::Responses) {
            return responses::request(asked, target, quirks);
        }
        let mut body = request(asked, target, quirks, target.is_own);
        // An account can be set to keep its requests, and with them the user's words.
        if !quirks.contains(&Quirk::NoStore) {
            body["store"] = false.into();
        }
        body
    },
    reply: |body| if body["output"].is_array() { responses::reply(body) } else { reply(body) },
    cures: CURES,
};

fn is_azure(base: &Target) -> bool {
    base.host.ends_with(".azure.com")
}

pub fn tools(asked: &Request) -> Value {
    asked.offer.listing("parameters").iter().map(|tool| json!({"type": "function", "function": tool})).collect()
}

pub fn messages(asked: &Request, is_told_to_pick: bool) -> Value {
    let instruction = asked.system_with(is_told_to_pick).map(|text| json!({"role": "system", "content": text}));
    let request = json!({"role": "user", "content": asked.text});
    instruction.into_iter().chain([request]).chain(asked.refused.iter().flat_map(refusal)).collect()
}

fn refusal(reply: &Reply) -> Vec<Value> {
    let calls = &reply.message["tool_calls"];
    let error = |call: &Value| json!({"role": "tool", "tool_call_id": call["id"], "content": NO_SUCH_TOOL});
    let own = json!({"role": "assistant", "content": reply.text, "tool_calls": calls});
    std::iter::once(own).chain(items(calls).iter().map(error)).collect()
}

/// What a message holds. Arguments come as JSON in a string, or from Ollama as they are.
pub fn said(message: &Value) -> Reply {
    let (call, content) = (&message["tool_calls"][0]["function"], &message["content"]);
    let arguments = call["arguments"].as_str().and_then(|text| serde_json::from_str(text).ok());
    Reply {
        call: call["name"].as_str().map(Into::into),
        arguments: arguments.unwrap_or_else(|| call["arguments"].clone()),
        text: words(std::iter::once(content).chain(items(content).iter().map(|part| &part["text"]))),
        message: message.clone(),
        ..Reply::default()
    }
}

/// OpenAI has renamed the output cap, and most others have not.
pub fn request(asked: &Request, target: &Target, quirks: &[Quirk], has_new_cap: bool) -> Value {
    let forces = asked.must_pick && !quirks.contains(&Quirk::NoForcing);
    let mut body = json!({
        "model": target.model,
        "tools": tools(asked),
        "tool_choice": if forces { "required" } else { "auto" },
        "parallel_tool_calls": false,
        "messages": messages(asked, asked.must_pick && !forces),
    });
    body[if has_new_cap != quirks.contains(&Quirk::OtherCap) { "max_completion_tokens" } else { "max_tokens" }] =
        asked.brief_cap(quirks).into();
    if let Some(schema) = asked.schema_for(quirks) {
        body["response_format"] =
            json!({"type": "json_schema", "json_schema": {"name": "answer", "strict": true, "schema": schema}});
    }
    if quirks.contains(&Quirk::NoThinking) {
        body["enable_thinking"] = false.into();
    }
    if quirks.contains(&Quirk::NoReasoning) {
        body["reasoning_effort"] = "none".into();
    }
    if target.is_own {
        body["prompt_cache_key"] = asked.cache_key().into();
    }
    body
}

fn reply(body: &Value) -> Reply {
    let (choice, message) = (&body["choices"][0], &body["choices"][0]["message"]);
    Reply {
        trouble: if words([&message["refusal"]]).is_empty() {
            trouble(&choice["finish_reason"], &["stop"])
        } else {
            Some("a refusal".into())
        },
        tokens_in: sum(&body["usage"], &["prompt_tokens"]),
        tokens_out: sum(&body["usage"], &["completion_tokens"]),
        ..said(message)
    }
}
