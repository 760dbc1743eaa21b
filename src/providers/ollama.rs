//! Ollama's own endpoint. Its OpenAI one cannot set the context, and a prompt that overflows it loses tools in silence.

use serde_json::{Value, json};

use super::dialect::{Dialect, OUTPUT_CAP, Quirk, Reply, Request, Target, sum, trouble};
use super::{Api, Provider, openai};

pub static PROVIDER: Provider = Provider {
    name: "ollama",
    family: None,
    small_model: None,
    is_free: true,
    key_variables: &[],
    api: Some(Api {
        address: "http://127.0.0.1:11434",
        address_variable: Some("OLLAMA_HOST"),
        usual_port: Some(11434),
        path: |base, _| format!("{}/api/chat", base.path),
        headers: &[],
        other_keys: |_| None,
        key_header: |_, _| None,
        dialect: Dialect { most_tools: usize::MAX, request, reply, quirks: &[] },
    }),
};

fn request(asked: &Request, target: &Target, _: &[Quirk]) -> Value {
    let tools = openai::tools(asked);
    // A token is seldom under three bytes. Few sizes, since each new one reloads the model.
    let context = ((tools.to_string().len() + asked.system.map_or(0, str::len) + asked.text.len()) / 3
        + OUTPUT_CAP as usize)
        .next_power_of_two();
    json!({
        "model": target.model,
        "stream": false,
        "truncate": false,
        "options": {"num_ctx": context, "num_predict": OUTPUT_CAP},
        "tools": tools,
        "messages": openai::messages(asked, asked.must_pick),
    })
}

fn reply(body: &Value) -> Reply {
    Reply {
        trouble: trouble(&body["done_reason"], &["stop"]),
        tokens_in: sum(body, &["prompt_eval_count"]),
        tokens_out: sum(body, &["eval_count"]),
        ..openai::said(&body["message"])
    }
}
