//! A model provider on loopback. It refuses what the real one is documented or reported to refuse.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex};

use axum::extract::State;
use axum::http::{HeaderMap, StatusCode, Uri};
use serde_json::{Value, json};

pub const KEY: &str = "hush-key";

#[derive(Default)]
pub struct Ledger {
    pub requests: Vec<Value>,
    /// Sent as they are, before any other answer: a status and a body.
    pub replies: VecDeque<(u16, Value)>,
    script: Option<Box<Script>>,
}

type Script = dyn FnMut(&Asked) -> Said + Send;

/// What the model is shown.
pub struct Asked {
    pub text: String,
    /// Names and descriptions.
    pub tools: Vec<(String, String)>,
    pub is_forced: bool,
    /// Whether it is asked what the request needs.
    pub wants_needs: bool,
    /// How many of its calls have been answered with "no such tool".
    pub refusals: usize,
}

pub enum Said {
    Call(String, Value),
    Text(String),
}

impl Said {
    pub fn call(tool: &str) -> Self {
        Self::Call(tool.into(), json!({}))
    }
}

fn by_description(asked: &Asked) -> Said {
    let named = asked.tools.iter().find(|(_, description)| asked.text.ends_with(description));
    named
        .or(asked.tools.first().filter(|_| asked.is_forced))
        .map_or(Said::Text("No.".into()), |tool| Said::call(&tool.0))
}

pub struct Provider {
    pub url: String,
    pub ledger: Arc<Mutex<Ledger>>,
    _runtime: std::sync::mpsc::Sender<()>,
}

impl Provider {
    /// Its model needs or calls the tool whose description the text ends with. Forced, it calls the first.
    pub fn start() -> Self {
        let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        listener.set_nonblocking(true).unwrap();
        let (url, ledger) = (format!("http://{}", listener.local_addr().unwrap()), Arc::default());
        let routes = axum::Router::new().fallback(serve).with_state(Arc::clone(&ledger));
        let (alive, ended) = std::sync::mpsc::channel::<()>();
        std::thread::spawn(move || {
            tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap().block_on(async {
                let stop = async { drop(tokio::task::spawn_blocking(move || ended.recv()).await) };
                axum::serve(tokio::net::TcpListener::from_std(listener).unwrap(), routes)
                    .with_graceful_shutdown(stop)
                    .await
            })
        });
        Self { url, ledger, _runtime: alive }
    }

    pub fn scripted(script: impl FnMut(&Asked) -> Said + Send + 'static) -> Self {
        let provider = Self::start();
        provider.ledger.lock().unwrap().script = Some(Box::new(script));
        provider
    }

    /// With every provider's address and key set to this one's.
    pub fn serve(&self, laptop: super::Laptop) -> super::Laptop {
        let keys = ["ANTHROPIC_API_KEY", "OPENAI_API_KEY", "GEMINI_API_KEY"];
        let addresses = ["ANTHROPIC_BASE_URL", "GOOGLE_GEMINI_BASE_URL", "OLLAMA_HOST"];
        let laptop = keys.iter().fold(laptop, |laptop, name| laptop.with(name, KEY));
        addresses
            .iter()
            .fold(laptop, |laptop, name| laptop.with(name, &self.url))
            .with("OPENAI_BASE_URL", &format!("{}/v1", self.url))
    }

    pub fn will_reply(&self, status: u16, body: Value) -> &Self {
        self.ledger.lock().unwrap().replies.push_back((status, body));
        self
    }

    pub fn take_requests(&self) -> Vec<Value> {
        std::mem::take(&mut self.ledger.lock().unwrap().requests)
    }
}

async fn serve(
    State(ledger): State<Arc<Mutex<Ledger>>>,
    uri: Uri,
    headers: HeaderMap,
    body: String,
) -> impl axum::response::IntoResponse {
    let request: Value = serde_json::from_str(&body).unwrap_or_default();
    let mut ledger = ledger.lock().unwrap();
    ledger.requests.push(request.clone());
    let Ledger { replies, script, .. } = &mut *ledger;
    let answer = || {
        answer(uri.path(), &headers, &request, script.as_deref_mut().unwrap_or(&mut by_description))
            .map_or_else(|(status, param)| (status, json!({"error": {"param": param}})), |body| (200, body))
    };
    let (status, body) = replies.pop_front().unwrap_or_else(answer);
    (StatusCode::from_u16(status).unwrap(), [("retry-after", "0")], body.to_string())
}

fn has_bare_array(schema: &Value) -> bool {
    let children: Vec<&Value> = schema
        .as_object()
        .map(|members| members.values().collect())
        .or(schema.as_array().map(|items| items.iter().collect()))
        .unwrap_or_default();
    (schema["type"] == "array" && schema["items"].is_null()) || children.into_iter().any(has_bare_array)
}

fn answer(path: &str, headers: &HeaderMap, request: &Value, script: &mut Script) -> Result<Value, (u16, &'static str)> {
    let require = |holds: bool, param| if holds { Ok(()) } else { Err((400, param)) };
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let functions = || list(&request["tools"]).iter().map(|tool| tool["function"].clone()).collect();
    let (model, bearer) = (request["model"].as_str().unwrap_or_default(), format!("Bearer {KEY}"));
    let is_told_to_pick = request.to_string().contains("Call the one tool");
    let (key, tools, schema_key, is_forced): (_, Vec<Value>, _, _) = match path {
        "/v1/messages" => {
            require(headers.contains_key("anthropic-version") && request["max_tokens"].is_u64(), "max_tokens")?;
            require(!model.contains("opus") || request["tool_choice"]["type"] != "any", "tool_choice")?;
            (
                Some(("x-api-key", KEY)),
                list(&request["tools"]),
                "input_schema",
                request["tool_choice"]["type"] == "any" || is_told_to_pick,
            )
        }
        "/v1/chat/completions" => {
            let (cap, other) = if model.starts_with("gpt") {
                ("max_completion_tokens", "max_tokens")
            } else {
                ("max_tokens", "max_completion_tokens")
            };
            require(request[cap].is_u64() && request[other].is_null(), other)?;
            require(model != "gpt-5.6" || request["reasoning_effort"] == "none", "reasoning_effort")?;
            (Some(("authorization", bearer.as_str())), functions(), "parameters", request["tool_choice"] == "required")
        }
        "/v1beta/models/gemini-3-flash:generateContent" => {
            let is_forced = request["toolConfig"]["functionCallingConfig"]["mode"] == "ANY";
            (
                Some(("x-goog-api-key", KEY)),
                list(&request["tools"][0]["functionDeclarations"]),
                "parametersJsonSchema",
                is_forced,
            )
        }
        "/api/chat" => {
            require(
                request["stream"] == false
                    && request["truncate"] == false
                    && request["options"]["num_ctx"].as_u64() > Some(4096),
                "options",
            )?;
            (None, functions(), "parameters", is_told_to_pick)
        }
        _ => return Err((404, "path")),
    };
    if key.is_some_and(|(name, value)| headers.get(name).is_none_or(|sent| sent != value)) {
        return Err((401, "key"));
    }
    require(request["temperature"].is_null(), "temperature")?;
    let legal = regex::Regex::new("^[A-Za-z_][A-Za-z0-9_-]{0,63}$").unwrap();
    for tool in &tools {
        let schema = &tool[schema_key];
        require(
            legal.is_match(tool["name"].as_str().unwrap())
                && tools.iter().filter(|other| other["name"] == tool["name"]).count() == 1,
            "name",
        )?;
        require(
            schema["type"] == "object"
                && ["oneOf", "anyOf", "allOf", "enum", "not"].iter().all(|key| schema[key].is_null()),
            "root",
        )?;
        require(
            schema["properties"].as_object().is_some_and(|properties| properties.keys().all(|key| legal.is_match(key))),
            "properties",
        )?;
        require(!has_bare_array(schema) && !schema.to_string().contains('$'), "schema")?;
    }

    let choices = ["tools", "tool_choice", "toolConfig", "parallel_tool_calls"];
    require(!tools.is_empty() || choices.iter().all(|key| request[key].is_null()), "tools")?;

    let mut messages = [list(&request["messages"]), list(&request["contents"])].concat();
    messages.retain(|message| message["role"] != "system");
    // A call comes back with its id and its signature, and then its result under that id.
    for (call, result) in messages[1..].chunks(2).map(|two| (two[0].to_string(), json!(two.get(1)).to_string())) {
        let is_signed = call.contains("signed") || request["tools"][0]["type"] == "function";
        require(
            call.contains("call-1") && is_signed && result.contains("call-1") && result.contains("-32601"),
            "messages",
        )?;
    }
    let text = messages[0]["content"].as_str().or(messages[0]["parts"][0]["text"].as_str()).unwrap().to_owned();
    if text.contains("poison") {
        return Err((500, "text"));
    }
    let field = |tool: &Value, key: &str| tool[key].as_str().unwrap().to_owned();
    let tools = tools.iter().map(|tool| (field(tool, "name"), field(tool, "description"))).collect();
    let system = [
        &request["system"][0]["text"],
        &request["messages"][0]["content"],
        &request["systemInstruction"]["parts"][0]["text"],
    ];
    Ok(match system.into_iter().filter_map(Value::as_str).find(|text| text.contains("Reply with one JSON object")) {
        Some(system) => reply(path, answer_cases(system, &text, script)),
        None => {
            reply(path, script(&Asked { text, tools, is_forced, wants_needs: false, refusals: messages.len() / 2 }))
        }
    })
}

/// The lines of a text that are JSON.
pub fn json_lines(text: &str) -> impl Iterator<Item = Value> {
    text.lines().filter_map(|line| serde_json::from_str(line).ok())
}

/// The cases of a request in OpenAI's or Anthropic's form.
pub fn cases(request: &Value) -> Vec<Value> {
    json_lines(request["messages"].as_array().unwrap().last().unwrap()["content"].as_str().unwrap()).collect()
}

/// The script is asked about each case by itself. A call is one need, and plain words are none.
fn answer_cases(system: &str, text: &str, script: &mut Script) -> Said {
    let tool = |line: Value| Some((line[0].as_str()?.to_owned(), line[1].as_str()?.to_owned()));
    let tools: Vec<(String, String)> = json_lines(system).filter_map(tool).collect();
    let answer = |case: Value| {
        let earlier = case["earlier"].as_array().into_iter().flatten().map(|turn| &turn["user"]);
        let text = earlier.chain([&case["message"]]).filter_map(Value::as_str).collect::<Vec<_>>().join("\n");
        let mut answer =
            match script(&Asked { text, tools: tools.clone(), is_forced: false, wants_needs: true, refusals: 0 }) {
                Said::Call(tool, _) => json!({"needs": [{"tools": [tool]}], "first": tool}),
                Said::Text(text) => serde_json::from_str(&text).unwrap_or(json!({"needs": []})),
            };
        answer["id"] = case["id"].clone();
        answer
    };
    Said::Text(format!("```json\n{}\n```", json!({"answers": json_lines(text).map(answer).collect::<Value>()})))
}

fn reply(path: &str, said: Said) -> Value {
    let (blocks, message, part) = match &said {
        Said::Text(text) => (json!([{"type": "text", "text": text}]), json!({"content": text}), json!({"text": text})),
        Said::Call(name, arguments) => {
            let written = if path == "/api/chat" { arguments.clone() } else { arguments.to_string().into() };
            (
                json!([{"type": "thinking", "signature": "signed"}, {"type": "tool_use", "id": "call-1", "name": name, "input": arguments}]),
                json!({"content": null, "tool_calls": [{"id": "call-1", "function": {"name": name, "arguments": written}}]}),
                json!({"functionCall": {"id": "call-1", "name": name, "args": arguments}, "thoughtSignature": "signed"}),
            )
        }
    };
    let end = |clean, called| if matches!(said, Said::Text(_)) { clean } else { called };
    match path {
        "/v1/messages" => json!({
            "content": blocks,
            "stop_reason": end("end_turn", "tool_use"),
            "usage": {"input_tokens": 1, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 7, "output_tokens": 3},
        }),
        "/v1/chat/completions" => json!({
            "choices": [{"message": message, "finish_reason": end("stop", "tool_calls")}],
            "usage": {"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 7}, "completion_tokens": 3},
        }),
        "/api/chat" => json!({"message": message, "done_reason": "stop", "prompt_eval_count": 10, "eval_count": 3}),
        _ => json!({
            "candidates": [{"content": {"role": "model", "parts": [part]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 1, "thoughtsTokenCount": 2},
        }),
    }
}
