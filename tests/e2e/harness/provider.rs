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
}

pub struct Provider {
    pub url: String,
    pub ledger: Arc<Mutex<Ledger>>,
    _runtime: std::sync::mpsc::Sender<()>,
}

impl Provider {
    /// Its model calls the tool whose description the text ends with. Forced, it calls the first.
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
    let answer = || {
        answer(uri.path(), &headers, &request)
            .map_or_else(|(status, param)| (status, json!({"error": {"param": param}})), |body| (200, body))
    };
    let (status, body) = ledger.replies.pop_front().unwrap_or_else(answer);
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

fn answer(path: &str, headers: &HeaderMap, request: &Value) -> Result<Value, (u16, &'static str)> {
    let require = |holds: bool, param| if holds { Ok(()) } else { Err((400, param)) };
    let list = |value: &Value| value.as_array().cloned().unwrap_or_default();
    let functions = || list(&request["tools"]).iter().map(|tool| tool["function"].clone()).collect();
    let (model, bearer) = (request["model"].as_str().unwrap_or_default(), format!("Bearer {KEY}"));
    let (key, tools, schema_key, is_forced): (_, Vec<Value>, _, _) = match path {
        "/v1/messages" => {
            require(headers.contains_key("anthropic-version") && request["max_tokens"].is_u64(), "max_tokens")?;
            require(!model.contains("opus") || request["tool_choice"]["type"] == "auto", "tool_choice")?;
            (
                Some(("x-api-key", KEY)),
                list(&request["tools"]),
                "input_schema",
                request["tool_choice"]["type"] == "any" || request["system"].is_string(),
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
            (None, functions(), "parameters", request["messages"][0]["role"] == "system")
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

    let last = list(&request["messages"])
        .pop()
        .map_or(request["contents"][0]["parts"][0]["text"].clone(), |message| message["content"].clone());
    if last == "poison" {
        return Err((500, "text"));
    }
    let named = tools.iter().find(|tool| last.as_str().unwrap().ends_with(tool["description"].as_str().unwrap()));
    let call = named.or(tools.first().filter(|_| is_forced)).map(|tool| &tool["name"]);
    let message = call.map_or(
        json!({"content": "No."}),
        |name| json!({"content": null, "tool_calls": [{"function": {"name": name}}]}),
    );
    Ok(match path {
        "/v1/messages" => json!({
            "content": [call.map_or(json!({"type": "text", "text": "No."}), |name| json!({"type": "tool_use", "name": name}))],
            "stop_reason": call.map_or("end_turn", |_| "tool_use"),
            "usage": {"input_tokens": 1, "cache_creation_input_tokens": 2, "cache_read_input_tokens": 7, "output_tokens": 3},
        }),
        "/v1/chat/completions" => json!({
            "choices": [{"message": message, "finish_reason": call.map_or("stop", |_| "tool_calls")}],
            "usage": {"prompt_tokens": 10, "prompt_tokens_details": {"cached_tokens": 7}, "completion_tokens": 3},
        }),
        "/api/chat" => json!({"message": message, "done_reason": "stop", "prompt_eval_count": 10, "eval_count": 3}),
        _ => json!({
            "candidates": [{"content": {"parts": [call.map_or(json!({"text": "No."}), |name| json!({"functionCall": {"name": name}}))]}, "finishReason": "STOP"}],
            "usageMetadata": {"promptTokenCount": 10, "candidatesTokenCount": 1, "thoughtsTokenCount": 2},
        }),
    })
}
