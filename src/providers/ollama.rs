//! Ollama's own endpoint. Its OpenAI one cannot set the context, and a prompt that overflows it loses tools in silence.

use std::time::Duration;

use reqwest::Url;
use reqwest::blocking::{Client, RequestBuilder};
use serde_json::{Value, json};

use super::dialect::{Cure, Dialect, Quirk, Reply, Request, Target, sum, trouble};
use super::{Access, Api, Operator, Provider, openai};

/// The cap is part of the context, which takes the machine's memory, and none of it goes on thinking.
const LARGEST_CAP: u32 = 8192;
const CURES: &[Cure] = &[
    (&["support thinking", "think value"], Quirk::Without("think")),
    (&["chatrequest.format"], Quirk::NoSchema),
    (&["more system memory"], Quirk::SmallCap),
];

pub static PROVIDER: Provider = Provider {
    name: "ollama",
    key_variables: &[],
    gateway_variables: &["OLLAMA_HOST"],
    access: Access::Api(Api {
        operator: Operator::User { title: "Ollama", usual_port: 11434, find_model },
        address: "http://127.0.0.1:11434",
        path: |base| format!("{}/api/chat", base.path),
        headers: &[],
        header_variables: &[],
        other_keys: |_| None,
        key_header: |_, _| None,
        dialect: Dialect { most_tools: usize::MAX, request, reply, cures: CURES },
    }),
};

/// The model that was pulled last, of those that call tools and run where Ollama does.
fn find_model(address: &Url) -> Option<String> {
    let client = Client::builder().no_proxy().timeout(Duration::from_secs(1)).build().ok()?;
    let fetch = |request: RequestBuilder| serde_json::from_slice::<Value>(&request.send().ok()?.bytes().ok()?).ok();
    let calls_tools = |name: &str| {
        let shown = fetch(client.post(address.join("api/show").ok()?).body(json!({"model": name}).to_string()))?;
        Some(shown["capabilities"].as_array()?.contains(&"tools".into()))
    };
    // Older versions list no capabilities.
    let may_chat = |model: &Value| !["embed", "minilm", "bert"].iter().any(|kind| model.to_string().contains(kind));
    fetch(client.get(address.join("api/tags").ok()?))?["models"].as_array()?.iter().find_map(|model| {
        let name = model["name"].as_str().filter(|name| !name.contains("cloud") && model["remote_host"].is_null())?;
        calls_tools(name).unwrap_or_else(|| may_chat(model)).then(|| name.into())
    })
}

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
