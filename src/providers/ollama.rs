//! Ollama's own endpoint. Its OpenAI one cannot set the context, and a prompt that overflows it loses tools in silence.

use serde_json::{Value, json};

use super::dialect::{Cure, Dialect, Quirk, Reply, Request, Target, leave_out, sum, trouble};
use super::{Api, Provider, openai};

/// The cap is part of the context, which takes the machine's memory, and none of it goes on thinking.
const LARGEST_CAP: u32 = 8192;
const CURES: &[Cure] = &[
    (&["support thinking", "think value"], Quirk::Without("think")),
    (&["chatrequest.format"], Quirk::NoSchema),
    (&["more system memory"], Quirk::SmallCap),
];

pub static PROVIDER: Provider = Provider {
    name: "ollama",
    family: None,
    small_model: None,
    is_free: true,
    key_variables: &[],
    gateway_variables: &["OLLAMA_HOST"],
    api: Some(Api {
        address: "http://127.0.0.1:11434",
        usual_port: Some(11434),
        path: |base, _| format!("{}/api/chat", base.path),
        headers: &[],
        header_variables: &[],
        other_keys: |_| None,
        key_header: |_, _| None,
        dialect: Dialect { most_tools: usize::MAX, request, reply, cures: CURES },
    }),
};

fn request(asked: &Request, target: &Target, quirks: &[Quirk]) -> Value {
    let (tools, cap) = (openai::tools(asked), asked.output_cap(quirks).min(LARGEST_CAP));
    let bytes = tools.to_string().len() + asked.system.map_or(0, str::len) + asked.text.len();
    // A token is seldom under three bytes. There are few sizes, since each new one reloads the model.
    let context = (bytes / 3 + cap as usize).next_power_of_two();
    let mut body = json!({
        "model": target.model,
        "stream": false,
        "truncate": false,
        // A model that can think does so unless it is told not to, for minutes on a laptop. gpt-oss cannot stop.
        "think": if target.model.contains("gpt-oss") { json!("low") } else { json!(false) },
        "options": {"num_ctx": context, "num_predict": cap.min(asked.brief_cap(quirks))},
        "tools": tools,
        "messages": openai::messages(asked, asked.must_pick),
    });
    if let Some(schema) = asked.schema_for(quirks) {
        body["format"] = schema.clone();
    }
    leave_out(&mut body, &["think"], quirks);
    body
}

fn reply(body: &Value) -> Reply {
    Reply {
        trouble: trouble(&body["done_reason"], &["stop"]),
        tokens_in: sum(body, &["prompt_eval_count"]),
        tokens_out: sum(body, &["eval_count"]),
        ..openai::said(&body["message"])
    }
}
